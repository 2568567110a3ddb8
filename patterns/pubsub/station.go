package pubsub

import (
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/object"
)

// This file is what package agvent needs of a dispatcher.

var _ dispatch.Station = (*dispatcher)(nil)

func (d *dispatcher) Use(f func(*dispatch.Node) error) (err error) {
	if !d.step(func() { err = f(d.node) }) {
		return errDispatcherClosed
	}
	return err
}

func (d *dispatcher) Failure() error { return d.failure }

func (d *dispatcher) Later(do func()) { d.later(do) }

func (d *dispatcher) ClientLink(client string) (*object.Link, bool) {
	if v := d.visits[client]; v != nil {
		return v.request.Link(), true
	}
	return nil, false
}

func (d *dispatcher) PeerLink(name string) *object.Link {
	if p := d.peers[name]; p != nil && p.channel != nil {
		return p.channel.link
	}
	return nil
}
