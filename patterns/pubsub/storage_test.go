package pubsub_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestClientsOutliveARestart(t *testing.T) {
	inWorld(t, "a", pubsub.Config{}, func(w *world) {
		config := pubsub.Config{Neighbors: []string{at("a")}, Dir: w.TempDir()}
		w.dispatcher("b", config)
		sub, near, far := w.client("sub", "b", ticks), w.client("near", "b"), w.client("far", "a")
		publish(w, near, 1, 10, 0)
		expect(w, sub, 1, 5)
		is.OK(w, w.exes["b"].Close())
		publish(w, far, 11, 20, 0)
		time.Sleep(time.Minute)

		err := pubsub.Host(w.start("renamed"), config)
		is.Mentions(w, err.Error(), "the dispatcher b")
		w.dispatcher("b", config)
		expect(w, sub, 6, 20)
		publish(w, near, 21, 30, 0)
		expect(w, sub, 21, 30)
	})
}

func TestARestartWithoutDataIsReported(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{}, func(w *world) {
		here, there := w.client("here", "a", ticks), w.client("there", "b", ticks)
		publish(w, here, 1, 3, 0)
		expect(w, there, 1, 3)
		is.OK(w, w.exes["a"].Close())
		time.Sleep(2400 * time.Millisecond)
		w.dispatcher("a", pubsub.Config{}) // it lists no neighbour, and must wait to be found
		publish(w, w.client("pub", "a"), 4, 6, 0)
		expectUnknownGap(w, there)
		expect(w, there, 4, 6)
		time.Sleep(5 * time.Second)
		is.Failure(w, is.Err(next(here)), pubsub.ErrExpired, "--data")

		w.dispatcher("stranger", pubsub.Config{})
		is.Failure(w, there.MoveIn(ctx, at("stranger")), object.ErrUnreachable, "has not heard of b")
	})
}

func TestAFullDiskAcknowledgesAndDeliversNothing(t *testing.T) {
	config := pubsub.Config{Dir: t.TempDir(), MaxBytes: 1 << 20}
	inWorld(t, "a", config, func(w *world) {
		sub, pub := w.client("sub", "a", ticks), w.client("pub", "a")
		publish(w, pub, 1, 1, 0)
		expect(w, sub, 1, 1)
		publish(w, pub, 2, 2, 1<<20-30) // the store's log still has room for this
		expect(w, sub, 2, 2)
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		is.Failure(w, pub.Publish(short, Tick{3, strings.Repeat("x", 1<<20-30)}), object.ErrTimeout, "full")
		is.Failure(w, is.Err(pubsub.Connect(ctx, w.exes["pub"], at("a"))), store.ErrFull)
		time.Sleep(time.Second)
		is.Failure(w, is.Err(sub.Next(short)), object.ErrTimeout)

		is.OK(w, w.exes["a"].Close())
		config.MaxBytes = 0
		w.dispatcher("a", config)
		is.OK(w, pub.Flush(ctx))
		expect(w, sub, 3, 3)
		expectNothing(w, sub)
	})
}

// copyOfFormat1 returns the data of dispatcher a, and the ticket of a client that has
// ticks 2 to 6 waiting there. It must open in every release. Never rewrite it.
func copyOfFormat1(t *testing.T) (dir string, ticket pubsub.Ticket) {
	return copyOfFixture(t, "testdata/format-1")
}

func copyOfFixture(t *testing.T, path string) (dir string, ticket pubsub.Ticket) {
	dir = is.CopyOf(t, path)
	is.OK(t, kqml.Unmarshal(kqml.MustParse(string(is.Must(os.ReadFile(filepath.Join(dir, "ticket"))))), &ticket))
	return dir, ticket
}

func TestFormat1Opens(t *testing.T) {
	dir, ticket := copyOfFormat1(t)
	inWorld(t, "a", pubsub.Config{Dir: dir}, func(w *world) {
		sub := pubsub.NewClient(w.start("sub"), pubsub.ClientConfig{Ticket: ticket})
		is.OK(w, sub.MoveIn(ctx, at("a")))
		is.Equal(w, sub.Subscriptions(), []string{ticks, "rule late onEvent tick where n > 3"})
		publish(w, sub, 7, 7, 0)
		expect(w, sub, 2, 7)
		is.Equal(w, w.overview("a").Peers[0].Name, "b")
	})
}

