package dashboard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/subprotocol"
)

var (
	textTypes = []string{"string", "bytes", "duration", "time"} // KQML writes these as strings.
	openTypes = []string{"any", "message", "pattern"}           // These may hold any value.
)

// A form is an operation, as its object described it, and what was typed for its arguments.
type form struct {
	Subprotocol kqml.Symbol           `json:"subprotocol"`
	Operation   subprotocol.Operation `json:"operation"`
	Typed       map[string]string     `json:"typed"`
}

// message leaves out an empty field. One for text is taken as it is, and any other as one KQML value.
func (f form) message(receiver string) (kqml.Message, error) {
	facts := subprotocol.Facts{}
	for _, a := range f.Operation.Arguments {
		typed := f.Typed[string(a.Name)]
		if typed == "" {
			continue
		}
		value, err := fieldValue(a.Type, typed)
		if err != nil {
			return kqml.Message{}, fmt.Errorf("%s: %w", a.Name, err)
		}
		facts[string(a.Name)] = value
	}
	m, err := subprotocol.Description{Name: f.Subprotocol, Operations: []subprotocol.Operation{f.Operation}}.Message(string(f.Operation.Name), facts)
	return m.With(kqml.Receiver, kqml.Word(receiver)), err
}

func fieldValue(kind kqml.Value, typed string) (kqml.Value, error) {
	if kind.At(0).Is("optional") {
		kind = kind.At(1)
	}
	if slices.ContainsFunc(textTypes, kind.Is) {
		return kqml.String(typed), nil
	}
	if kind.Is("symbol") {
		return kqml.Word(strings.TrimSpace(typed)), nil
	}
	value, err := kqml.Parse(typed)
	switch {
	case err == nil:
		return value, nil
	case mayHoldText(kind):
		return value, fmt.Errorf("%w (text goes in double quotes)", err)
	default:
		return value, fmt.Errorf("%w (write one %s)", err, kind)
	}
}

// mayHoldText reports whether a value of a type can have a string in it, at any depth.
func mayHoldText(kind kqml.Value) bool {
	if kind.Kind() == kqml.KindList {
		return slices.ContainsFunc(slices.Collect(kind.Items()), mayHoldText)
	}
	return slices.ContainsFunc(textTypes, kind.Is) || slices.ContainsFunc(openTypes, kind.Is)
}
