package object

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/bondkqml/bond/kqml"
)

// A Subprotocol is a named set of operations and events. An object implements
// all of it or none of it.
//
// Declare a subprotocol and its members as package-level variables. A mistake
// in a declaration is reported by [NewKind] and by each use.
type Subprotocol struct {
	name    string
	members []*member
	traits
}

// NewSubprotocol returns an empty subprotocol. Its name is the :ontology of its
// messages. It takes the traits [Doc] and [States].
func NewSubprotocol(name string, traits ...Trait) *Subprotocol {
	return &Subprotocol{name: name, traits: traitsOf(traits)}
}

// Name returns the subprotocol's name.
func (s *Subprotocol) Name() string { return s.name }

// A member is the untyped core of an operation, notice or event.
type member struct {
	subprotocol  *Subprotocol
	name         string
	verb         verb // verbSubscribe for an event
	args, result reflect.Type
	sizer        *sizer // nil unless arguments and result can skip the text form
	err          error
	spareCalls   sync.Pool
	traits
}

func declare[A, R any](s *Subprotocol, name string, v verb, traits []Trait) *member {
	m := &member{subprotocol: s, name: name, verb: v, args: reflect.TypeFor[A](), result: reflect.TypeFor[R](), traits: traitsOf(traits)}
	if err := errors.Join(s.check(), checkName("an operation", name), m.checkTypes(), m.checkTraits()); err != nil {
		m.err = fmt.Errorf("%v: %w", m, err)
	} else if m.performative {
		m.verb = verbOf(name)
	}
	if slices.ContainsFunc(s.members, func(other *member) bool { return strings.EqualFold(other.name, name) }) {
		m.err = fmt.Errorf("%v is declared twice", m)
	}
	if newSizer(m.result) != nil {
		m.sizer = newSizer(m.args)
	}
	s.members = append(s.members, m)
	return m
}

func (s *Subprotocol) check() error {
	return errors.Join(checkName("a subprotocol", s.name), s.checkTraits())
}

func (m *member) String() string { return m.subprotocol.name + "." + m.name }

func (m *member) checkTypes() error {
	if m.performative {
		return nil
	} else if m.args.Kind() != reflect.Struct || marshalsItself(m.args) {
		return fmt.Errorf("the arguments must be a plain struct, whose fields are the keywords; %v is not", m.args)
	}
	_, err := kqml.Marshal(reflect.New(m.args).Interface())
	return err
}

// appendContent appends (name :key value ...), or a performative's argument.
func (m *member) appendContent(dst []byte, args any) ([]byte, error) {
	if !m.performative {
		dst = append(append(dst, '('), m.name...)
	}
	open := len(dst)
	dst, err := kqml.Append(dst, args)
	switch {
	case err != nil:
		return dst, ErrBadArgument.errorf("%s: %v", m.name, err)
	case m.performative:
		return dst, nil
	case len(dst) == open+len("()"):
		return append(dst[:open], ')'), nil
	}
	dst[open] = ' '
	return dst, nil
}

// content is appendContent for when speed does not matter.
func (m *member) content(args any) (kqml.Value, error) {
	if m.err != nil {
		return kqml.Value{}, m.err
	}
	text, err := m.appendContent(nil, args)
	if err != nil {
		return kqml.Value{}, err
	}
	return kqml.Parse(string(text))
}
