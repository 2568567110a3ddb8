package object

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/names"
)

// A Kind says which subprotocols its objects speak and how. One Kind serves any
// number of objects and executables.
type Kind core.Kind

func (k *Kind) core() *core.Kind { return (*core.Kind)(k) }

func (k *Kind) declaration() *kind { return k.core().Declaration().(*kind) }

// A kind is what the options of a Kind have declared.
type kind struct {
	name         string
	subprotocols []*Subprotocol
	handlers     []handler // Its own come first, so that they override inherited ones.
	inherited    []handler
	ownGoroutine bool
	unlisted     bool
	router       *router // This may be nil.

	interceptors, inheritedInterceptors []Interceptor

	classes sync.Map // This maps the reflect.Type of a state to its *core.Class.
}

// A router is the method that was given to Routes.
type router struct {
	takes reflect.Type
	route func(state any, r *Request) (taken bool)
}

// An Option is one part of a [Kind].
type Option struct{ apply func(*kind) error }

// NewKind makes a kind. It refuses one that implements a subprotocol only in
// part, and names what is missing. Every kind speaks property access.
func NewKind(name string, options ...Option) (*Kind, error) {
	k := &kind{name: name}
	errs := []error{names.Check("a kind", name)}
	for _, option := range options {
		if option.apply != nil {
			errs = append(errs, option.apply(k))
		}
	}
	k.interceptors = append(k.interceptors, k.inheritedInterceptors...)
	for _, h := range k.inherited {
		if !k.handles(h.member) {
			k.handlers = append(k.handlers, h)
		}
	}
	if err := errors.Join(append(errs, k.checkComplete())...); err != nil {
		return nil, fmt.Errorf("kind %s: %w", name, err)
	}
	return (*Kind)(core.NewKind(k)), nil
}

// Name returns the kind's name.
func (k *Kind) Name() string { return k.declaration().name }

// Extends makes a kind inherit the subprotocols, handlers and interceptors of base. Its own
// handlers override them. The state of its objects is base's struct, or one
// that embeds it.
func Extends(base *Kind) Option {
	return Option{func(k *kind) error {
		if base == nil {
			return errors.New("it extends a nil kind")
		}
		from := base.declaration()
		k.inherited = append(k.inherited, from.handlers...)
		k.inheritedInterceptors = append(k.inheritedInterceptors, from.interceptors...)
		k.ownGoroutine = k.ownGoroutine || from.ownGoroutine
		k.unlisted = k.unlisted || from.unlisted
		k.router = cmp.Or(k.router, from.router)
		var errs []error
		for _, s := range from.subprotocols {
			errs = append(errs, k.speak(s))
		}
		return errors.Join(errs...)
	}}
}

// Speaks says that a kind implements s. Handling an operation says so too, so
// this is needed only for a subprotocol made of events alone.
func Speaks(s *Subprotocol) Option { return Option{func(k *kind) error { return k.speak(s) }} }

// OwnGoroutine runs a kind's handlers off the messaging goroutine from the
// start. It suits handlers that usually block, and saves other objects the few
// milliseconds that it takes to notice.
func OwnGoroutine() Option {
	return Option{func(k *kind) error {
		k.ownGoroutine = true
		return nil
	}}
}

// Unlisted keeps a kind's objects out of directories, and of a broker's choice.
// From elsewhere, they are reached as name@executable.
func Unlisted() Option {
	return Option{func(k *kind) error {
		k.unlisted = true
		return nil
	}}
}

// Routes gives a kind a method that sees each message before any handler, and
// reports whether it has dealt with it, typically through [Request.Forward].
//
// Unlike a handler, it runs on the reader of the link that the message came by.
// So while it waits only that link does, and several calls run at once: the
// state needs a lock. No [Interceptor] runs around it.
func Routes[S any](method func(S, *Request) (taken bool)) Option {
	return Option{func(k *kind) error {
		route := func(state any, r *Request) bool { return method(state.(S), r) }
		k.router = &router{takes: reflect.TypeFor[S](), route: route}
		return nil
	}}
}

func (k *kind) speak(s *Subprotocol) error {
	if slices.Contains(k.subprotocols, s) {
		return nil
	}
	if strings.EqualFold(s.name, propertyAccess) ||
		slices.ContainsFunc(k.subprotocols, func(other *Subprotocol) bool { return strings.EqualFold(other.name, s.name) }) {
		return fmt.Errorf("two subprotocols are named %s", s.name)
	}
	k.subprotocols = append(k.subprotocols, s)
	return s.check()
}

func (k *kind) handles(m *member) bool {
	return slices.ContainsFunc(k.handlers, func(h handler) bool { return h.member == m })
}

func (k *kind) handle(h handler) error {
	switch {
	case k.handles(h.member) && h.member == nil:
		return errors.New("it has two default handlers")
	case k.handles(h.member):
		return fmt.Errorf("it handles %v twice", h.member)
	}
	k.handlers = append(k.handlers, h)
	if h.member == nil {
		return nil
	}
	return k.speak(h.member.subprotocol)
}

func (k *kind) checkComplete() error {
	var errs []error
	for _, s := range k.subprotocols {
		var missing []string
		for _, m := range s.members {
			errs = append(errs, m.err)
			if m.err == nil && m.verb != envelope.Subscribe && !k.handles(m) {
				missing = append(missing, m.name)
			}
		}
		if missing != nil {
			errs = append(errs, fmt.Errorf("it implements %s only in part: no handler for %s", s.name, strings.Join(missing, ", ")))
		}
	}
	return errors.Join(errs...)
}
