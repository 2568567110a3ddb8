package security

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/object"
)

// watches holds one goroutine for each key that has links open, to close them
// when it is no longer good.
type watches struct {
	mu    sync.Mutex
	byKey map[watchKey]*watch
}

type watchKey struct{ name, key string }

type watch struct {
	links map[*object.Channel]struct{}
	stop  context.CancelFunc
}

// watch looks after a channel until its context ends.
func (t *Trust) watch(link context.Context, c object.Channel, name string, v keys.Verdict) {
	all := &t.watches
	key := watchKey{name, string(v.Key)}
	all.mu.Lock()
	defer all.mu.Unlock()
	w := all.byKey[key]
	if w == nil {
		ctx, stop := context.WithCancel(context.Background())
		w = (&watch{map[*object.Channel]struct{}{}, stop})
		if all.byKey == nil {
			all.byKey = map[watchKey]*watch{}
		}
		all.byKey[key] = w
		go func() {
			cause := t.awaitEnd(ctx, name, v)
			all.mu.Lock()
			all.drop(key, w)
			links := slices.Collect(maps.Keys(w.links))
			all.mu.Unlock()
			for _, c := range links {
				c.Close(cause)
			}
		}()
	}
	w.links[&c] = struct{}{}
	context.AfterFunc(link, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(w.links, &c)
		if len(w.links) == 0 {
			all.drop(key, w)
		}
	})
}

func (all *watches) drop(key watchKey, w *watch) {
	w.stop()
	if all.byKey[key] == w {
		delete(all.byKey, key)
	}
}

// awaitEnd returns why a key can no longer be trusted.
func (t *Trust) awaitEnd(ctx context.Context, name string, v keys.Verdict) error {
	heard := time.Now()
	expires := heard.Add(time.Duration(v.GoodMS) * time.Millisecond)
	var silence error
	for {
		graceEnds := heard.Add(t.config.Grace)
		pause := min(t.config.Recheck, time.Until(expires), time.Until(graceEnds))
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		if !time.Now().Before(expires) {
			return fmt.Errorf("the key of %s has expired", name)
		}
		if silence != nil && time.Since(heard) >= t.config.Grace {
			return fmt.Errorf("nobody has vouched for %s in %v: %w", name, t.config.Grace, silence)
		}
		_, silence = t.inquire(ctx, name, v.Key)
		if silence == nil {
			heard = time.Now()
		} else if errors.Is(silence, object.ErrDenied) {
			return silence
		}
	}
}