// The fixture is of dispatcher a after a restore. Its client has an unknown gap and ticks 2 to 6
// waiting, and the copy is a restore of its own. Never rewrite it.
func TestFormat2Opens(t *testing.T) {
	dir, ticket := copyOfFixture(t, "testdata/format-2")
	inWorld(t, "a", pubsub.Config{Dir: dir}, func(w *world) {
		sub := pubsub.NewClient(w.start("sub"), pubsub.ClientConfig{Ticket: ticket})
		is.OK(w, sub.MoveIn(ctx, at("a")))
		is.Equal(w, sub.Subscriptions(), []string{ticks})
		expectUnknownGap(w, sub)
		expect(w, sub, 2, 6)
		expectUnknownGap(w, sub)
		expectNoMore(w, sub, sub)
	})
}

func TestDataOfALaterReleaseIsRefused(t *testing.T) {
	dir := t.TempDir()
	db := is.Must(store.OpenLogged(filepath.Join(dir, "dispatcher"), 0))
	is.OK(t, db.Write(store.Change{Bucket: "dispatcher", Key: "self", Value: []byte(`(:origin "a/x" :format 5)`)}))
	is.OK(t, db.Close())
	inWorld(t, "", pubsub.Config{}, func(w *world) {
		is.Failure(w, pubsub.Host(w.start("a"), pubsub.Config{Dir: dir}), store.ErrNewer, "format 5")
	})
}

func TestDamagedDataIsRefusedAndLeft(t *testing.T) {
	dir, _ := copyOfFormat1(t)
	file := filepath.Join(dir, "dispatcher", store.FileName)
	damaged := bytes.ReplaceAll(is.Must(os.ReadFile(file)), []byte("(tick :n 5)"), []byte("(tick :n 9)"))
	is.OK(t, os.WriteFile(file, damaged, 0o600))
	inWorld(t, "", pubsub.Config{}, func(w *world) {
		is.Failure(w, pubsub.Host(w.start("a"), pubsub.Config{Dir: dir}), store.ErrDamaged, dir)
	})
	is.Equal(t, bytes.Equal(is.Must(os.ReadFile(file)), damaged), true)
}

func TestAnAgentThatOutrunsTheDiskLosesNothing(t *testing.T) {
	inWorld(t, "a", pubsub.Config{Dir: t.TempDir()}, func(w *world) {
		sub, agent := w.client("sub", "a", ticks), w.Dial("agent", at("a"))
		for n := 1; n <= 10; n++ {
			agent.Send(fmt.Sprintf("(tell :receiver dispatcher :content (tick :n %d :pad %q))", n, strings.Repeat("x", 1_000_000)))
		}
		expect(w, sub, 1, 10)
	})
}

func TestTheLogGivesWayToTheSizeOfTheStore(t *testing.T) {
	inWorld(t, "a", pubsub.Config{Dir: t.TempDir(), MaxBytes: 8 << 20}, func(w *world) {
		sub, pub := w.client("sub", "a", ticks), w.client("pub", "a")
		for n := 0; n < 2000; n += 100 {
			publish(w, pub, n+1, n+100, 10_000)
			expect(w, sub, n+1, n+100)
		}
		is.Equal(w, w.problems("a"), "")
	})
}

func TestUnsubscribingFreesAStoreThatBacklogsHaveFilled(t *testing.T) {
	inWorld(t, "a", pubsub.Config{}, func(w *world) {
		w.dispatcher("b", pubsub.Config{Neighbors: []string{at("a")}, Dir: w.TempDir(), MaxBytes: 8 << 20})
		idle, slow := w.client("idle", "b", ticks), w.client("slow", "b", ticks)
		near, far := w.client("near", "b"), w.client("far", "a")
		is.OK(w, idle.MoveOut(ctx))
		publish(w, far, 1, 1000, 10_000)
		time.Sleep(time.Second)
		is.Mentions(w, w.problems("b"), "full", "data-size")
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		is.Failure(w, near.Publish(short, event("(other)")), object.ErrTimeout, "full")

		is.OK(w, idle.MoveIn(ctx, at("b")))
		is.OK(w, idle.Unsubscribe(ctx, ticks))
		is.OK(w, idle.Close(ctx))
		expect(w, slow, 1, 1000)
		is.OK(w, near.Flush(ctx))
		is.Equal(w, w.problems("b"), "")
	})
}
