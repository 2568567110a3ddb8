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
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// A denial is final: it ends the retries of a keyed call, and makes a dead letter of a post.
func TestAMemberWhoseLeaseHasRunOutDoesNotDenyItsObjects(t *testing.T) {
	exe := is.Must(object.Start(object.Config{Name: "alpha", Logger: slog.New(slog.DiscardHandler)}))
	defer exe.Close()
	var cable natstest.Cable
	config := cable.Config(natstest.Start(t, 1).URL())
	config.Lease = time.Second
	is.Must(cluster.Join(t.Context(), exe, config))
	is.Must(checkpoint.Open(exe, checkpoint.Config{InCluster: true}))

	cable.Pull()
	time.Sleep(config.Lease) // No renewal can have been asked for since.
	err := clusterstore.Of(exe).Objects.TakeOver(t.Context(), "account/ann")
	is.Failure(t, err, object.ErrUnreachable, "lease")
}
