package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

// A keeper is a member that uses the cluster's store directly, in place of package checkpoint.
type keeper struct {
	*bond.Server
	store.Shared
	store.SharedNotes
	store.SharedWakes
	refuses bool // It accepts no object.
}

func (k *keeper) Accepts([]byte, bool) error {
	if k.refuses {
		return object.ErrDenied
	}
	return nil
}

func (*keeper) Gained(string)                 {}
func (*keeper) Lost(string)                   {}
func (*keeper) Remembered() map[string][]byte { return nil }

func (w *world) keeper(name string) *keeper {
	w.Helper()
	k := &keeper{Server: w.member(name), refuses: name == "refuser"}
	k.Shared = clusterstore.Of(k.Executable).Objects
	k.SharedNotes = k.Shared.(store.SharedNotes)
	k.SharedWakes = k.Shared.(store.SharedWakes)
	k.Serve(k)
	return k
}

// A firing is one call for a wake.
type firing struct {
	key, by string
	late    time.Duration
}

// fire has the keeper report and clear its wakes.
func (k *keeper) fire(t *testing.T, fired chan<- firing) *keeper {
	k.ServeWakes(func(_ context.Context, key string, at time.Time) error {
		late := time.Since(at)
		err := k.ClearWake(key, at)
		fired <- firing{key, k.Name(), late}
		return err
	})
	is.OK(t, k.Directory.Sync(ctx))
	return k
}

func (k *keeper) createWithWake(t *testing.T, key string, at time.Time) {
	is.OK(t, k.SetWake(key, at))
	is.OK(t, k.Create(key, []byte("state")))
}

func nextFiring(t *testing.T, fired <-chan firing) firing {
	t.Helper()
	select {
	case f := <-fired:
		return f
	case <-time.After(time.Minute):
		t.Fatal("no wake has fired")
		return firing{}
	}
}

func (w *world) objectsStream() jetstream.Stream {
	return is.Must(is.Must(jetstream.New(w.plain())).Stream(ctx, "KV_bond_default_objects"))
}

// objectKeys returns the subjects in the bucket of objects that match a filter.
func (w *world) objectKeys(filter string) map[string]uint64 {
	return is.Must(w.objectsStream().Info(ctx, jetstream.WithSubjectFilter("$KV.bond_default_objects."+filter))).State.Subjects
}

func noteAt(k *keeper, group, key string) string { return string(is.Must(k.Note(group, key))) }

func TestNotesKeepTheirLatestVersion(t *testing.T) {
	t.Parallel()
	for _, servers := range []int{1, 3} {
		w := newWorld(t, servers)
		alpha, beta := w.keeper("alpha"), w.keeper("beta")
		is.Equal(t, is.Must(beta.Note("a", "key")) == nil, true)
		var writers sync.WaitGroup
		for version := range uint64(20) {
			writer := []*keeper{alpha, beta}[version%2]
			writers.Go(func() { is.OK(t, writer.PutNote("a", "key", version, fmt.Append(nil, version), 0)) })
		}
		writers.Wait()
		is.OK(t, alpha.PutNote("a", "key", 19, []byte("again"), 0))
		is.OK(t, alpha.PutNote("a", "KEY", 1, []byte("other\nlines"), 0))
		is.OK(t, alpha.PutNote("b", "key", 1, []byte("kept"), 0))
		is.Equal(t, noteAt(beta, "a", "key"), "19")
		is.Equal(t, noteAt(beta, "a", "KEY"), "other\nlines")

		is.OK(t, beta.DeleteNotes("a"))
		is.Equal(t, noteAt(alpha, "a", "key")+noteAt(alpha, "a", "KEY"), "")
		is.Equal(t, noteAt(alpha, "b", "key"), "kept")
		is.OK(t, alpha.PutNote("a", "key", 1, []byte("anew"), 0))
		is.Equal(t, noteAt(beta, "a", "key"), "anew")
	}
}

func TestANoteEndsWithItsLife(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.keeper("alpha")
	is.OK(t, alpha.PutNote("a", "key", 1, []byte("brief"), time.Millisecond))
	is.Eventually(t, "the note expires", func() bool { return len(w.objectKeys("note.>")) == 0 })
}

func TestADamagedNoteDoesNotPassForAbsent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.keeper("alpha")
	is.OK(t, alpha.PutNote("a", "key", 1, []byte("value"), 0))
	js := is.Must(jetstream.New(w.plain()))
	for subject := range w.objectKeys("note.>") {
		note := is.Must(w.objectsStream().GetLastMsgForSubject(ctx, subject)).Data
		is.Must(js.Publish(ctx, subject, note[:len(note)-1]))
		is.Failure(t, is.Err(alpha.Note("a", "key")), store.ErrDamaged, "damaged")
		is.Must(js.Publish(ctx, subject, []byte("(:format 2)\n")))
		is.Failure(t, is.Err(alpha.Note("a", "key")), store.ErrNewer, "format 2")
	}
}

func TestAWakeFiresAtItsHolderAndNotEarly(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	fired := make(chan firing, 100)
	alpha := w.keeper("alpha").fire(t, fired)
	w.keeper("beta").fire(t, fired)
	long := strings.Repeat("%", 1000)
	delays := map[string]time.Duration{"past": -24 * time.Hour, "now": 0, "soon": 300 * time.Millisecond, long: 4 * time.Second}
	for key, delay := range delays {
		alpha.createWithWake(t, key, time.Now().Add(delay))
	}
	alpha.createWithWake(t, "far", time.Now().AddDate(200, 0, 0))
	cleared := time.Now().Add(2 * time.Second)
	alpha.createWithWake(t, "cleared", cleared)
	is.OK(t, alpha.ClearWake("cleared", cleared))
	for len(delays) > 0 {
		f := nextFiring(t, fired)
		_, expected := delays[f.key]
		if !expected || f.by != "alpha" || f.late < 0 || f.key == long && f.late > 5*time.Second {
			t.Fatalf("unexpected: %+v", f)
		}
		delete(delays, f.key)
	}
	is.Eventually(t, "only the far wake is left", func() bool { return len(w.objectKeys("wake.>")) == 1 })
}

