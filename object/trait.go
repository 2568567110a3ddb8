package object

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/kqml"
)

// A Trait adds to the declaration of a subprotocol or of one of its members.
// Others read it with (describe NAME).
type Trait struct{ apply func(*traits) }

type traits struct {
	doc          string
	property     string // This holds the current one of states.
	states       []string
	steps        []step
	performative bool
	private      bool
	signature    *signature
}

// A signature is the part of a description that is otherwise made from Go types.
type signature struct {
	Arguments []describedField
	Result    kqml.Value
	err       error
}

type step struct{ from, to string }

func traitsOf(given []Trait) (all traits) {
	for _, t := range given {
		if t.apply != nil {
			t.apply(&all)
		}
	}
	return all
}

// Doc says what a subprotocol or a member is for. An argument takes a tag
// instead: `doc:"The number to call."`.
func Doc(text string) Trait { return Trait{func(t *traits) { t.doc = text }} }

// States gives a subprotocol a state machine, whose steps its members declare
// with [Leads]. The current state is kept in the named property, so it can be
// watched, and is stored with the rest. That must be a read-only string, such as
//
//	Line kqml.Symbol `kqml:"line,readonly"`
//
// While it is empty, the object is in the first state.
func States(property string, states ...string) Trait {
	return Trait{func(t *traits) { t.property, t.states = property, append([]string{}, states...) }}
}

// Leads says that an operation or a notice may be used in one state, and leads to
// another, or to the same. Give it once for each state in which the member may be
// used: in any other, the sender gets [ErrOutOfTurn] and no handler runs. A member
// without it may be used at any time.
//
// The step is taken when the handler returns no error, even if it will answer
// later. A handler may also assign the property another state, as when a line drops,
// and that then stands. To stay where it is, it returns an error.
func Leads(from, to string) Trait {
	return Trait{func(t *traits) { t.steps = append(t.steps, step{from, to}) }}
}

// Performative makes an operation of one of KQML's own verbs: its name is ask-if,
// ask-one, ask-all, stream-all, insert, delete-one or delete-all, and its argument,
// of any type, is the whole content. It takes each message with that verb that no
// other operation claims, and (request :content (VERB CONTENT)).
func Performative() Trait { return Trait{func(t *traits) { t.performative = true }} }

// Private keeps an operation or a notice for a durable object's own alarms. Anyone
// else who sends it gets [ErrDenied], and descriptions leave it out.
func Private() Trait { return Trait{func(t *traits) { t.private = true }} }

// Signature describes an operation whose types are known only as the program runs, in the form
// (:arguments ((:name path :type string :required true)) :result (list string)). Declare it with
// [kqml.Value] for both types. A caller gives (:key value ...), and the handler gets that after the
// operation's name, and must check it.
func Signature(description kqml.Value) Trait {
	s := new(signature)
	s.err = kqml.UnmarshalStrict(description, s)
	return Trait{func(t *traits) { t.signature = s }}
}

func (s *Subprotocol) checkTraits() error {
	switch {
	case s.steps != nil || s.performative || s.private || s.signature != nil:
		return errors.New("the traits Leads, Performative, Private and Signature are for the members of a subprotocol")
	case s.states == nil:
		return nil
	case len(s.states) == 0:
		return errors.New("a state machine needs a property, and then its states")
	}
	errs := []error{names.Check("a property", s.property)}
	for i, state := range s.states {
		errs = append(errs, names.Check("a state", state))
		if slices.ContainsFunc(s.states[:i], func(other string) bool { return strings.EqualFold(other, state) }) {
			errs = append(errs, fmt.Errorf("the state %s is declared twice", state))
		}
	}
	return errors.Join(errs...)
}

func (m *member) checkTraits() error {
	switch {
	case m.states != nil:
		return errors.New("states are declared by the subprotocol, not by its members")
	case m.verb == envelope.Subscribe && (m.steps != nil || m.performative || m.private):
		return errors.New("an event is neither a step nor a performative, and is never private")
	case m.performative && (!envelope.VerbOf(m.name).IsQuery() || envelope.VerbOf(m.name).IsStream() != m.verb.IsStream()):
		return errors.New("a performative is named ask-if, ask-one, ask-all, insert, delete-one or delete-all, or as a stream, stream-all")
	}
	for i, s := range m.steps {
		for _, state := range []string{s.from, s.to} {
			if !slices.Contains(m.subprotocol.states, state) {
				return fmt.Errorf("%s has no state %s; it has %v", m.subprotocol.name, state, m.subprotocol.states)
			}
		}
		if slices.ContainsFunc(m.steps[:i], func(other step) bool { return other.from == s.from }) {
			return fmt.Errorf("it leads from %s twice", s.from)
		}
	}
	return nil
}
