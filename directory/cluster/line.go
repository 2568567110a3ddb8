package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
)

// maxWatched is how many names are watched each by itself. With more, all names are.
const maxWatched = 100

// A line watches the names that an executable has had to yield, for their owners to let go.
type line struct {
	c     *Cluster
	names []string
	end   context.CancelFunc
	ended chan struct{}
}

func (l *line) standFor(names []string) {
	if slices.Equal(names, l.names) {
		return
	}
	if l.stop(); len(names) == 0 {
		return
	}
	ctx, end := context.WithCancel(l.c.ctx)
	ended := make(chan struct{})
	l.names, l.end, l.ended = names, end, ended
	go func() {
		defer close(ended)
		for pause := time.Duration(0); blocking.Sleep(ctx, pause) == nil; pause = l.c.lease.period() {
			l.watch(ctx, names)
		}
	}()
}

func (l *line) watch(ctx context.Context, names []string) {
	keys := []string{nameKeys}
	if len(names) <= maxWatched {
		keys = nil
		for _, name := range names {
			keys = append(keys, nameKey(name))
		}
	}
	_ = l.c.names.watch(ctx, keys, func(key string, c cell) bool { // it is tried again
		if name, err := nameOf(lastToken(key)); key != "" && c.value == nil && err == nil {
			l.c.claims.tryAgain(name)
		}
		return true
	})
}

func (l *line) stop() {
	if l.end != nil {
		l.end()
		<-l.ended
	}
	l.names, l.end = nil, nil
}
