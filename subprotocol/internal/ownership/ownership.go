// Package ownership keeps what one identity has begun at a shared object, such as a
// contract or a run, from the others who may use that object.
package ownership

import (
	"context"
	"strings"

	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// others follows an object's name in a rule that grants what other identities own there. It
// is a name of its own, so that a rule for the whole object does not grant it.
const others = ".others"

// An Owner is an identity. It is empty for what was begun locally, or without trust.
type Owner string

// Of returns the owner of what p begins. p may be nil.
func Of(p object.Principal) Owner {
	if p == nil {
		return ""
	}
	return Owner(strings.Clone(p.Name())) // The name may be part of a large message.
}

// Allows reports whether p may use an operation on what o owns at the named object. A nil
// principal is the executable itself, which may do anything.
func (o Owner) Allows(p object.Principal, name, subprotocol, operation string) bool {
	return p == nil || strings.EqualFold(p.Name(), string(o)) || p.May(name+others, subprotocol, operation)
}

// Deny logs that [Owner.Allows] has refused a handler's caller, and returns the error for it.
func Deny(ctx context.Context, name, subprotocol, operation, what string) error {
	p := object.PrincipalOf(ctx)
	denial := access.Denial{Object: name + others, Subprotocol: subprotocol, Operation: operation}
	access.Report(object.Self(ctx).Executable().Logger(), p, denial)
	return fault.Errorf(object.ErrDenied, "%s does not own %s, and no rule lets it use %s of %s", p.Name(), what, operation, name+others)
}
