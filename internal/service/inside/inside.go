// Package inside takes Bond's own packages from the types that users see to those of package core,
// which have the plumbing: links, taps, stores and directories. Both are the same pointer.
//
// The core's errors match package object's codes under [errors.Is], and a handler may return them. Give
// one to [fault.From] before it goes to a user.
package inside

import (
	"context"
	"io"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/stored"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// Executable returns the inside of e.
func Executable(e *object.Executable) *core.Executable { return (*core.Executable)(e) }

// Object returns the inside of o.
func Object(o *object.Object) *core.Object { return (*core.Object)(o) }

// Request returns the inside of r.
func Request(r *object.Request) *core.Request { return (*core.Request)(r) }

// Shadow returns the inside of s.
func Shadow(s *object.Shadow) *core.Shadow { return (*core.Shadow)(s) }

// Link returns the inside of l.
func Link(l *object.Link) *core.Link { return (*core.Link)(l) }

// The rest call the core's functions of the same names, and give the results in the types that users see.

// ShadowOn is [core.Link.Shadow].
func ShadowOn(l *core.Link, name string) *object.Shadow { return (*object.Shadow)(l.Shadow(name)) }

// Beside is [core.Shadow.Beside].
func Beside(s *object.Shadow, name string) *object.Shadow {
	return (*object.Shadow)(Shadow(s).Beside(name))
}

// Find is [core.Link.Find].
func Find(ctx context.Context, l *core.Link, name string) (string, error) {
	address, err := l.Find(ctx, name)
	return address, fault.From(err)
}

// Dial is [core.Connector.Dial].
func Dial(ctx context.Context, e *object.Executable, url string) (*core.Link, error) {
	l, err := e.Dial(ctx, url)
	return Link(l), err
}

// DialShared is [core.Connector.DialShared].
func DialShared(ctx context.Context, e *object.Executable, url, name string) (*core.Link, error) {
	l, err := Executable(e).Connector().DialShared(ctx, url, name)
	return l, fault.From(err)
}

// Attach is [core.Connector.Attach].
func Attach(e *object.Executable, address string, stream io.ReadWriteCloser) (*core.Link, error) {
	l, err := Executable(e).Connector().Attach(address, stream)
	return l, fault.From(err)
}

// Maintain is [core.Connector.Maintain].
func Maintain(e *object.Executable, url string, onLink func(*core.Link)) (*object.Connection, error) {
	c, err := Executable(e).Connector().Maintain(url, onLink)
	return (*object.Connection)(c), fault.From(err)
}

// MaintainShared is [core.Connector.MaintainShared].
func MaintainShared(e *object.Executable, url string, onLink func(*core.Link)) (*object.Connection, error) {
	c, err := Executable(e).Connector().MaintainShared(url, onLink)
	return (*object.Connection)(c), fault.From(err)
}

// AddPassive is [core.Executable.AddPassive].
func AddPassive(e *object.Executable, name string, kind *object.Kind, state any, keeperOf func(*object.Object) stored.Keeper) (*object.Object, error) {
	o, err := Executable(e).AddPassive(name, (*core.Kind)(kind), state, func(o *core.Object) stored.Keeper {
		return keeperOf((*object.Object)(o))
	})
	return (*object.Object)(o), fault.From(err)
}
