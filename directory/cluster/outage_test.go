package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// A load is work of three kinds that goes on until it is stopped, and checks itself.
type load struct {
	*testing.T
	ctx     context.Context
	workers sync.WaitGroup

	added, published, received, owned atomic.Int64
}

const pace = time.Millisecond

// count adds to a durable counter. No answer may show less than the last one did.
func (l *load) count(counter *object.Shadow) {
	for last, doubts := 0, 0; blocking.Sleep(l.ctx, pace) == nil; {
		s, err := add.Call(l.ctx, counter, struct{ N int }{1})
		if err != nil {
			doubts++
			continue
		}
		if s.Value <= last || s.Value > last+1+doubts {
			l.Errorf("the counter went from %d to %d at %s, with %d additions in doubt", last, s.Value, s.At, doubts)
		}
		last, doubts = s.Value, 0
		l.added.Add(1)
	}
}

func (l *load) publish(c *pubsub.Client) {
	for n := 0; blocking.Sleep(l.ctx, pace) == nil; {
		for range 1 + n%7 {
			n++
			if err := c.Send(ctx, tick{N: n}); err != nil {
				l.Error(err)
			}
		}
		for err := c.Flush(ctx); err != nil; err = c.Flush(ctx) {
			if !errors.Is(err, object.ErrTimeout) || l.ctx.Err() != nil {
				l.Error(err)
				return
			}
		}
		l.published.Store(int64(n))
	}
}

func (l *load) receive(ctx context.Context, c *pubsub.Client) {
	for {
		event, err := c.Next(ctx)
		if ctx.Err() != nil {
			return
		}
		if n, _ := event.Content.Get("n").Int(); err != nil || n != l.received.Add(1) {
			l.Errorf("got %v and %v, want tick %d", event, err, l.received.Load())
			return
		}
	}
}

var reign = object.Achieve[struct{}, struct{}](object.NewSubprotocol("reigning"), "reign")

// contend has the members take one name from each other, and use it while they have it.
func (l *load) contend(members ...*bond.Server) {
	var reigning atomic.Int32
	kind := is.Must(object.NewKind("king", object.HandleFunc(reign, func(context.Context, struct{}) (none struct{}, _ error) {
		if reigning.Add(1) > 1 {
			l.Error("the name has two owners")
		}
		for range 100 {
			runtime.Gosched()
		}
		reigning.Add(-1)
		l.owned.Add(1)
		return none, nil
	})))
	for _, s := range members {
		l.workers.Go(func() {
			for blocking.Sleep(l.ctx, pace) == nil {
				o := is.Must(s.Add("king", kind, nil))
				for turn := 0; turn < 3 && s.Directory.Claim(l.ctx, "king") == nil; turn++ {
					if king, err := s.Find(l.ctx, "king"); err == nil {
						_, _ = reign.Call(l.ctx, king, struct{}{})
					}
				}
				o.Remove()
				_ = s.Directory.Sync(l.ctx)
			}
		})
	}
}

// advance returns once all the work has got further.
func (l *load) advance(when string) {
	l.Helper()
	for what, count := range map[string]*atomic.Int64{"added": &l.added, "published": &l.published, "received": &l.received, "owned": &l.owned} {
		goal := count.Load() + 30
		is.Eventually(l, "more is "+what+" "+when, func() bool { return count.Load() >= goal || l.Failed() })
	}
}

func TestAnyOneOfThreeServersMayStop(t *testing.T) {
	t.Parallel()
	for _, victim := range is.Scaled([]int{1}, []int{0, 1, 2}) {
		t.Run(fmt.Sprint("server ", victim+1), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 3)
			w.lease = shortLease
			var members []*bond.Server
			for i, name := range []string{"alpha", "beta", "gamma"} { // each at a server of its own, and told of the others
				w.url = w.servers[i].ClientURL()
				members = append(members, w.member(name, storing, func(c *bond.Config) { c.Logger = slog.New(slog.DiscardHandler) }))
			}
			holder, second, third := members[0], members[1], members[2]
			is.Must(holder.Store.Add(ctx, "counter", "counter", nil))
			pub, sub := is.Must(pubsub.Connect(ctx, second.Executable, "")), is.Must(pubsub.Connect(ctx, third.Executable, ""))
			is.OK(t, sub.Subscribe(ctx, "(tick . *)"))

			l := &load{T: t}
			receiving, stopReceiving := context.WithCancel(ctx)
			var receiver sync.WaitGroup
			defer receiver.Wait()
			defer stopReceiving()
			defer l.workers.Wait()
			var stop context.CancelFunc
			l.ctx, stop = context.WithCancel(ctx)
			defer stop()
			counter := is.Must(second.Find(ctx, "counter"))
			l.workers.Go(func() { l.count(counter) })
			l.workers.Go(func() { l.publish(pub) })
			receiver.Go(func() { l.receive(receiving, sub) })
			l.contend(members...)

			l.advance("on three servers")
			w.servers[victim : victim+1].Stop()
			l.advance("on two")
			w.cables["alpha"].Pull() // so that the counter has to be read back
			l.advance("without alpha")
			w.cables["alpha"].Plug()
			is.Eventually(t, "alpha is back", func() bool { return holder.Directory.Sync(ctx) == nil && is.Err(holder.Find(ctx, "counter")) == nil })
			l.advance("with alpha again")
			stop()
			l.workers.Wait()
			is.Eventually(t, "every acknowledged event has come", func() bool { return l.received.Load() >= l.published.Load() || t.Failed() })
		})
	}
}
