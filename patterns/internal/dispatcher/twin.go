package dispatcher

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// This file keeps each name to one dispatcher. Two introduce themselves before they open a
// channel. One that hears a name from two turns the later away, and that one refuses its clients
// until it is let in.

// identifyTimeout is how long the holder of a name has to show that it is alive. It is below
// dispatch.StartTimeout, so that a twin is turned away before it serves anyone.
const identifyTimeout = 1500 * time.Millisecond

// A nameHolder is the dispatcher that has a peer's name, and a link to it.
type nameHolder struct {
	dispatch.Identity
	link *core.Link
}

// nameClashes are what a dispatcher knows of twins. The dispatcher's lock guards them.
type nameClashes struct {
	refusedBy map[string]error      // refusedBy holds the peers that know an earlier dispatcher of this name.
	twins     map[*core.Link]string // twins holds the names of those that were turned away here.
	earlier   map[*core.Link]bool   // earlier holds the earlier dispatchers of this name, met directly.
}

func newNameClashes() nameClashes {
	return nameClashes{
		refusedBy: map[string]error{},
		twins:     map[*core.Link]string{},
		earlier:   map[*core.Link]bool{},
	}
}

func errTwin(name, witness string) error {
	return fault.Errorf(object.ErrNameTaken, "two dispatchers are named %s, as %s has found; the one that started later serves no clients: "+
		"stop it, or give it another --name", name, witness)
}

// nameRefusal returns why this dispatcher may not serve under its name, or nil.
func (d *Dispatcher) nameRefusal() error {
	if len(d.earlier) > 0 {
		return errTwin(d.name, "it")
	}
	if len(d.refusedBy) > 0 {
		return d.refusedBy[slices.Min(slices.Collect(maps.Keys(d.refusedBy)))]
	}
	return nil
}

// checkNames is the health check for twins, whether this dispatcher is one or has met one.
func (d *Dispatcher) checkNames() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.nameRefusal(); err != nil || len(d.twins) == 0 {
		return err
	}
	return errTwin(slices.Min(slices.Collect(maps.Values(d.twins))), d.name)
}

// forgetBrokenTwins is called at each tick.
func (d *Dispatcher) forgetBrokenTwins() {
	maps.DeleteFunc(d.twins, func(link *core.Link, _ string) bool { return link.Context().Err() != nil })
	maps.DeleteFunc(d.earlier, func(link *core.Link, _ bool) bool { return link.Context().Err() != nil })
}

// evictClients tells those that are present why they cannot stay.
func (d *Dispatcher) evictClients(cause error) {
	d.exe.Logger().Error("this dispatcher refuses its clients", "cause", cause)
	for _, v := range d.clients {
		d.removeClient(v)
		d.later(func() { v.request.Fail(cause) })
	}
}

func (d *Dispatcher) identify(context.Context, struct{}) (in introduction, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return in, errDispatcherClosed
	}
	return introduction{Identity: d.node.Identity(), Version: dispatch.Version}, nil
}

// introduce answers from a goroutine, since other peers must not wait while it asks a name's holder.
func (d *Dispatcher) introduce(ctx context.Context, in introduction, reply object.Reply[introduction]) error {
	link := core.LinkOf(ctx)
	if link == nil || in.Name != fold.Case(link.Peer()) {
		return errNotAPeer
	}
	d.exe.Go(func(ctx context.Context) {
		own, err := d.identify(ctx, struct{}{})
		if err == nil {
			err = d.admit(ctx, nameHolder{in.Identity, link})
		}
		if err != nil {
			reply.Fail(err)
		} else {
			_ = reply.Send(own) // This fails only if the asker has gone.
		}
	})
	return nil
}

// introduceTo returns the version of the dispatcher at the other end of a link.
func (d *Dispatcher) introduceTo(ctx context.Context, link *core.Link) (version int, err error) {
	own, err := d.identify(ctx, struct{}{})
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	other, err := introduce.Call(ctx, inside.ShadowOn(link, peersName), own)
	if errors.Is(err, object.ErrUnknownOperation) {
		return 1, nil
	}
	if err == nil || errors.Is(err, object.ErrNameTaken) {
		d.step(func() { d.noteNameAnswer(fold.Case(link.Peer()), err) })
	}
	if err != nil {
		return 0, err
	}
	other.Name = fold.Case(link.Peer())
	return other.Version, d.admit(ctx, nameHolder{other.Identity, link})
}

// noteNameAnswer takes a peer's word on this dispatcher's right to its name.
func (d *Dispatcher) noteNameAnswer(peer string, refusal error) {
	if refusal == nil {
		delete(d.refusedBy, peer)
		return
	}
	refusal = errTwin(d.name, peer)
	if d.nameRefusal() == nil {
		d.evictClients(refusal)
	}
	d.refusedBy[peer] = refusal
}

// admit makes a dispatcher the holder of its name, unless an earlier one is alive.
func (d *Dispatcher) admit(ctx context.Context, next nameHolder) (err error) {
	// The decision is made again if the name has changed hands meanwhile.
	for decided := false; !decided; {
		var last nameHolder
		d.step(func() { last = d.holderOf(next.Name) })
		lastIsAlive := last.Instance != next.Instance && last.update(ctx)
		ran := d.step(func() {
			decided = d.holderOf(next.Name).Instance == last.Instance
			if decided {
				err = d.decide(last, next, lastIsAlive)
			}
		})
		if !ran {
			return errDispatcherClosed
		}
	}
	return err
}

func (d *Dispatcher) holderOf(name string) nameHolder {
	if p := d.peers[name]; p != nil {
		return p.holder
	}
	return nameHolder{}
}

// update asks a holder for its identity, and reports whether it is still there.
func (h *nameHolder) update(ctx context.Context) bool {
	if h.link == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	now, err := identify.Call(ctx, inside.ShadowOn(h.link, peersName), struct{}{})
	h.Accepted = max(h.Accepted, now.Accepted)
	return err == nil
}

// decide gives a name to the next dispatcher that claims it, unless its last holder is alive and
// started earlier.
func (d *Dispatcher) decide(last, next nameHolder, lastIsAlive bool) error {
	if next.Name == d.name {
		d.meetOwnName(next)
		return nil
	}
	if lastIsAlive && last.Precedes(next.Identity) {
		d.refuseTwin(next)
		return errTwin(next.Name, d.name)
	}
	if err := d.meet(next.Name); err != nil {
		return err
	}
	if lastIsAlive {
		d.node.TurnAway(last.Identity)
	}
	// If the last holder is alive, it must introduce itself again.
	if last.link != nil && last.Instance != next.Instance {
		d.later(last.link.Close)
	}
	delete(d.twins, next.link)
	d.peers[next.Name].holder = next
	return nil
}

func (d *Dispatcher) refuseTwin(twin nameHolder) {
	if d.twins[twin.link] == "" {
		d.exe.Logger().Error("two dispatchers have one name, and the later is turned away", "name", twin.Name, "address", twin.link.Address())
	}
	d.twins[twin.link] = twin.Name
	d.node.TurnAway(twin.Identity)
}

// meetOwnName is for a neighbour that has this dispatcher's own name. Both come to the same result.
func (d *Dispatcher) meetOwnName(other nameHolder) {
	switch own := d.node.Identity(); {
	case own.Precedes(other.Identity):
		d.refuseTwin(other)
	case other.Precedes(own):
		if d.nameRefusal() == nil {
			d.evictClients(errTwin(d.name, "it"))
		}
		d.earlier[other.link] = true
	default:
		d.exe.Logger().Warn("a neighbour is this dispatcher itself, and is passed over", "address", other.link.Address())
	}
}
