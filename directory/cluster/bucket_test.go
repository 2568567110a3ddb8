package cluster

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/testing/is"
)

// cutShort is what nats.go gives if the context ends just as a watch begins, which no real server
// can be made to time: a watcher whose channel is never closed.
type cutShort struct {
	jetstream.KeyValue
	cancel context.CancelFunc
}

func (c cutShort) WatchFiltered(context.Context, []string, ...jetstream.WatchOpt) (jetstream.KeyWatcher, error) {
	c.cancel()
	return neverClosed{}, nil
}

type neverClosed struct{ jetstream.KeyWatcher }

func (neverClosed) Updates() <-chan jetstream.KeyValueEntry { return nil }

func TestAWatchEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		b := bucket{kv: cutShort{cancel: cancel}}
		is.Equal(t, b.watch(ctx, []string{nameKeys}, nil), errAgain)
	})
}
