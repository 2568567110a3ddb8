package checkpoint_test

import (
	"context"
	"log/slog"
	"testing"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	journalling = object.NewSubprotocol("journalling")
	// Append refuses an entry that is not the next, so it notices loss and disorder.
	Append = object.Achieve[Entry, int](journalling, "append")
	Defer  = object.Ask[struct{}, int](journalling, "defer") // answered by the next Append
)

type Entry struct {
	N    int
	Text string
}

type Journal struct {
	Count int    `kqml:"count"`
	Text  string `kqml:"text"`
	PIN   string `kqml:"pin,secret"`

	deferred []object.Reply[int]
}

func (j *Journal) append(_ context.Context, e Entry) (int, error) {
	if e.N != 0 && e.N != j.Count+1 {
		return 0, object.ErrBadArgument.Errorf("entry %d came after %d", e.N, j.Count)
	}
	j.Count, j.Text = j.Count+1, j.Text+e.Text
	for _, r := range j.deferred {
		_ = r.Send(j.Count)
	}
	j.deferred = nil
	return j.Count, nil
}

var journalKind = is.Must(object.NewKind("journal", object.Handle(Append, (*Journal).append),
	object.HandleLater(Defer, func(j *Journal, _ context.Context, _ struct{}, r object.Reply[int]) error {
		j.deferred = append(j.deferred, r)
		return nil
	})))

func journals(dir string, durable bool) checkpoint.Config {
	return checkpoint.Config{Dir: dir, Accept: []string{"journal"}, Kinds: []checkpoint.Kind{checkpoint.Of[Journal]{Kind: journalKind, Durable: durable}}}
}

type host struct {
	*object.Executable
	store *checkpoint.Store
}

func bare(t *testing.T, config object.Config) *object.Executable {
	config.Logger = slog.New(slog.DiscardHandler)
	exe := is.Must(object.Start(config))
	t.Cleanup(func() { _ = exe.Close() })
	return exe
}

func open(t *testing.T, config checkpoint.Config) host {
	t.Helper()
	return stored(t, bare(t, object.Config{Name: "alpha", Listen: []string{"tcp://127.0.0.1:0"}}), config)
}

func stored(t *testing.T, exe *object.Executable, config checkpoint.Config) host {
	t.Helper()
	store, err := checkpoint.Open(exe, config)
	is.OK(t, err)
	return host{exe, store}
}

func (h host) add(t *testing.T, name string) *object.Shadow {
	t.Helper()
	o, err := h.store.Add(t.Context(), name, "journal", nil)
	is.OK(t, err)
	return o.Shadow()
}

func (h host) active() (n int) {
	for range h.Objects() {
		n++
	}
	return n
}

func count(t *testing.T, s *object.Shadow) int {
	t.Helper()
	n, err := object.Get[int](t.Context(), s, "count")
	is.OK(t, err)
	return n
}

func bothWays(t *testing.T, test func(t *testing.T, durable bool)) {
	t.Run("durable", func(t *testing.T) { test(t, true) })
	t.Run("checkpointed", func(t *testing.T) { test(t, false) })
}

var none struct{}

func nothing(context.Context) error { return nil }
