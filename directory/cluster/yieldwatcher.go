package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
)

// maxWatched is how many names are watched each by itself. With more, all name records are, and
// reservations are left to the periodic review.
const maxWatched = 100

// A yieldWatcher watches the names that an executable has had to yield, for their owners to let go.
type yieldWatcher struct {
	c     *Cluster
	names []string
	end   context.CancelFunc
	ended chan struct{}
}

// setNames replaces the names that are watched.
func (l *yieldWatcher) setNames(names []string) {
	if slices.Equal(names, l.names) || min(len(names), len(l.names)) > maxWatched {
		return
	}
	l.stop()
	if len(names) == 0 {
		return
	}
	ctx, end := context.WithCancel(l.c.ctx)
	ended := make(chan struct{})
	l.names = names
	l.end = end
	l.ended = ended
	go func() {
		defer close(ended)
		for pause := time.Duration(0); blocking.Sleep(ctx, pause) == nil; pause = l.c.lease.period() {
			l.watch(ctx, names)
		}
	}()
}

func (l *yieldWatcher) watch(ctx context.Context, names []string) {
	keys := []string{nameKeys}
	if len(names) <= maxWatched {
		keys = nil
		for _, name := range names {
			keys = append(keys, nameKey(name), reservationKey(name))
		}
	}
	// A watch that fails is started again by the caller.
	_ = l.c.names.watch(ctx, keys, func(key string, c cell) bool {
		name, err := nameOf(lastToken(key))
		// A reservation that has changed may have passed to this executable.
		mayBeFree := c.value == nil || key == reservationKey(name)
		if key != "" && err == nil && mayBeFree {
			l.c.claims.tryAgain(name)
		}
		return true
	})
}

func (l *yieldWatcher) stop() {
	if l.end != nil {
		l.end()
		<-l.ended
	}
	l.names = nil
	l.end = nil
}
