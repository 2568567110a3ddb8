package pubsub

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/object"
)

// This file keeps a channel to each other dispatcher.

// A peer has a goroutine until the node forgets it. The dispatcher's lock guards it.
type peer struct {
	name    string
	urls    []string
	channel *channel     // nil while it is down
	inbound *object.Link // by which its own channel to this dispatcher comes
	wake    chan struct{}
	stop    context.CancelFunc
}

// Meet is for the node.
func (d *dispatcher) Meet(name string, urls []string) {
	p := d.peers[name]
	if p == nil {
		p = &peer{name: name, wake: make(chan struct{}, 1)}
		d.peers[name] = p
		var forgotten context.Context
		forgotten, p.stop = context.WithCancel(context.Background())
		d.later(func() { d.exe.Go(func(context.Context) { d.maintain(forgotten, p) }) })
	}
	p.urls = urls
	blocking.Nudge(p.wake)
}

// Forget is for the node.
func (d *dispatcher) Forget(name string) {
	d.peers[name].stop()
	delete(d.peers, name)
}

// Send is for the node.
func (d *dispatcher) Send(name string, m dispatch.Message) {
	c := d.peers[name].channel
	d.later(func() { c.put(m) })
}

// A retry spaces out attempts. The zero value starts afresh.
type retry struct{ pause, longest time.Duration }

// wait reports whether ctx is still good. wake may cut it short.
func (r *retry) wait(ctx context.Context, wake <-chan struct{}) bool {
	r.pause = min(max(2*r.pause, 10*time.Millisecond), cmp.Or(r.longest, time.Second))
	select {
	case <-time.After(r.pause):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// within returns a context like ctx that also ends when other does.
func within(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (d *dispatcher) maintain(forgotten context.Context, p *peer) {
	ctx, cancel := within(d.ctx, forgotten)
	defer cancel()
	var again retry
	for reported := false; ; {
		link, err := d.reach(ctx, p)
		if err == nil {
			c := newChannel(d.name, link)
			if err = c.send(ctx, nil); err == nil {
				if reported {
					d.exe.Logger().Info("a dispatcher is back", "name", p.name)
				}
				d.setChannel(p, c)
				began := time.Now()
				if reported, err = false, c.pump(ctx); time.Since(began) > time.Second {
					again = retry{}
				}
			}
		}
		if d.setChannel(p, nil); errors.Is(err, object.ErrUnknownReceiver) {
			err = errors.New("that executable is not a dispatcher")
		}
		if !again.wait(ctx, p.wake) {
			return
		} else if !reported {
			reported = true
			d.exe.Logger().Warn("a dispatcher is out of reach", "name", p.name, "cause", err)
		}
	}
}

func (d *dispatcher) setChannel(p *peer, c *channel) {
	d.step(func() {
		if p.channel = c; d.peers[p.name] != p {
			return
		}
		if c != nil {
			d.node.Up(p.name)
		} else {
			d.node.Down(p.name)
		}
	})
}

// reach returns a link to a peer, and dials only if there is none.
func (d *dispatcher) reach(ctx context.Context, p *peer) (link *object.Link, err error) {
	d.mu.Lock()
	link, urls := p.inbound, p.urls
	d.mu.Unlock()
	if link == nil || link.Context().Err() != nil {
		link = d.exe.Peer(p.name)
	}
	for i := 0; link == nil && i < len(urls); i++ {
		if link, err = d.exe.Dial(ctx, urls[i]); err == nil && !strings.EqualFold(link.Peer(), p.name) {
			link.Close()
			link, err = nil, errors.New(urls[i]+" is now "+link.Peer())
		}
	}
	if link == nil {
		return nil, cmp.Or(err, errors.New("it has no address"))
	}
	return link, nil
}

// visitNeighbor tells the node who is at a URL, whenever that may have changed.
func (d *dispatcher) visitNeighbor(url string) {
	again := retry{longest: neighborPause}
	for first := true; ; first = false {
		link, err := d.exe.Dial(d.ctx, url)
		d.step(func() {
			if first {
				d.untried--
			}
			if err == nil {
				d.node.Neighbor(strings.ToLower(link.Peer()), url)
			}
		})
		switch {
		case err == nil && strings.EqualFold(link.Peer(), d.name):
			d.exe.Logger().Warn("a neighbour is this dispatcher, or has the same name, and is passed over", "url", url)
			link.Close()
			return
		case err == nil:
			select {
			case <-link.Context().Done():
				again.pause = 0
			case <-d.ctx.Done():
			}
		case first && d.ctx.Err() == nil:
			d.exe.Logger().Warn("cannot reach a neighbour yet", "cause", err)
		}
		if !again.wait(d.ctx, nil) {
			return
		}
	}
}

func (d *dispatcher) exchange(ctx context.Context, b bundle, reply object.Reply[struct{}]) error {
	link := object.LinkOf(ctx)
	if link == nil || b.From == "" || b.From == d.name || b.From != strings.ToLower(link.Peer()) {
		return object.ErrDenied.Errorf("only another dispatcher may exchange, on a link of its own")
	}
	return d.try(func() error {
		if d.peers[b.From] == nil && len(d.peers) >= dispatch.MaxPeers {
			return object.ErrLimit.Errorf("too many dispatchers: the limit is %d", dispatch.MaxPeers)
		} else if len(b.Messages) == 0 {
			d.node.Receive(b.From, dispatch.Message{})
			d.peers[b.From].inbound, d.found = link, true
			blocking.Nudge(d.peers[b.From].wake)
		} else if p := d.peers[b.From]; p == nil || p.inbound != link {
			return object.ErrClosed.Errorf("this channel is no longer open; if that keeps happening, two dispatchers are named %s", b.From)
		}
		for _, m := range b.Messages {
			d.node.Receive(b.From, m)
		}
		d.confirm(reply)
		return nil
	})
}
