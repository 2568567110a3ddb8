package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func withMaxStore(bytes int64) func(*server.Options) {
	return func(o *server.Options) { o.JetStreamMaxStore = bytes }
}

// withAccount puts every client into an account with those limits for JetStream.
func withAccount(t *testing.T, limits string) func(*server.Options) {
	file := filepath.Join(t.TempDir(), "nats.conf")
	text := "accounts { A { jetstream { " + limits + " }, users: [{user: u, password: p}] } }\nno_auth_user: u\n"
	is.OK(t, os.WriteFile(file, []byte(text), 0o600))
	return func(o *server.Options) { is.OK(t, o.ProcessConfigFile(file)) }
}

// fillStore creates ever smaller objects until not even an empty one fits.
func fillStore(t *testing.T, s *bond.Server, sizes ...int) (count int) {
	for _, size := range sizes {
		for ; ; count++ {
			_, err := s.Store.Add(ctx, fmt.Sprint("r", count), "counter", &counter{Note: strings.Repeat("x", size)})
			if err != nil {
				is.Failure(t, err, checkpoint.ErrFull, "JetStream is full")
				break
			}
		}
	}
	return count
}

func (w *world) objectsLimit() int64 {
	objects := is.Must(is.Must(jetstream.New(w.plain())).Stream(ctx, "KV_bond_default_objects"))
	return objects.CachedInfo().Config.MaxBytes
}

func TestAFullJetStreamRefusesOnlyWhatTakesMoreRoom(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *world{
		"server":  func(t *testing.T) *world { return newWorld(t, 1, withMaxStore(3_000_000)) },
		"account": func(t *testing.T) *world { return newWorld(t, 1, withAccount(t, "max_file: 3000000")) },
		"three":   func(t *testing.T) *world { return newWorld(t, 3, withMaxStore(3_000_000)) },
		"upgraded": func(t *testing.T) *world {
			w := newWorld(t, 1, withMaxStore(3_000_000))
			w.restore("testdata/format-2.json")
			return w
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			alpha := w.member("alpha", storing, configured("first"))
			is.Equal(t, w.objectsLimit() > 1_000_000, true)
			is.Equal(t, fillStore(t, alpha, 200_000, 10_000, 0) > 3, true)
			is.Mentions(t, problemsOf(alpha), "JetStream is full")
			is.Must(plusAt(alpha, "r0", 1))
			is.OK(t, alpha.Close())

			beta := w.member("beta", storing, configured("first"), withCounter("unstored"))
			is.Equal(t, w.awaitCounter(beta, "unstored").At, "beta")
			is.Equal(t, w.awaitCounter(beta, "r0"), sum{1, "beta"})
			is.OK(t, is.Must(pubsub.Connect(ctx, beta.Executable, "")).Publish(ctx, tick{N: 1}))
			is.Failure(t, is.Err(beta.Store.Add(ctx, "more", "counter", &counter{Note: strings.Repeat("x", 100_000)})), checkpoint.ErrFull)
			is.OK(t, beta.Store.Remove("r0"))
			is.Must(beta.Store.Add(ctx, "more", "counter", &counter{Note: strings.Repeat("x", 100_000)}))
			w.awaitHealth(beta)
		})
	}
}

func TestManySmallObjectsLeaveRoomForNames(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.member("alpha", storing, func(c *bond.Config) { c.Cluster.Room = 256 << 10 })
	count := fillStore(t, alpha, 0)
	is.Equal(t, count > 50 && count < 1000, true)
	is.OK(t, alpha.Directory.Sync(ctx))
	is.Equal(t, is.Must(plusAt(w.member("beta", withCounter("unstored")), "unstored", 0)).At, "beta")
	is.OK(t, alpha.Store.Remove("r0"))
}

func TestAServerThatOthersHaveFilledIsReportedAsFull(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, withMaxStore(1_000_000))
	alpha := w.member("alpha", storing, configured("counter"))
	js := is.Must(jetstream.New(w.plain()))
	is.Must(js.CreateStream(ctx, jetstream.StreamConfig{Name: "other", Subjects: []string{"other"}}))
	is.Eventually(t, "the server is full", func() bool { return is.Err(js.Publish(ctx, "other", make([]byte, 300_000))) != nil })
	is.Failure(t, is.Err(plusAt(alpha, "counter", 1)), checkpoint.ErrFull, "insufficient resources", "10023")
	is.Mentions(t, problemsOf(alpha), "JetStream is full")
	is.OK(t, js.DeleteStream(ctx, "other"))
}

func TestBucketsKeepToAHostedAccountsLimits(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, withAccount(t, "max_consumers: 1000, max_bytes_required: true, max_file: 50000000, disk_max_stream_bytes: 10000000"),
		func(o *server.Options) { o.JetStreamLimits.MaxRequestBatch = 1000 })
	w.member("alpha", storing, configured("counter"))
	is.Equal(t, is.Must(plusAt(w.member("beta"), "counter", 1)), sum{1, "alpha"})
}

func TestMembersThatStartTogetherAgreeOnTheRoom(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, withMaxStore(64<<20))
	started := make(chan *bond.Server)
	for i := range 4 {
		config := w.config(fmt.Sprint("m", i))
		go func() { started <- is.Must(bond.Start(config)) }()
	}
	for range 4 {
		s := <-started
		t.Cleanup(func() { is.OK(t, s.Close()) })
	}
	size := w.objectsLimit()
	is.Equal(t, size >= 24<<20 && size <= 32<<20, true)
}

func TestARefusalIsReportedAtOnceInTheServersWords(t *testing.T) {
	t.Parallel()
	for limits, words := range map[string]string{
		"max_streams: 2": "maximum number of streams reached",
		"max_file: 1000": "insufficient storage resources",
	} {
		w := newWorld(t, 1, withAccount(t, limits))
		began := time.Now()
		_, err := bond.Start(w.config("alpha"))
		is.Failure(t, err, nil, words)
		is.Equal(t, time.Since(began) < 10*time.Second, true)
	}
}

func TestARefusedWatchIsReportedInTheServersWords(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, withAccount(t, "max_consumers: 1"))
	w.member("alpha")
	began := time.Now()
	_, err := bond.Start(w.config("beta"))
	is.Failure(t, err, object.ErrFailed, "maximum consumers limit reached")
	is.Equal(t, time.Since(began) < 10*time.Second, true)
}
