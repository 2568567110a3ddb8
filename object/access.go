package object

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// This file holds a guarded executable's messages to what their principals may
// do. A message from a link can go four ways, and each has its check: to a
// handler (Request.permit), down another link (Link.permitRelay), on through an
// object (behalf.go), or to a slot or an errand that waits
// for it on that very link, which needs none.

// onBehalfOf is the parameter in which a relay names the identity it speaks for.
const onBehalfOf = ":on-behalf-of"

// decisive are the parameters that a check reads. Another agent might read the
// second of two.
var decisive = [...]string{kqml.Sender, kqml.Receiver, kqml.Content, kqml.Ontology, kqml.InReplyTo, onBehalfOf}

func (r *Request) guarded() bool { return r.behalf != nil || r.link != nil && r.link.exe.guard != nil }

// principal returns whose rights a guarded request has, or nil for nobody's.
func (r *Request) principal() Principal {
	origin := r.origin()
	return origin.link.caller(&origin.envelope)
}

func checkUnambiguous(m kqml.Message) *Error {
	var seen [len(decisive)]bool
	for key := range m.Params() {
		i := slices.IndexFunc(decisive[:], func(d string) bool { return len(d) == len(key) && strings.EqualFold(d, key) })
		if i >= 0 && seen[i] {
			return ErrDenied.errorf("the message has %s twice", key)
		} else if i >= 0 {
			seen[i] = true
		}
	}
	return nil
}

// vouch checks what a message claims about its origin, and notes the outcome.
func (l *Link) vouch(env *envelope) *Error {
	p, claimed := l.Principal(), env.message.Get(onBehalfOf)
	err := checkUnambiguous(env.message)
	if env.delegated = !claimed.IsZero(); err == nil && (env.delegated || !l.isOwnSender(env)) && p.For(p.Name()) == nil {
		err = errNoRelay(p, cmp.Or(claimed, env.sender))
	}
	env.falsified = err != nil
	return err
}

func errNoRelay(p Principal, claimed kqml.Value) *Error {
	return ErrDenied.errorf("%s may not speak for %s: it is not listed as a relay", p.Name(), brief(claimed))
}

func (l *Link) isOwnSender(env *envelope) bool {
	p, peer, sender := l.Principal(), l.Peer(), env.sender.Text()
	name, host := splitName(sender)
	switch {
	case env.sender.IsZero(), strings.EqualFold(sender, p.Name()):
		return true
	case peer != "" && strings.EqualFold(cmp.Or(host, name), peer):
		return true
	case strings.Contains(sender, "@"):
		return l.carried && peer != "" && !l.exe.isHere(host) // its members relay for each other
	case peer != "" && env.isReply(): // which its object signs with a bare name
		return true
	}
	n := &l.exe.names
	n.mu.RLock()
	agent, object := n.agents.Get(fold(sender)), n.objects.Get(fold(sender))
	n.mu.RUnlock()
	return agent == l || agent == nil && object == nil && peer == "" && p.MayName(sender)
}

// caller returns the principal whose rights a message has, or nil for none.
func (l *Link) caller(env *envelope) Principal {
	switch {
	case env.falsified:
		return nil
	case env.delegated:
		return l.Principal().For(env.message.Get(onBehalfOf).Text())
	}
	return l.Principal()
}

func denial(p Principal, object, subprotocol, operation string) *Error {
	if p == nil {
		return ErrDenied.errorf("the sender is false")
	}
	what := clip(operation, 80)
	if subprotocol != "" {
		what += " (" + clip(subprotocol, 80) + ")"
	}
	return ErrDenied.errorf("%s may not use %s of %s", p.Name(), what, clip(object, 80))
}

