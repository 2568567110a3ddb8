package dispatcher

import (
	"cmp"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// This file is what package agvent needs of a dispatcher.

// Of returns the dispatcher that [Host] has given exe, or nil.
func Of(exe *object.Executable) *Dispatcher {
	o := exe.Object(dispatch.Name)
	if o == nil {
		return nil
	}
	d, _ := o.State().(*Dispatcher)
	return d
}

// Use calls f with the node to itself. f must not block. The other methods in this file may be
// called only by such an f, or by what the node calls.
func (d *Dispatcher) Use(f func(*dispatch.Node) error) (err error) {
	if !d.step(func() { err = f(d.node) }) {
		return errDispatcherClosed
	}
	return err
}

// Failure returns why the dispatcher cannot store for now, or nil.
func (d *Dispatcher) Failure() error { return cmp.Or(d.failure, d.nameRefusal()) }

// Later has do called once the node's changes so far are safe. do must not block.
func (d *Dispatcher) Later(do func()) { d.later(do) }

// ClientLink returns the link of a client that is present. A local one has none.
func (d *Dispatcher) ClientLink(client string) (link *core.Link, present bool) {
	if v := d.clients[client]; v != nil {
		return inside.Request(v.request).Link(), true
	}
	return nil, false
}

// PeerLink returns the link to another dispatcher, or nil if that is out of reach.
func (d *Dispatcher) PeerLink(name string) *core.Link {
	if p := d.peers[name]; p != nil && p.channel != nil {
		return p.channel.link
	}
	return nil
}
