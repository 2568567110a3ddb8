package object

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/shape"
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
	subprotocol            *Subprotocol
	name                   string
	verb                   envelope.Verb // This is envelope.Subscribe for an event.
	args, result           reflect.Type
	plainArgs, plainResult *shape.Plain // Each is nil if a local call must copy it.
	argsShape, resultShape *shape.Shape
	operation              core.Operation // This repeats what the core must know.
	unbound                handler        // This has only the member. It saves each call a word.
	err                    error
	spareCalls             sync.Pool
	traits
}

func declare[A, R any](s *Subprotocol, name string, v envelope.Verb, traits []Trait) *member {
	m := &member{subprotocol: s, name: name, verb: v, args: reflect.TypeFor[A](), result: reflect.TypeFor[R](), traits: traitsOf(traits)}
	if err := errors.Join(s.check(), names.Check("an operation", name), m.checkTypes(), m.checkTraits()); err != nil {
		m.err = fmt.Errorf("%v: %w", m, err)
	} else if m.performative {
		m.verb = envelope.VerbOf(name)
	}
	if slices.ContainsFunc(s.members, func(other *member) bool { return strings.EqualFold(other.name, name) }) {
		m.err = fmt.Errorf("%v is declared twice", m)
	}
	m.unbound.member = m
	m.operation = core.Operation{Verb: m.verb, Name: name, Subprotocol: s.name}
	m.plainArgs = shape.PlainOf(m.args)
	m.plainResult = shape.PlainOf(m.result)
	m.argsShape = shape.Of(m.args)
	m.resultShape = shape.Of(m.result)
	s.members = append(s.members, m)
	return m
}

func (s *Subprotocol) check() error {
	return errors.Join(names.Check("a subprotocol", s.name), s.checkTraits())
}

func (m *member) String() string { return m.subprotocol.name + "." + m.name }

func (m *member) checkTypes() error {
	if m.signature != nil {
		return m.checkSignature()
	}
	if m.performative {
		return nil
	}
	if m.args.Kind() != reflect.Struct || shape.MarshalsItself(m.args) {
		return fmt.Errorf("the arguments must be a plain struct, whose fields are the keywords; %v is not", m.args)
	}
	_, err := kqml.Marshal(reflect.New(m.args).Interface())
	return err
}

func (m *member) checkSignature() error {
	anyValue := reflect.TypeFor[kqml.Value]()
	if m.args != anyValue || m.result != anyValue || m.performative {
		return errors.New("a Signature is for an operation that takes and gives a kqml.Value, and is no performative")
	}
	return m.signature.err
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
	case m.signature != nil && string(dst[open:]) == "nil":
		return append(dst[:open], ')'), nil
	case dst[open] != '(':
		return dst, ErrBadArgument.errorf("%s takes (:key value ...)", m.name)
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
