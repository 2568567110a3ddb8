// Package access is the one gate that every way into an executable passes when trust is on.
//
// A link is admitted once, by [Gate.Admit]. Each of its messages then has its sender checked, by
// [Gate.CheckSender], and can go three ways:
//
//   - to an object here, past [Gate.CheckReach] before the queue and [Gate.Permit] before the handler;
//   - down another link, past [Gate.PermitRelay];
//   - to a slot or a relayed question that waits for it on that very link, which needs no check.
//
// The gate makes the refusals and logs them. Who has which rights is for the [Guard] to say.
package access

import (
	"log/slog"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// A Principal is an identity, and what it may do here. Package object documents the methods.
type Principal interface {
	Name() string
	Proven() bool
	May(object, subprotocol, operation string) bool
	MayReach(object string) bool
	MayName(name string) bool
}

// A Gate is safe for concurrent use. An executable without trust has none.
type Gate struct {
	guard Guard
	log   *slog.Logger
}

// NewGate returns a gate that logs its denials to log.
func NewGate(guard Guard, log *slog.Logger) *Gate { return &Gate{guard, log} }

// Guard returns what the gate was made with.
func (g *Gate) Guard() Guard { return g.guard }

// OnBehalfOf is the parameter in which a relay names the identity it speaks for.
const OnBehalfOf = ":on-behalf-of"

// Caller returns whose rights a message has, or nil for nobody's. The message has passed
// [Gate.CheckSender], and came by a link with the given principal.
func (g *Gate) Caller(link Principal, env *envelope.Envelope) Principal {
	switch {
	case env.Falsified:
		return nil
	case env.Delegated:
		return g.guard.For(link, env.Message.Get(OnBehalfOf).Text())
	}
	return link
}

// CheckReach keeps a message out of queues, and from learning whether its receiver exists, unless
// its caller has some business there. The function needed says what right the message would need.
// It is called only for the log.
func (g *Gate) CheckReach(caller Principal, env *envelope.Envelope, object string, needed func() (subprotocol, operation string)) *failure.Error {
	if caller != nil && caller.MayReach(object) {
		return nil
	}
	refused := Denial{Object: object}
	refused.Subprotocol, refused.Operation = needed()
	Report(g.log, caller, refused)
	_, operation := env.ClaimedOperation()
	return denied(caller, object, "", operation) // The sender learns nothing of the object.
}

// Permit returns nil if the caller may use an operation. Whoever may use an object may also find it,
// so any right to need.Sought will do as well.
func (g *Gate) Permit(caller Principal, need Denial) *failure.Error {
	if caller != nil && caller.May(need.Object, need.Subprotocol, need.Operation) {
		return nil
	}
	if caller != nil && need.Sought != "" && caller.MayReach(need.Sought) {
		return nil
	}
	Report(g.log, caller, need)
	return denied(caller, need.Object, need.Subprotocol, need.Operation)
}

// A Relaying describes a message that is about to go down another link.
type Relaying struct {
	Receiver string // This is the name that the access list knows it by.

	// ToPeer says that a Bond executable is there, which would take the message for this
	// executable's own unless it names the caller.
	ToPeer bool

	// SteersOwnQuestion says that it is a discard, next or rest for a question that the same link
	// was allowed to ask.
	SteersOwnQuestion bool
}

// PermitRelay returns nil if the caller's message may be relayed, and then writes the caller's
// identity into it or takes any out.
func (g *Gate) PermitRelay(caller Principal, env *envelope.Envelope, r Relaying) *failure.Error {
	subprotocol, operation := env.ClaimedOperation()
	allowed := caller != nil && (r.SteersOwnQuestion || caller.May(r.Receiver, subprotocol, operation))
	if !allowed {
		crossedLastAnswer := caller != nil && env.Verb.Steers() && caller.MayReach(r.Receiver)
		if !crossedLastAnswer {
			Report(g.log, caller, Denial{Object: r.Receiver, Subprotocol: subprotocol, Operation: operation})
		}
		return denied(caller, r.Receiver, subprotocol, operation)
	}
	var identity kqml.Value
	if r.ToPeer {
		identity = kqml.Word(caller.Name())
	}
	env.Message = env.Message.With(OnBehalfOf, identity)
	return nil
}

// PermitName returns nil if p may give an agent or an object that name.
func (g *Gate) PermitName(p Principal, name string) *failure.Error {
	if p.MayName(name) {
		return nil
	}
	Report(g.log, p, Denial{Name: name})
	return failure.Denied.Errorf("%s may not take the name %s", p.Name(), clip.Text(name, 80))
}

// ErrFalseSender refuses a message that has nobody's rights.
var ErrFalseSender = failure.Denied.Errorf("the sender is false")

func denied(p Principal, object, subprotocol, operation string) *failure.Error {
	if p == nil {
		return ErrFalseSender
	}
	what := clip.Text(operation, 80)
	if subprotocol != "" {
		what += " (" + clip.Text(subprotocol, 80) + ")"
	}
	return failure.Denied.Errorf("%s may not use %s of %s", p.Name(), what, clip.Text(object, 80))
}