func TestAWakeIsRepeatedAndOverdueUntilItIsCleared(t *testing.T) {
	t.Parallel()
	alpha := newWorld(t, 1).keeper("alpha")
	var calls atomic.Int64
	alpha.ServeWakes(func(context.Context, string, time.Time) error {
		calls.Add(1)
		return errors.New("not now")
	})
	at := time.Now().Add(-time.Hour)
	alpha.createWithWake(t, "stuck", at)
	is.Eventually(t, "the wake is repeated", func() bool { return calls.Load() >= 3 })
	is.Equal(t, alpha.OverdueWakes(time.Now()), 1)
	is.Equal(t, alpha.OverdueWakes(at.Add(-time.Second)), 0)
	is.OK(t, alpha.ClearWake("stuck", at))
	is.Eventually(t, "nothing is overdue", func() bool { return alpha.OverdueWakes(time.Now()) == 0 })
}

func TestWakesThatFellDueWhileAllWereDownFireAFewAtATime(t *testing.T) {
	t.Parallel()
	const count = 600
	w := newWorld(t, 1)
	alpha := w.keeper("alpha")
	for i := range count {
		alpha.createWithWake(t, fmt.Sprint("k", i), time.Now().Add(-time.Duration(i%3)*1000*time.Hour))
	}
	is.OK(t, alpha.Close())

	beta := w.keeper("beta")
	var begun atomic.Int64
	release := make(chan struct{})
	beta.ServeWakes(func(ctx context.Context, key string, at time.Time) error {
		begun.Add(1)
		select {
		case <-release:
		case <-ctx.Done():
		}
		return beta.ClearWake(key, at)
	})
	is.Eventually(t, "the wakes begin", func() bool { return begun.Load() >= 256 })
	w.member("later") // This gives any further calls time to begin.
	is.Equal(t, begun.Load(), 256)
	close(release)
	is.Eventually(t, "all are cleared", func() bool { return len(w.objectKeys("wake.>")) == 0 })
	is.Equal(t, begun.Load(), count)
}

func TestTheWakesOfAHolderThatHasGoneAreSpreadOverThoseThatAccept(t *testing.T) {
	t.Parallel()
	const count = 60
	for _, end := range []string{"closed", "dead"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 1)
			w.lease = shortLease
			fired := make(chan firing, 10*count)
			alpha := w.keeper("alpha")
			for _, name := range []string{"beta", "gamma", "refuser"} {
				w.keeper(name).fire(t, fired)
			}
			for i := range count {
				alpha.createWithWake(t, fmt.Sprint("k", i), time.Now().Add(time.Second))
			}
			if end == "closed" {
				is.OK(t, alpha.Close())
			} else {
				w.cables["alpha"].Pull()
			}
			keys := map[string]bool{}
			shares := map[string]int{}
			for range count {
				f := nextFiring(t, fired)
				keys[f.key] = true
				shares[f.by]++
			}
			is.Equal(t, len(keys), count)
			if shares["beta"] < count/4 || shares["gamma"] < count/4 || shares["refuser"] != 0 {
				t.Fatal(shares)
			}
		})
	}
}

// The fixture has a note, a record with a wake, and a wake without a record. It must open in every
// release. Never rewrite it.
func TestNotesAndWakesOfFormat1Open(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.restore("testdata/notes-and-wakes-1.json")
	fired := make(chan firing, 10)
	beta := w.keeper("beta")
	is.OK(t, beta.SetWake("young", time.UnixMilli(1000)))
	beta.fire(t, fired)
	is.Equal(t, noteAt(beta, "account/ann", "Payment-7"), "(tell :content 5)")
	is.Equal(t, nextFiring(t, fired).key, "account/ann")

	// Of the two wakes that have no record, only the old one is cleared.
	is.Eventually(t, "one wake is left", func() bool { return len(w.objectKeys("wake.>")) == 1 })
	is.OK(t, beta.Create("young", []byte("state")))
	is.Equal(t, nextFiring(t, fired).key, "young")
}

func TestTheStoredObjectsOfAFamilyAreListedInOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha, beta := w.keeper("alpha"), w.keeper("beta")
	for _, key := range []string{"a/z", "a/%4a", "a/0", "a/gone", "ab/x", "a"} {
		is.OK(t, alpha.Create(key, []byte("state")))
	}
	is.OK(t, alpha.Put("a/gone", nil))
	is.OK(t, beta.Create("a/.", []byte("state")))
	is.OK(t, beta.Close())
	page := func(after string, limit int) (text string) {
		for _, c := range is.Must(clusterstore.Of(alpha.Executable).Names.Stored(ctx, "A", after, limit)) {
			text += fmt.Sprintf("%s@%s ", c.Name, c.Member.Executable)
		}
		return text
	}
	is.Equal(t, page("", 2), "a/%4A@alpha a/.@ ")
	is.Equal(t, page("a/.", 2), "a/0@alpha a/z@alpha ")
	is.Equal(t, page("a/z", 2), "")
}
