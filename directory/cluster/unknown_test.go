package cluster_test

import (
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func TestAnOlderProgramThatTakesOverKeepsANewerField(t *testing.T) {
	t.Parallel()
	type newerCounter struct {
		Value int `kqml:"value"`
		Limit int `kqml:"limit"`
	}
	newer := func(c *bond.Config) {
		c.Store.Kinds = []checkpoint.Kind{checkpoint.Of[newerCounter]{Kind: is.Must(object.NewKind("counter")), Durable: true}}
	}
	w := newWorld(t, 1)
	alpha := w.member("alpha", storing, newer)
	is.Must(alpha.Store.Add(ctx, "counter", "counter", newerCounter{1, 7}))
	is.OK(t, alpha.Close())

	beta := w.member("beta", storing)
	is.Equal(t, is.Must(plusAt(beta, "counter", 1)), sum{2, "beta"})
	is.OK(t, beta.Close())

	counter := is.Must(w.member("gamma", storing, newer).Find(ctx, "counter"))
	is.Equal(t, is.Must(object.Get[int](ctx, counter, "value")), 2)
	is.Equal(t, is.Must(object.Get[int](ctx, counter, "limit")), 7)
}
