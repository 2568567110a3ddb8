package cluster_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func TestAKilledMemberKeepsItsLeaseWhereAClosedOneGivesItUp(t *testing.T) {
	config := cluster.Config{URL: natstest.Start(t, 1).URL(), Lease: 10 * time.Minute}
	member := func(name string) *object.Executable {
		exe := is.Must(object.Start(object.Config{Name: name, Logger: slog.New(slog.DiscardHandler)}))
		t.Cleanup(func() { is.OK(t, exe.Close()) })
		is.Must(cluster.Join(t.Context(), exe, config))
		store := is.Must(checkpoint.Open(exe, checkpoint.Config{InCluster: true}))
		is.Must(store.Add(t.Context(), name+"-note", checkpoint.Record, nil))
		return exe
	}
	objecttest.NewNetwork(t, 1).Kill(member("killed"))
	is.OK(t, member("closed").Close())

	heir := clusterstore.Of(member("heir")).Objects
	is.OK(t, heir.TakeOver(t.Context(), "closed-note"))
	is.Failure(t, heir.TakeOver(t.Context(), "killed-note"), object.ErrNameTaken, "held by killed")
}
