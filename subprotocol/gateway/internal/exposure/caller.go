package exposure

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// A Caller is whoever has come through a gateway. The zero value has the executable's own rights.
type Caller struct {
	principal object.Principal
	token     string
}

// A tokenGuard is one that knows bearer tokens, as package security's does.
type tokenGuard interface {
	Bearer(ctx context.Context, token string) (object.Principal, error)
	Principal(name string, proven bool) object.Principal
}

// CheckGuard returns nil if the executable can tell who the callers of an HTTP gateway are, or does not care.
func (c *Catalog) CheckGuard() error {
	if _, knowsTokens := c.exe.Guard().(tokenGuard); c.exe.Guard() != nil && !knowsTokens {
		return errors.New("the executable's guard knows no bearer tokens, so a gateway could not apply it")
	}
	return nil
}

// CallerOf reads a request's Authorization. With trust on, a caller with no token is anonymous.
func (c *Catalog) CallerOf(ctx context.Context, header http.Header) (Caller, error) {
	if c.exe.Guard() == nil {
		return Caller{}, nil
	}
	guard, knowsTokens := c.exe.Guard().(tokenGuard)
	if !knowsTokens {
		return Caller{}, c.CheckGuard()
	}
	authorization := header.Get("Authorization")
	if authorization == "" {
		return Caller{principal: guard.Principal(keys.Anonymous, false)}, nil
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return Caller{}, fault.Errorf(object.ErrDenied, "write Authorization: Bearer TOKEN")
	}
	principal, err := guard.Bearer(ctx, strings.TrimSpace(token))
	return Caller{principal, token}, err
}

// HasToken reports whether the caller has shown a good one.
func (c Caller) HasToken() bool { return c.token != "" }

// IsLimited reports whether an access list applies to the caller.
func (c Caller) IsLimited() bool { return c.principal != nil }

// checkReach keeps a caller with no rights at an object from having that described or woken.
func (c Caller) checkReach(at Address) error {
	if c.principal == nil || c.principal.MayReach(at.name()) {
		return nil
	}
	return fault.Errorf(object.ErrDenied, "%s may not use %s", c.principal.Name(), at.name())
}

// May reports whether the access list here lets the caller use an operation, or for a family, use it on any
// of its objects. Listings go by this. A call is checked again as any message is.
func (c Caller) May(o Listed, op *Operation) bool {
	return c.may(o, op.subprotocol, string(op.described.Name))
}

// MayGet is May for reading properties.
func (c Caller) MayGet(o Listed) bool {
	return o.Properties != nil && c.may(o, envelope.PropertyAccess, "get")
}

// MaySet is May for setting them.
func (c Caller) MaySet(o Listed) bool { return o.MaySet && c.may(o, envelope.PropertyAccess, setting) }

// A familyPrincipal can tell of its rights at a whole family, as package security's can.
type familyPrincipal interface {
	MayInFamily(family, subprotocol, operation string) bool
}

func (c Caller) may(o Listed, subprotocol, operation string) bool {
	if p, knowsFamilies := c.principal.(familyPrincipal); knowsFamilies && o.IsFamily {
		return p.MayInFamily(o.Address.Family, subprotocol, operation)
	}
	return c.principal == nil || c.principal.May(o.Address.name(), subprotocol, operation)
}

// onBehalf returns a context whose messages have only the caller's rights.
func (c Caller) onBehalf(ctx context.Context, exe *object.Executable) context.Context {
	if c.principal == nil {
		return ctx
	}
	return inside.Executable(exe).OnBehalf(ctx, c.principal)
}
