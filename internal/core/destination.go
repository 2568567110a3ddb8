package core

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/kqml"
)

// This file works out what the :receiver of a message from a link means.

// A destination is what a :receiver means here.
type destination struct {
	receiver kqml.Value
	version  uint64
	yields   uint32
	bare     bool // It has no @executable.
	object   *Object
	link     *Link
	as       string // This is the :receiver to write on the link.
}

// isCurrent reports whether the receiver would still be found to mean the same.
func (d *destination) isCurrent(e *Executable) bool {
	if o := d.object; o != nil {
		return o != e.procedures && !o.removed.Load() && d.yields == e.names.Yields()
	}
	return d.link != nil && d.version == e.names.Version()
}

// destination remembers the last one, as most links talk to one name for a while.
func (r *linkReceiver) destination(env *envelope.Envelope, receiver kqml.Value) (*destination, *failure.Error) {
	d := &r.last
	if receiver == d.receiver && d.isCurrent(r.exe) {
		return d, nil
	}
	r.locate(receiver)
	if c := r.exe.names.Claimant(); c != nil && (d.object != nil || d.link != nil) {
		return r.awaitClaim(c, env)
	}
	return d, nil
}

// locate makes r.last the destination of receiver.
func (r *linkReceiver) locate(receiver kqml.Value) {
	e := r.exe
	d := &r.last
	*d = destination{receiver: receiver.Clone(), version: e.names.Version(), yields: e.names.Yields()}
	if receiver.IsZero() {
		return
	}
	name := d.receiver.String()
	d.bare = !strings.Contains(name, "@")
	d.object = e.lookup(name)
	if d.object == nil {
		d.link, d.as = e.routes.NextLink(name)
	}
}

// claimTimeout is short, as a link reads nothing meanwhile.
const claimTimeout = 2 * time.Second

// awaitClaim keeps r.last from being served while its name may be another executable's. If it
// fails, it has flushed.
func (r *linkReceiver) awaitClaim(c names.Claimant, env *envelope.Envelope) (*destination, *failure.Error) {
	e := r.exe
	d := &r.last
	receiver := d.receiver
	if c.Pending(receiver.String()) {
		if env.IsReply() {
			once := *d
			*d = destination{} // This makes the next message ask again.
			return &once, nil
		}
		r.flush()
		ctx, cancel := context.WithTimeout(e.ctx, claimTimeout)
		defer cancel()
		if err := c.Claim(ctx); err != nil {
			*d = destination{}
			if e.names.Lapsed() {
				return nil, e.names.LapsedError(receiver.String())
			}
			return nil, failure.Unreachable.Errorf("%s does not serve %s until the cluster has granted that name: %v", e.name, failure.Brief(receiver), err)
		}
	}
	if d.yields != e.names.Yields() {
		r.locate(receiver)
	}
	return d, nil
}

// defaultReceiver returns the object that takes a message which names none here, or nil.
func (r *linkReceiver) defaultReceiver(env *envelope.Envelope, receiver kqml.Value) *Object {
	e := r.exe
	switch fallback := r.fallback.Load(); {
	case fallback != nil:
		return fallback
	case receiver.IsZero() && (r.wasDialled() || r.Peer() != "" && env.IsReply()):
		return e.procedures
	case receiver.IsZero():
		return e.frontObject()
	case e.finder.directory() == nil || receiver.Kind() != kqml.KindWord:
		return nil
	case r.lookupRelay == nil:
		r.lookupRelay = newLookupRelay(e)
	}
	return r.lookupRelay
}

// SetDefaultReceiver has o, whose kind routes, take the messages that agents send with no :receiver,
// until it is removed. The executable then also refuses messages in o's name, and keeps the order of
// agents that open a connection for each message.
func (e *Executable) SetDefaultReceiver(o *Object) { e.defaultReceiver.Store(o) }

// frontObject returns the object that agents take for the executable itself.
func (e *Executable) frontObject() *Object { return cmp.Or(e.defaultReceiver.Load(), e.procedures) }

// refuse answers a message from l that reaches no object.
func (l *Link) refuse(env *envelope.Envelope, receiver kqml.Value, reason *failure.Error) {
	l.exe.monitor.DeadLetter(receiver.String(), env.Message, reason)
	newRequest(l.exe.frontObject(), l, env).failBeforeHandler(reason)
}
