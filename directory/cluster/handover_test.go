package cluster_test

import (
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
)

func TestANameIsFoundAtOnceWhereItIsAddedNext(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	client := w.member("client")
	hosts := []*bond.Server{w.member("alpha"), w.member("beta")}
	current := is.Must(hosts[0].Add("counter", counterKind, &counter{}))
	shadow := is.Must(client.Find(ctx, "counter"))
	for turn := 1; turn <= 100; turn++ {
		next := hosts[turn%2]
		// The new host has been refused the name, and has yet to hear that it is free.
		added := is.Must(next.Add("counter", counterKind, &counter{}))
		is.OK(t, next.Directory.Sync(ctx))
		current.Remove()
		s, err := plus(shadow, 0)
		is.OK(t, err)
		is.Equal(t, s.At, next.Name())
		current = added
	}
}