// screen keeps a message out of queues, and from learning whether its receiver
// exists, unless its principal has some business there. o may be nil.
func (l *Link) screen(env *envelope, receiver kqml.Value, o *Object, relayed bool) *Error {
	p, name := l.caller(env), l.exe.localName(receiver.String())
	if o != nil && !relayed {
		name = o.name
	}
	if peer := l.Peer(); peer != "" && env.isReply() && !env.sender.IsZero() && !strings.Contains(env.sender.Text(), "@") && !env.verb.steers() {
		env.sender = kqml.Word(env.sender.Text() + "@" + peer)
		env.message, env.unsigned = env.message.With(kqml.Sender, env.sender), false
	}
	if p != nil && (p.MayReach(name) || o == l.exe.resident || o == l.exe.procedures && env.isReply()) {
		return nil
	}
	_, operation := claimedOperation(env)
	return denial(p, name, "", operation)
}

// localName drops the executable from a name, if it is this one.
func (e *Executable) localName(full string) string {
	if name, host := splitName(full); e.isHere(host) {
		return name
	}
	return full
}

// permit returns nil if r may use an operation of its object.
func (r *Request) permit(subprotocol, operation string) error {
	if !r.guarded() {
		return nil
	}
	o, p := r.job.object, r.principal()
	switch {
	case p == nil:
	case p.May(o.name, subprotocol, operation):
		return nil
	case o == o.exe.resident && subprotocol == localDirectory.name && p.MayReach(o.exe.localName(r.content.Get(":name").Text())):
		return nil // whoever may use an object may find it
	}
	reason := denial(p, o.name, subprotocol, operation)
	o.exe.deadLetter(o.name, r.message, reason)
	return reason
}

// mayRoute reports whether the object's router may see r. To a router, the
// subprotocol is the name of its kind and the operation is the verb.
func (r *Request) mayRoute() bool {
	o := r.job.object
	if !r.guarded() || o.class.kind == o.exe.detourKind { // which checks as it relays
		return true
	}
	p := r.principal()
	return p != nil && p.May(o.name, o.class.kind.name, r.Verb())
}

// permitUnclaimed is permit for a request that no subprotocol claims. Its
// :ontology counts for nothing, as a default handler need not heed that.
func (r *Request) permitUnclaimed(c *class) error {
	if !r.guarded() || r.isReply() && c.fallback == nil {
		return nil
	}
	_, operation := claimedOperation(&r.envelope)
	switch {
	case c.router != nil && !r.mayRoute():
		return r.permit(c.kind.name, r.Verb())
	case r.job.object == r.job.object.exe.resident:
		return r.permit(monitoring.name, operation)
	}
	return r.permit("", operation)
}

// claimedOperation says what a message looks like it asks for, which is all
// that can be known of one for an agent or another executable.
func claimedOperation(env *envelope) (subprotocol, operation string) {
	head := env.content.At(0)
	if v := verbOf(head.String()); (env.verb == verbSubscribe || env.verb.isStream()) && v.isQuestion() {
		head = env.content.Get(kqml.Content).At(0)
	}
	switch {
	case head.Kind() != kqml.KindWord:
		return env.ontology.Text(), env.message.Verb()
	case env.ontology.IsZero() && (head.Is("get") || head.Is("set")):
		return propertyAccess, head.Text()
	}
	return env.ontology.Text(), head.Text()
}

// permitRelay returns nil if a message from l may go down another link, where
// its receiver is known by name. It writes the identity into one for a peer,
// which would otherwise take it for this executable's own.
func (l *Link) permitRelay(env *envelope, name string, to *Link, sender string) *Error {
	p := l.caller(env)
	subprotocol, operation := claimedOperation(env)
	if p == nil || !p.May(name, subprotocol, operation) && !l.steersOwnErrand(env, to, sender) {
		return denial(p, name, subprotocol, operation)
	}
	var identity kqml.Value
	if to.Peer() != "" && !to.carried {
		identity = kqml.Word(p.Name())
	}
	env.message = env.message.With(onBehalfOf, identity)
	return nil
}

func (l *Link) steersOwnErrand(env *envelope, to *Link, sender string) bool {
	if !env.verb.steers() {
		return false
	}
	r := l.exe.errands.oldest(errandKey{to, fold(sender), fold(env.inReplyTo.String())})
	return r != nil && r.from == l
}
