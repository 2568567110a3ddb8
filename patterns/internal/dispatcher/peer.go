package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// This file keeps a channel to each other dispatcher.

// A peer has a goroutine until the node forgets it. The dispatcher's lock guards it.
type peer struct {
	name    string
	urls    []string
	holder  nameHolder // holder is zero until the peer has introduced itself.
	channel *channel   // channel is nil while the peer is down.
	inbound *core.Link // inbound is the link by which the peer's own channel comes.
	wake    chan struct{}
	stop    context.CancelFunc
}

// Meet starts the goroutine that keeps a channel to a peer, or has it try again at once. The node
// calls it.
func (d *Dispatcher) Meet(name string, urls []string) {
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

// Forget stops a peer's goroutine. The node calls it.
func (d *Dispatcher) Forget(name string) {
	d.peers[name].stop()
	delete(d.peers, name)
	delete(d.refusedBy, name)
}

// Send queues a message for a peer once the step is on disk. The node calls it.
func (d *Dispatcher) Send(name string, m dispatch.Message) {
	c := d.peers[name].channel
	d.later(func() { c.put(m) })
}

// A dispatcher pauses for this long before it tries another again.
const (
	firstPause   = 10 * time.Millisecond
	longestPause = time.Second
)

// maintain keeps a channel to a peer open until the node forgets the peer.
func (d *Dispatcher) maintain(forgotten context.Context, p *peer) {
	ctx, cancel := blocking.Within(d.ctx, forgotten)
	defer cancel()
	backoff := retry.Backoff{First: firstPause, Longest: longestPause}
	for reported := false; ; {
		c, err := d.openChannel(ctx, p)
		if err == nil {
			if reported {
				d.exe.Logger().Info("a dispatcher is back", "name", p.name)
			}
			reported = false
			d.setChannel(p, c)
			began := time.Now()
			err = c.run(ctx)
			if time.Since(began) > time.Second {
				backoff.Reset()
			}
		}
		d.setChannel(p, nil)
		if errors.Is(err, object.ErrUnknownReceiver) {
			err = errors.New("that executable is not a dispatcher")
		}
		if !backoff.Pause(ctx, p.wake) {
			return
		}
		if !reported {
			reported = true
			d.exe.Logger().Warn("a dispatcher is out of reach", "name", p.name, "cause", err)
		}
	}
}

func (d *Dispatcher) openChannel(ctx context.Context, p *peer) (*channel, error) {
	link, err := d.reach(ctx, p)
	if err != nil {
		return nil, err
	}
	version, err := d.introduceTo(ctx, link)
	if err != nil {
		return nil, err
	}
	instance := d.instance
	if version == 1 {
		instance = ""
	}
	c := newChannel(d.name, instance, link)
	return c, c.send(ctx, nil)
}

func (d *Dispatcher) setChannel(p *peer, c *channel) {
	d.step(func() {
		p.channel = c
		if d.peers[p.name] != p {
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
func (d *Dispatcher) reach(ctx context.Context, p *peer) (link *core.Link, err error) {
	d.mu.Lock()
	links := []*core.Link{p.holder.link, p.inbound, inside.Executable(d.exe).Peer(p.name)}
	urls := p.urls
	d.mu.Unlock()
	if i := slices.IndexFunc(links, isOpen); i >= 0 {
		link = links[i]
	}
	for i := 0; link == nil && i < len(urls); i++ {
		link, err = inside.DialShared(ctx, d.exe, urls[i], p.name)
	}
	if link == nil {
		return nil, cmp.Or(err, errors.New("it has no address"))
	}
	return link, nil
}

func isOpen(link *core.Link) bool { return link != nil && link.Context().Err() == nil }

// watchNeighbor tells the node who is at a URL, whenever that may have changed.
func (d *Dispatcher) watchNeighbor(url string) {
	backoff := retry.Backoff{First: firstPause, Longest: neighborPause}
	for first := true; ; first = false {
		link, err := inside.DialShared(d.ctx, d.exe, url, "")
		if err == nil && strings.EqualFold(link.Peer(), d.name) {
			if _, err = d.introduceTo(d.ctx, link); err != nil {
				link.Close()
			}
		}
		d.step(func() {
			if first {
				d.untried--
			}
			if err == nil {
				d.node.Neighbor(fold.Case(link.Peer()), url)
			} else {
				d.node.Seek(url)
			}
		})
		switch {
		case err == nil:
			if !strings.EqualFold(link.Peer(), d.name) {
				// The channel may go by a link to a twin of this neighbour. Whatever fails here, it is tried on its own.
				_, _ = d.introduceTo(d.ctx, link)
			}
			select {
			case <-link.Context().Done():
				backoff.Reset()
			case <-d.ctx.Done():
			}
		case first && d.ctx.Err() == nil:
			d.exe.Logger().Warn("cannot reach a neighbour yet", "cause", err)
		}
		if !backoff.Pause(d.ctx, nil) {
			return
		}
	}
}

var errNotAPeer = fault.Errorf(object.ErrDenied, "only another dispatcher may exchange, on a link of its own")

// meet has the node list a peer, if there is room for it.
func (d *Dispatcher) meet(name string) error {
	if d.peers[name] == nil && len(d.peers) >= dispatch.MaxPeers {
		return fault.Errorf(object.ErrLimit, "too many dispatchers: the limit is %d", dispatch.MaxPeers)
	}
	d.node.Receive(name, dispatch.Message{})
	return nil
}

// exchange gives the node a bundle from a peer, if it comes by that peer's current channel.
func (d *Dispatcher) exchange(ctx context.Context, b bundle, reply object.Reply[struct{}]) error {
	link := core.LinkOf(ctx)
	if link == nil || b.From == "" || b.From == d.name || b.From != fold.Case(link.Peer()) {
		return errNotAPeer
	}
	return d.try(func() error {
		if err := d.meet(b.From); err != nil {
			return err
		}
		p := d.peers[b.From]
		isHolder := b.Instance == "" || b.Instance == p.holder.Instance
		if isHolder && len(b.Messages) == 0 {
			p.inbound = link
			d.found = true
			blocking.Nudge(p.wake)
		} else if !isHolder || p.inbound != link {
			return fault.Errorf(object.ErrClosed, "this channel is no longer open; if that keeps happening, two dispatchers are named %s", b.From)
		}
		for _, m := range b.Messages {
			d.node.Receive(b.From, m)
		}
		d.confirm(reply)
		return nil
	})
}
