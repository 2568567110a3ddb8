package compat_test

import (
	"fmt"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/subprotocol"
)

// The vocabulary is what the built-in objects say of themselves: every operation, with each of its
// keywords and their types. So it also has those that only a rare fault causes to be sent.
const vocabularyPath = "testdata/vocabulary.txt"

func (s *stage) vocabulary() (lines []string) {
	list := kqml.MustParseMessage("(ask-one :content (objects :limit 1000))")
	for _, exe := range s.executables {
		var objects observe.Page[observe.Object]
		is.OK(s, kqml.Unmarshal(is.Must(exe.Local(observe.Resident).Ask(s.ctx, list)).Content(), &objects))
		for _, o := range objects.Items {
			if o.Name == "facilitator.inlet" { // it hands everything to subscribers, and never answers
				continue
			}
			// An object that routes or has moved away passes the question on, and one may have just gone.
			descriptions, err := subprotocol.DescribeAll(s.ctx, inside.Beside(exe.Local(observe.Resident), string(o.Name)))
			if err != nil {
				continue
			}
			for _, d := range descriptions {
				lines = appendDescription(append(lines, fmt.Sprintf("kind %s speaks %s", o.Kind, d.Name)), d)
			}
		}
	}
	return lines
}

func appendDescription(lines []string, d subprotocol.Description) []string {
	if len(d.States) > 0 {
		lines = append(lines, fmt.Sprintf("%s: property %s has the states %v", d.Name, d.Property, d.States))
	}
	for _, op := range d.Operations {
		name := fmt.Sprintf("%s %s: ", d.Name, op.Name)
		lines = append(lines, name+"verb "+string(op.Verb))
		for _, a := range op.Arguments {
			takes := map[bool]string{false: "takes :", true: "needs :"}[a.Required]
			lines = appendType(lines, name+takes+string(a.Name), a.Type)
		}
		if !op.Result.IsZero() {
			lines = appendType(lines, name+"gives", op.Result)
		}
		for _, step := range op.Steps {
			lines = append(lines, fmt.Sprintf("%sleads from %s to %s", name, step.From, step.To))
		}
	}
	return lines
}

// appendType gives each field of a record its own line, so that a new one changes no other.
func appendType(lines []string, path string, t kqml.Value) []string {
	switch of := t.At(0); {
	case of.Is("record"):
		lines = append(lines, path+" record")
		for key, field := range t.Params() {
			lines = appendType(lines, path+" "+key, field)
		}
		return lines
	case of.Is("list") || of.Is("optional"):
		return appendType(lines, path+" "+of.Text(), t.At(1))
	}
	return append(lines, path+" "+t.String())
}
