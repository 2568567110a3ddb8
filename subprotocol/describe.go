package subprotocol

import (
	"context"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Description is what an object says of one of its subprotocols.
type Description struct {
	Name       kqml.Symbol `json:"name" kqml:",required"`
	Doc        string      `json:"doc,omitempty"`
	Operations []Operation `json:"operations"`

	// States begin with the initial one, and Property holds the current one. Both
	// are empty if the subprotocol has no state machine.
	States   []kqml.Symbol `json:"states,omitempty"`
	Property kqml.Symbol   `json:"property,omitempty"`

	// The rest are about the object itself, and only property-access has them. Properties lists those that are
	// fields of its state and are not secret. Secrets names the secret fields within their values.
	Kind       kqml.Symbol   `json:"kind,omitempty"`
	Unlisted   bool          `json:"unlisted,omitempty"`
	Properties []Property    `json:"properties,omitempty"`
	Secrets    []kqml.Symbol `json:"secrets,omitempty"`
}

// A Property is one of an object's. Its Type is as for an [Argument].
type Property struct {
	Name     kqml.Symbol `json:"name" kqml:",required"`
	Type     kqml.Value  `json:"type"`
	Writable bool        `json:"writable,omitempty"`
}

// An Operation is a member of a subprotocol. Its Verb is tell for a notice, and
// subscribe for an event.
type Operation struct {
	Name      kqml.Symbol `json:"name" kqml:",required"`
	Verb      kqml.Symbol `json:"verb" kqml:",required"`
	Doc       string      `json:"doc,omitempty"`
	Arguments []Argument  `json:"arguments,omitempty"`

	// Positional arguments have no keywords, as in (get value). If Name is Verb, the
	// one argument is the whole content.
	Positional bool `json:"positional,omitempty"`

	// Result is the type of each answer or event, as for an Argument.
	Result kqml.Value `json:"result,omitzero"`

	// Steps has one for each state in which the operation may be used. With none,
	// it may be used in any.
	Steps []Step `json:"steps,omitempty"`

	// Secrets names the fields within its result that are tagged secret.
	Secrets []kqml.Symbol `json:"secrets,omitempty"`
}

// An Argument is one of an operation's.
type Argument struct {
	Name kqml.Symbol `json:"name" kqml:",required"`

	// Type is integer, number, boolean, string, symbol, bytes, duration, time, message,
	// pattern or any; or (list T), (map K V), (optional T) or (record :name T ...).
	Type     kqml.Value `json:"type"`
	Required bool       `json:"required,omitempty"`
	Doc      string     `json:"doc,omitempty"`
}

// A Step leads from one state to another, or to the same.
type Step struct {
	From kqml.Symbol `json:"from" kqml:",required"`
	To   kqml.Symbol `json:"to" kqml:",required"`
}

func same[A, B ~string](a A, b B) bool { return strings.EqualFold(string(a), string(b)) }

// Common returns the subprotocols that both objects speak, in a's order. For two
// Bond objects, the first is property-access.
func Common(ctx context.Context, a, b *object.Shadow) ([]string, error) {
	ours, err := object.Get[[]string](ctx, a, "subprotocols")
	if err != nil {
		return nil, err
	}
	theirs, err := object.Get[[]string](ctx, b, "subprotocols")
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(ours, func(name string) bool {
		return !slices.ContainsFunc(theirs, func(other string) bool { return same(name, other) })
	}), nil
}

// Describe asks an object about one subprotocol. If it does not speak that, the
// error is [object.ErrSorry].
func Describe(ctx context.Context, to *object.Shadow, name string) (Description, error) {
	return describe[Description](ctx, to, kqml.Word(name))
}

// DescribeAll asks an object about all that it speaks.
func DescribeAll(ctx context.Context, to *object.Shadow) ([]Description, error) {
	return describe[[]Description](ctx, to)
}

func describe[T any](ctx context.Context, to *object.Shadow, name ...kqml.Value) (answer T, err error) {
	words := append([]kqml.Value{kqml.Word("describe")}, name...)
	question := kqml.NewMessage(kqml.AskOne, kqml.List(words...))
	reply, err := to.Ask(ctx, question.With(kqml.Ontology, kqml.Word("property-access")))
	if err != nil {
		return answer, err
	}
	if err := kqml.Unmarshal(reply.Content(), &answer); err != nil {
		return answer, fault.Errorf(object.ErrFailed, "the description from %s: %v", to.Name(), err)
	}
	return answer, nil
}

// Operation returns the member with that name, in any case.
func (d Description) Operation(name string) (Operation, bool) {
	i := slices.IndexFunc(d.Operations, func(op Operation) bool { return same(op.Name, name) })
	if i < 0 {
		return Operation{}, false
	}
	return d.Operations[i], true
}

// Message writes a use of an operation, without addresses or label. Each argument is
// filled from the fact of its name. If a required one has none, the error is
// [ErrMissingFact].
func (d Description) Message(operation string, facts Facts) (kqml.Message, error) {
	op, ok := d.Operation(operation)
	if !ok {
		return kqml.Message{}, fault.Errorf(object.ErrUnknownOperation, "%s has no operation %s", d.Name, operation)
	}
	known, err := facts.values()
	if err != nil {
		return kqml.Message{}, err
	}
	return d.message(op, known)
}

func (d Description) message(op Operation, known values) (kqml.Message, error) {
	items := []kqml.Value{kqml.Word(string(op.Name))}
	for _, a := range op.Arguments {
		switch value, ok := known[fold.Case(a.Name)]; {
		case ok && op.Positional:
			items = append(items, value)
		case ok:
			items = append(items, kqml.Word(":"+string(a.Name)), value)
		case a.Required:
			return kqml.Message{}, fault.Errorf(ErrMissingFact, "%s needs %s", op.Name, a.Name)
		}
	}
	content := kqml.List(items...)
	if op.isPerformative() {
		content = content.At(1)
	}
	return kqml.NewMessage(string(op.Verb), content).With(kqml.Ontology, kqml.Word(string(d.Name))), nil
}

func (op Operation) isPerformative() bool { return op.Positional && same(op.Name, op.Verb) }
