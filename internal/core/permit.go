package core

import (
	"context"
	"strings"

	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// This file takes links and requests to the gate of package access, when trust is on.

// Principal returns who is at the other end, or nil if trust is off.
func (l *Link) Principal() access.Principal {
	if p := l.principal.Load(); p != nil {
		return *p
	}
	return nil
}

// gateSource is a link as the gate sees it.
type gateSource struct{ *Link }

func (s gateSource) MayRelayFrom(executable string) bool {
	return s.end.Carried && s.Peer() != "" && !s.exe.names.IsHere(executable)
}

// HolderOf wakes no stored object.
func (s gateSource) HolderOf(name string) access.Holder {
	switch found := s.exe.names.Lookup(name); {
	case found.Agent == s.Link:
		return access.ThisLink
	case found.Agent == nil && found.Object == nil:
		return access.Nobody
	}
	return access.SomeoneElse
}

// checkSender lets a peer's reply go on with nobody's rights. It may yet be one that is waited for,
// and then any sender will do.
func (l *Link) checkSender(env *envelope.Envelope) *failure.Error {
	reason := l.exe.gate.CheckSender(gateSource{l}, env)
	if l.Peer() != "" && env.IsReply() {
		return nil
	}
	return reason
}

// checkReach is for a message that is about to be queued for o, or refused if o is nil.
func (r *linkReceiver) checkReach(env *envelope.Envelope, receiver kqml.Value, o *Object) *failure.Error {
	e := r.exe
	caller := e.gate.Caller(r.Principal(), env)
	r.qualifySender(env)
	// Anyone may try to find an object, or answer the executable.
	if caller != nil && (o == e.resident || o == e.procedures && env.IsReply()) {
		return nil
	}
	if o == nil || o == r.lookupRelay {
		return e.gate.CheckReach(caller, env, e.names.Shorten(receiver.String()), env.ClaimedOperation)
	}
	rightNeeded := func() (subprotocol, operation string) { return o.class.Behavior.RightNeeded(newRequest(o, nil, env)) }
	return e.gate.CheckReach(caller, env, o.name, rightNeeded)
}

// qualifySender adds the peer's name to the bare one with which its object signs a reply, so that
// the reply cannot pass for one from an object here.
func (l *Link) qualifySender(env *envelope.Envelope) {
	peer := l.Peer()
	isBare := !env.Sender.IsZero() && !strings.Contains(env.Sender.Text(), "@")
	if peer == "" || !isBare || !env.IsReply() || env.Verb.Steers() {
		return
	}
	env.Sender = kqml.Word(env.Sender.Text() + "@" + peer)
	env.Message = env.Message.With(kqml.Sender, env.Sender)
	env.Unsigned = false
}

// permitRelay returns nil if a message from l may go down another link, where its receiver is known by
// name and its sender is as given.
func (l *Link) permitRelay(env *envelope.Envelope, name string, to *Link, sender string) *failure.Error {
	e := l.exe
	relaying := access.Relaying{Receiver: name, ToPeer: to.Peer() != "" && !to.end.Carried}
	if env.Verb.Steers() {
		q := e.routes.Oldest(&to.end, sender, env.InReplyTo)
		relaying.SteersOwnQuestion = q != nil && q.From == &l.end
	}
	return e.gate.PermitRelay(e.gate.Caller(l.Principal(), env), env, relaying)
}

// MayName returns nil if the other end may take a name.
func (l *Link) MayName(name string) error {
	if l.exe.gate == nil {
		return nil
	}
	if reason := l.exe.gate.PermitName(l.Principal(), name); reason != nil {
		return reason
	}
	return nil
}

// mayHold is [Link.MayName] where the other end has asked for nothing, so "no" is not a denial.
func (l *Link) mayHold(name string) bool {
	p := l.Principal()
	return p == nil || p.MayName(name)
}

// checkPeerName returns nil if the executable at the other end may have the name. The names that
// executables make up are nobody's in particular, and a cluster sees to its own.
func (l *Link) checkPeerName(name string) *failure.Error {
	if l.exe.gate == nil {
		return nil
	}
	isNobodys := l.end.Carried || strings.HasPrefix(name, madeUpPrefix) || observe.IsMonitor(name)
	var holder access.Principal
	if other := l.exe.Peer(name); other != nil {
		holder = other.Principal()
	}
	return access.CheckPeerName(l.Principal(), name, isNobodys, holder)
}

// IsGuarded reports whether the request is subject to the gate. One from a local sender is not,
// unless that sent it on another's behalf.
func (r *Request) IsGuarded() bool { return r.behalf != nil || r.link != nil && r.link.exe.gate != nil }

// Principal returns whose rights the request has. It is nil if it is not guarded, and also if it has
// nobody's.
func (r *Request) Principal() access.Principal {
	if !r.IsGuarded() {
		return nil
	}
	origin := r.origin()
	return origin.link.exe.gate.Caller(origin.link.Principal(), &origin.env)
}

// PrincipalOf returns on whose behalf a handler is running, or a request is kept.
func PrincipalOf(ctx context.Context) access.Principal {
	if j := JobOf(ctx); j != nil {
		if r, ok := j.Work.(*Request); ok {
			return r.Principal()
		}
	}
	if r, kept := ctx.Value(keptRequestKey{}).(*Request); kept {
		return r.Principal()
	}
	return nil
}

// Permit returns nil if the request may use an operation of its object.
func (r *Request) Permit(subprotocol, operation string) error {
	if !r.IsGuarded() {
		return nil
	}
	o := r.job.object
	e := o.exe
	caller := r.Principal()
	need := access.Denial{Object: o.name, Subprotocol: subprotocol, Operation: operation}
	if caller != nil && o == e.resident && subprotocol == observe.LocalDirectory {
		need.Sought = e.names.Shorten(r.env.Content.Get(":name").Text())
	}
	reason := e.gate.Permit(caller, need)
	if reason == nil {
		return nil
	}
	e.monitor.DeadLetter(o.name, r.env.Message, reason)
	return r.job.RefuseBeforeHandler(reason)
}

// PermitUnclaimed is Permit for a request that no subprotocol claims. Its :ontology counts for nothing,
// as a default handler need not heed that.
func (r *Request) PermitUnclaimed() error {
	o := r.job.object
	if !r.IsGuarded() || r.env.IsReply() && !o.class.HasDefault {
		return nil
	}
	_, operation := r.env.ClaimedOperation()
	switch {
	case o.class.Router != nil && !r.mayRoute():
		return r.Permit(o.class.Kind, r.env.Message.Verb())
	case o.IsResident():
		return r.Permit(observe.Monitoring, operation)
	}
	return r.Permit("", operation)
}

// IsStraySteering reports whether the request is a discard, next or rest that no open conversation has
// taken, and that a default handler may not be given. It has crossed with the last answer, which is no
// fault of its sender's, so it is not logged as a denial.
func (r *Request) IsStraySteering() bool {
	o := r.job.object
	if !r.env.Verb.Steers() || !r.env.IsReply() || !o.class.HasDefault {
		return false
	}
	p := r.Principal()
	_, operation := r.env.ClaimedOperation()
	return p != nil && !p.May(o.name, "", operation)
}

// mayRoute reports whether the object's router may see r. To a router, the subprotocol is the name of
// its kind and the operation is the verb.
func (r *Request) mayRoute() bool {
	o := r.job.object
	if !r.IsGuarded() || o.class == lookupRelayClass { // That checks as it relays.
		return true
	}
	p := r.Principal()
	return p != nil && p.May(o.name, o.class.Kind, r.env.Message.Verb())
}
