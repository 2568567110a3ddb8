package object

import (
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// This file finds the handler that a request is for.

func objectOf(r *core.Request) *Object { return (*Object)(r.Object()) }

// Dispatch hands a request to whatever claims it.
func (c *class) Dispatch(r *core.Request) error {
	env := r.Envelope()
	name := env.Content.At(0)
	switch {
	case env.IsReply():
		if r.IsStraySteering() {
			return nil
		}
		return c.dispatchUnclaimed(r, name)
	case env.Verb == envelope.Subscribe:
		if claimed, err := objectOf(r).subscribe(r); claimed {
			return err
		}
		return c.dispatchUnclaimed(r, name)
	case env.Verb == envelope.Standby || env.Verb == envelope.Generator:
		r.Unwrap()
		name = env.Content.At(0)
	case c.isPropertyAccess(env, name):
		return objectOf(r).serveProperty(r, name)
	case c.isDescribe(objectOf(r), env, name):
		return c.describe(r)
	}

	h, err := c.operation(env, name)
	if err != nil {
		return r.Job().RefuseBeforeHandler(err)
	}
	if h == nil {
		return c.dispatchUnclaimed(r, name)
	}
	if h.member.private && !r.IsFromSelf() {
		return r.Job().RefuseBeforeHandler(ErrDenied.errorf("only %s itself may use %s", r.Object().Name(), h.member.name))
	}
	if err := r.Permit(h.member.subprotocol.name, h.member.name); err != nil {
		return err
	}
	// Only now is it known whether a request is a read.
	if env.Verb == envelope.Request && h.member.verb.Reads() && r.DropIfAskerGone() {
		return nil
	}
	return h.serve(h.receiver(r.Object().State()), r)
}

// dispatchUnclaimed gives a request to the default handler, if there is one.
func (c *class) dispatchUnclaimed(r *core.Request, name kqml.Value) error {
	if err := r.PermitUnclaimed(); err != nil {
		return err
	}
	if c.fallback == nil {
		r.Unclaimed(c.explain(r, name))
		return nil
	}
	return c.fallback.serve(c.fallback.receiver(r.Object().State()), r)
}

// operation returns the handler that a message asks for, or nil.
func (c *class) operation(env *envelope.Envelope, name kqml.Value) (found *handler, err error) {
	named, ok := c.operations[name.String()]
	if !ok {
		named = c.operations[fold.Case(name.String())]
	}
	for _, h := range named {
		if !env.Verb.Reaches(h.member.verb) || !env.Within(h.member.subprotocol.name) {
			continue
		}
		if env.Ontology.IsZero() && h.givesWay() && (len(named) > 1 || c.fallback != nil) {
			continue
		}
		if found != nil {
			return nil, ambiguous(found.member, h.member)
		}
		found = h
	}
	if found == nil && c.performatives != nil {
		return c.performative(env, name)
	}
	return found, nil
}

// givesWay reports whether h is one that every durable kind is given. It needs an :ontology wherever
// the kind's own handlers could be meant.
func (h *handler) givesWay() bool { return h.member.subprotocol.name == core.DurableSubprotocol }

// performative is operation for a message that no named operation claims.
func (c *class) performative(env *envelope.Envelope, name kqml.Value) (found *handler, err error) {
	v := env.Verb
	if v == envelope.Request && env.Content.Len() == 2 {
		v = envelope.VerbOf(name.String())
	}
	for _, h := range c.performatives {
		if v == envelope.Request || !v.Reaches(h.member.verb) || !env.Within(h.member.subprotocol.name) {
			continue
		}
		if found != nil {
			return nil, ambiguous(found.member, h.member)
		}
		found = h
	}
	if found != nil && env.Verb == envelope.Request {
		env.Content = env.Content.At(1)
	}
	return found, nil
}

func ambiguous(a, b *member) error {
	return ErrUnknownOperation.errorf("%s is in both %s and %s: choose one with :ontology", a.name, a.subprotocol.name, b.subprotocol.name)
}

// explain says why nothing claimed r.
func (c *class) explain(r *core.Request, name kqml.Value) error {
	env := r.Envelope()
	object := r.Object().Name()
	refuse := ErrUnknownOperation.errorf
	switch {
	case env.IsReply():
		return refuse("%s was not waiting for this %s", object, env.Message.Verb())
	case !slices.ContainsFunc(c.subprotocols, func(s kqml.Symbol) bool { return env.Within(string(s)) }):
		return refuse("%s does not speak %s; it speaks %v", object, failure.Brief(env.Ontology), c.subprotocols)
	case name.Kind() != kqml.KindWord:
		return refuse("%s needs a :content of the form (operation :key value ...)", object)
	case env.Verb == envelope.Subscribe:
		return refuse("%s has no event %s; for a property, subscribe to (ask-one :content (get NAME))", object, failure.Brief(name))
	}
	if i := slices.IndexFunc(c.performatives, func(h *handler) bool { return name.Is(h.member.name) }); i >= 0 {
		return refuse("%s takes (%s :content X), or (request :content (%[2]s X))", object, c.performatives[i].member.name)
	}
	verbs := map[string]envelope.Verb{"get": envelope.AskOne, "set": envelope.Achieve}
	known := []string{"get", "set"}
	for _, h := range c.kind.handlers {
		if h.member != nil && !h.member.private && env.Within(h.member.subprotocol.name) {
			verbs[fold.Case(h.member.name)] = h.member.verb
			known = append(known, h.member.name)
		}
	}
	if v, ok := verbs[fold.Case(name.String())]; ok && !env.Verb.Reaches(v) {
		return refuse("%s takes %s as %s or request, not %s", object, name, v, clip.Text(env.Message.Verb(), 80))
	}
	return refuse("%s has no operation %s; it has %s", object, failure.Brief(name), strings.Join(known, ", "))
}

// RightNeeded returns what Dispatch would have to permit, for the log entry of a message that was
// refused before it got that far.
func (c *class) RightNeeded(r *core.Request) (subprotocol, operation string) {
	env := r.Envelope()
	subprotocol, operation, isDeclared := c.OperationOf(r.Object(), *env)
	switch {
	case isDeclared:
		return subprotocol, operation
	case c.kind.router != nil:
		return c.kind.name, env.Message.Verb()
	}
	return "", operation
}

// OperationOf returns the operation that Dispatch would find, or else what the message claims.
func (c *class) OperationOf(o *core.Object, env envelope.Envelope) (subprotocol, operation string, isDeclared bool) {
	name := env.Content.At(0)
	var h *handler
	switch {
	case env.IsReply():
	case env.Verb == envelope.Subscribe:
		_, claimed := env.ClaimedOperation()
		if envelope.VerbOf(name.String()).IsQuestion() && strings.EqualFold(claimed, "get") && env.Within(propertyAccess) {
			return propertyAccess, "get", true
		}
		for _, event := range c.events {
			if name.Is(event.name) && env.Within(event.subprotocol.name) {
				return event.subprotocol.name, event.name, true
			}
		}
	case env.Verb == envelope.Standby || env.Verb == envelope.Generator:
		env.Unwrap()
		h, _ = c.operation(&env, env.Content.At(0)) // One that is ambiguous is not found.
	case c.isPropertyAccess(&env, name):
		return propertyAccess, fold.Case(name.Text()), true
	case c.isDescribe((*Object)(o), &env, name):
		return propertyAccess, describe, true
	default:
		h, _ = c.operation(&env, name) // One that is ambiguous is not found.
	}
	if h != nil {
		return h.member.subprotocol.name, h.member.name, true
	}
	subprotocol, operation = env.ClaimedOperation()
	return subprotocol, operation, false
}
