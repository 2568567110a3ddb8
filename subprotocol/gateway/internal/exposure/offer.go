package exposure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/subprotocol"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// This file works out from an object's description what the gateways offer of it.

// setting stands for the setting of properties among namedOnly.
const setting = "set"

// namedOnly lists what an object offers only if a pattern names it. Bond gives these subprotocols to objects
// whose authors may not think of them.
var namedOnly = []string{setting, "checkpoint", "copying", "durable", "agent-control", "life-cycle"}

func needsNaming(name string) bool { return slices.Contains(namedOnly, name) }

// An Offer is what may be done with an object. It is never changed once it is made.
type Offer struct {
	Kind       string
	Doc        string
	Operations []*Operation

	// Properties is a record of those that are known beforehand. It is nil for an agent, which has none.
	Properties *jsonmap.Type
	Writable   []string
	MaySet     bool

	secrets []string
}

// An Operation is a call, a notice, a stream or an event.
type Operation struct {
	Name      string // This is SUBPROTOCOL.OPERATION if an earlier one of the object's has the same name.
	Doc       string
	Arguments *jsonmap.Type // This is a record.
	Result    *jsonmap.Type

	subprotocol string // This is empty for an agent.
	described   subprotocol.Operation
	verb        envelope.Verb
}

// IsEvent reports whether it is subscribed to, and not called.
func (op *Operation) IsEvent() bool { return op.verb == envelope.Subscribe }

// IsStream reports whether it has any number of answers.
func (op *Operation) IsStream() bool { return op.verb.IsStream() }

// IsQuestion reports whether it only reads.
func (op *Operation) IsQuestion() bool { return op.verb.Reads() }

// Operation returns the one with a name, or nil. Case is ignored.
func (o *Offer) Operation(name string) *Operation {
	for _, op := range o.Operations {
		if strings.EqualFold(op.Name, name) {
			return op
		}
	}
	return nil
}

// isService reports whether an object is one of Bond's own. All but the scheduler keep out of directories. The
// executable's own procedures count too.
func isService(all []subprotocol.Description) bool {
	return slices.ContainsFunc(all, func(d subprotocol.Description) bool {
		return d.Unlisted || d.Name == "scheduling" || d.Kind == "executable"
	})
}

// newOffer returns nil if the object is to stay hidden. An executable of the first release describes neither
// an object's kind nor whether it is a service, so only a pattern that names the object exposes it.
func newOffer(at Address, all []subprotocol.Description, g grant) (*Offer, error) {
	i := slices.IndexFunc(all, func(d subprotocol.Description) bool { return d.Name == envelope.PropertyAccess })
	if i < 0 || !g.isNamed && (isService(all) || all[i].Kind == "") {
		return nil, nil
	}
	o := &Offer{Kind: cmp.Or(at.Family, string(all[i].Kind), at.ID), MaySet: slices.Contains(g.extras, setting)}
	if err := o.addProperties(all[i]); err != nil {
		return nil, err
	}
	for _, d := range all {
		name := fold.Case(d.Name)
		if name == envelope.PropertyAccess || needsNaming(name) && !slices.Contains(g.extras, name) {
			continue
		}
		o.Doc = cmp.Or(o.Doc, d.Doc)
		if err := o.addOperations(string(d.Name), d.Operations); err != nil {
			return nil, err
		}
	}
	return o, nil
}

// offerOfAgent is for one whose operations have been declared for it.
func offerOfAgent(d subprotocol.Description) (*Offer, error) {
	if !isPlainName(string(d.Name)) {
		return nil, fmt.Errorf("%q cannot name an agent: %s", d.Name, fields.NameRule)
	}
	o := &Offer{Kind: string(d.Name), Doc: d.Doc}
	if err := o.addOperations("", d.Operations); err != nil {
		return nil, fmt.Errorf("the agent %s: %w", d.Name, err)
	}
	return o, nil
}

func (o *Offer) addProperties(d subprotocol.Description) error {
	o.secrets = texts(d.Secrets)
	record := &jsonmap.Type{Kind: jsonmap.Record}
	for _, p := range d.Properties {
		t, err := jsonmap.Parse(p.Type)
		if err != nil {
			return fmt.Errorf("property %s: %w", p.Name, err)
		}
		record.Fields = append(record.Fields, jsonmap.Field{Name: string(p.Name), JSONName: string(p.Name), Type: t})
		if p.Writable {
			o.Writable = append(o.Writable, string(p.Name))
		}
	}
	o.Properties = record.Hiding(func(name string) bool { return observe.IsCredential(name) || among(o.secrets, name) })
	return nil
}

func (o *Offer) addOperations(spoken string, all []subprotocol.Operation) error {
	for _, described := range all {
		op, err := newOperation(spoken, described)
		if err != nil {
			return fmt.Errorf("operation %s: %w", described.Name, err)
		}
		if o.Operation(op.Name) != nil {
			if spoken == "" {
				return fmt.Errorf("operation %s is declared twice", op.Name)
			}
			op.Name = spoken + "." + op.Name
		}
		o.Operations = append(o.Operations, op)
	}
	return nil
}

func newOperation(spoken string, d subprotocol.Operation) (*Operation, error) {
	op := &Operation{Name: string(d.Name), Doc: d.Doc, subprotocol: spoken, described: d, verb: envelope.VerbOf(string(d.Verb))}
	op.Arguments = &jsonmap.Type{Kind: jsonmap.Record}
	for _, name := range []kqml.Symbol{d.Name, d.Verb} {
		if !fields.IsName(string(name)) {
			return nil, fmt.Errorf("%q is no name or verb: %s", name, fields.NameRule)
		}
	}
	for _, a := range d.Arguments {
		t, err := jsonmap.Parse(a.Type)
		if err != nil {
			return nil, fmt.Errorf("argument %s: %w", a.Name, err)
		}
		if !fields.IsName(string(a.Name)) || op.Arguments.Field(string(a.Name)) != nil {
			return nil, fmt.Errorf("%q cannot name an argument: %s, and no two alike", a.Name, fields.NameRule)
		}
		field := jsonmap.Field{Name: string(a.Name), JSONName: string(a.Name), Type: t, Doc: a.Doc, Required: a.Required}
		op.Arguments.Fields = append(op.Arguments.Fields, field)
	}
	result, err := jsonmap.Parse(d.Result)
	if err != nil {
		return nil, fmt.Errorf("its result: %w", err)
	}
	if op.verb == envelope.Tell {
		result = &jsonmap.Type{Kind: jsonmap.Record}
	}
	op.Result = result
	if secrets := texts(d.Secrets); secrets != nil {
		op.Result = result.Hiding(func(name string) bool { return among(secrets, name) })
	}
	return op, nil
}

func texts(symbols []kqml.Symbol) (all []string) {
	for _, s := range symbols {
		all = append(all, string(s))
	}
	return all
}

func among(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}
