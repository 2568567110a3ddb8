package object

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A Kind says which subprotocols its objects speak and how. One Kind serves any
// number of objects and executables.
type Kind struct {
	name         string
	subprotocols []*Subprotocol
	handlers     []handler // its own first, so that they override inherited ones
	inherited    []handler
	ownGoroutine bool
	unlisted     bool
	routes       bool
	router       handler

	classes sync.Map // the reflect.Type of a state, to its *class
}

// An Option is one part of a [Kind].
type Option struct{ apply func(*Kind) error }

// NewKind makes a kind. It refuses one that implements a subprotocol only in
// part, and names what is missing. Every kind speaks property access.
func NewKind(name string, options ...Option) (*Kind, error) {
	k := &Kind{name: name}
	errs := []error{checkName("a kind", name)}
	for _, option := range options {
		if option.apply != nil {
			errs = append(errs, option.apply(k))
		}
	}
	for _, h := range k.inherited {
		if !k.handles(h.member) {
			k.handlers = append(k.handlers, h)
		}
	}
	if err := errors.Join(append(errs, k.checkComplete())...); err != nil {
		return nil, fmt.Errorf("kind %s: %w", name, err)
	}
	return k, nil
}

// Name returns the kind's name.
func (k *Kind) Name() string { return k.name }

// Extends makes a kind inherit the subprotocols and handlers of base. Its own
// handlers override them. The state of its objects is base's struct, or one
// that embeds it.
func Extends(base *Kind) Option {
	return Option{func(k *Kind) error {
		if base == nil {
			return errors.New("it extends a nil kind")
		}
		k.inherited = append(k.inherited, base.handlers...)
		k.ownGoroutine = k.ownGoroutine || base.ownGoroutine
		if k.unlisted = k.unlisted || base.unlisted; !k.routes {
			k.routes, k.router = base.routes, base.router
		}
		var errs []error
		for _, s := range base.subprotocols {
			errs = append(errs, k.speak(s))
		}
		return errors.Join(errs...)
	}}
}

// Speaks says that a kind implements s. Handling an operation says so too, so
// this is needed only for a subprotocol made of events alone.
func Speaks(s *Subprotocol) Option { return Option{func(k *Kind) error { return k.speak(s) }} }

// OwnGoroutine runs a kind's handlers off the messaging goroutine from the
// start. It suits handlers that usually block, and saves other objects the few
// milliseconds that it takes to notice.
func OwnGoroutine() Option {
	return Option{func(k *Kind) error {
		k.ownGoroutine = true
		return nil
	}}
}

// Unlisted keeps a kind's objects out of directories, and of a broker's choice.
// From elsewhere, they are reached as name@executable.
func Unlisted() Option {
	return Option{func(k *Kind) error {
		k.unlisted = true
		return nil
	}}
}

// Routes gives a kind a method that sees each message before any handler, and
// reports whether it has dealt with it, typically through [Request.Forward].
//
// Unlike a handler, it runs on the reader of the link that the message came by.
// So while it waits only that link does, and several calls run at once: the
// state needs a lock. An object of such a kind that is named facilitator also
// gets the messages that agents send with no :receiver.
func Routes[S any](method func(S, *Request) (taken bool)) Option {
	return Option{func(k *Kind) error {
		k.routes, k.router = true, handler{takes: reflect.TypeFor[S](), direct: func(state any, r *Request) bool { return method(state.(S), r) }}
		return nil
	}}
}

func (k *Kind) speak(s *Subprotocol) error {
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

func (k *Kind) handles(m *member) bool {
	return slices.ContainsFunc(k.handlers, func(h handler) bool { return h.member == m })
}

func (k *Kind) handle(h handler) error {
	switch {
	case k.handles(h.member) && h.member == nil:
		return errors.New("it has two default handlers")
	case k.handles(h.member):
		return fmt.Errorf("it handles %v twice", h.member)
	}
	if k.handlers = append(k.handlers, h); h.member == nil {
		return nil
	}
	return k.speak(h.member.subprotocol)
}

func (k *Kind) checkComplete() error {
	var errs []error
	for _, s := range k.subprotocols {
		var missing []string
		for _, m := range s.members {
			if errs = append(errs, m.err); m.err == nil && m.verb != verbSubscribe && !k.handles(m) {
				missing = append(missing, m.name)
			}
		}
		if missing != nil {
			errs = append(errs, fmt.Errorf("it implements %s only in part: no handler for %s", s.name, strings.Join(missing, ", ")))
		}
	}
	return errors.Join(errs...)
}
