package object

import (
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// This file decides where a message that came by a link goes: down another
// link, to a slot, to an object, or back to its sender as an error.

// facilitatorName is the object that, if it [Routes], takes the messages that
// agents send with no :receiver.
const facilitatorName = "facilitator"

// spokesman returns the object in whose name the executable refuses messages.
func (e *Executable) spokesman() *Object {
	if f := e.facilitator.Load(); f != nil {
		return f
	}
	return e.procedures
}

// A destination is what a :receiver means here.
type destination struct {
	receiver kqml.Value
	version  uint64
	yields   uint32
	bare     bool // it has no @executable
	object   *Object
	link     *Link
	as       string // the :receiver to write on the link
}

// destination remembers the last one, as most links talk to one name for a while.
func (r *linkReader) destination(env *envelope, receiver kqml.Value) (*destination, *Error) {
	e, d := r.exe, &r.last
	if receiver == d.receiver {
		if d.object != nil && d.object != e.procedures && !d.object.removed.Load() && d.yields == e.names.yields.Load() ||
			d.link != nil && d.version == e.names.version.Load() {
			return d, nil
		}
	}
	r.locate(receiver)
	if c := e.names.claimant.Load(); c != nil && (d.object != nil || d.link != nil) {
		return r.awaitClaim(*c, env)
	}
	return d, nil
}

// locate makes r.last the destination of receiver.
func (r *linkReader) locate(receiver kqml.Value) {
	e, d := r.exe, &r.last
	if *d = (destination{receiver: receiver.Clone(), version: e.names.version.Load(), yields: e.names.yields.Load()}); !receiver.IsZero() {
		d.bare = !strings.Contains(d.receiver.String(), "@")
		if d.object = e.lookup(d.receiver.String()); d.object == nil {
			d.link, d.as = e.onward(d.receiver.String())
		}
	}
}

func (r *linkReader) deliver(env *envelope, receiver kqml.Value) {
	e, was := r.exe, address{env.sender.String(), receiver.String()}
	if name := r.signature.Load(); name != nil && env.sender.IsZero() && r.Peer() == "" {
		env.sender = *name
	}
	if e.guard != nil {
		// A peer's reply may yet be one that is waited for, and then any sender will do.
		if reason := r.vouch(env); reason != nil && (r.Peer() == "" || !env.isReply()) {
			r.flush()
			e.refuse(r.Link, env, receiver, reason)
			return
		}
	}
	d, reason := r.destination(env, receiver)
	if reason != nil {
		e.refuse(r.Link, env, receiver, reason)
		return
	}
	if d.object == nil && !receiver.IsZero() && r.passOn(env, was, d) {
		return
	}
	env.unsigned = was.sender == "" && !env.sender.IsZero()
	if !env.inReplyTo.IsZero() {
		if r.flush(); e.takeReply(r.Link, env) {
			return
		}
	}
	o := d.object
	if o == nil {
		o = r.standIn(env, receiver)
	}
	if e.guard != nil {
		if reason := r.screen(env, receiver, o, o == r.detour); reason != nil {
			r.flush()
			e.refuse(r.Link, env, receiver, reason)
			return
		}
	}
	switch {
	case o == nil:
		e.refuse(r.Link, env, receiver, e.unknownReceiver(receiver.String()))
	case e.closing.Load() && !env.isReply():
		e.refuse(r.Link, env, receiver, e.closedError())
	default:
		request := r.newRequest(o, env)
		request.job.reachedBy(d.bare && o == d.object)
		if o.class.router != nil && o != r.detour {
			if r.flush(); request.routeInline() {
				return
			}
		}
		r.queue(request)
	}
}

// passOn relays a message if that needs no search.
func (r *linkReader) passOn(env *envelope, was address, d *destination) bool {
	r.flush()
	if r.errands.Load() > 0 && !env.verb.isDemand() && !env.verb.steers() && r.exe.errands.bringBack(r.Link, env, was) {
		return true
	}
	if d.link == nil || r.fallback.Load() != nil {
		return false
	}
	// A search may have just made this link, and earlier messages must go first.
	if r.detour != nil && d.link.Peer() != "" && strings.Contains(d.as, "@") && !env.isReply() && r.detour.Backlog() > 0 {
		return false
	}
	r.relay(r.exe.ctx, env, was, d.link, d.as)
	return true
}

// standIn returns the object that takes a message which names none here, or nil.
func (r *linkReader) standIn(env *envelope, receiver kqml.Value) *Object {
	e := r.exe
	switch fallback := r.fallback.Load(); {
	case fallback != nil:
		return fallback
	case receiver.IsZero() && (r.dialled || r.Peer() != "" && env.isReply()):
		return e.procedures
	case receiver.IsZero():
		return e.spokesman()
	case e.directory() == nil || receiver.Kind() != kqml.KindWord:
		return nil
	case r.detour == nil:
		r.detour, _ = e.newObject(e.spokesman().name, e.detourKind, &detour{}) // the kind is sound
	}
	return r.detour
}

// adopter returns the link that a message from a nameless agent counts as
// having come by, or nil.
func (l *Link) adopter(sender kqml.Value) *Link {
	n := &l.exe.names
	n.mu.RLock()
	defer n.mu.RUnlock()
	if owner := n.agents.Get(fold(sender.Text())); owner != nil {
		if host := owner.adopts.Load(); host != nil && *host == l.Host() && l.sameIdentity(owner) {
			return owner
		}
	}
	return nil
}

// routeInline offers the request to its object's router on the caller's
// goroutine, and reports whether that took it.
func (r *Request) routeInline() (taken bool) {
	o := r.job.object
	if r.verb.steers() && o.exe.conversations.steer(r) {
		return true
	}
	defer func() {
		if cause := recover(); cause != nil {
			r.fail(o.exe.reportPanic(o, cause))
			taken = true
		}
	}()
	r.job.flags.Or(jobRouted)
	return r.mayRoute() && o.class.router(r)
}
