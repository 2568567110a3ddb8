package dashboard

import (
	"fmt"
	"strings"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/subprotocol"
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
		name, kind := string(a.Name), a.Type
		if kind.At(0).Is("optional") {
			kind = kind.At(1)
		}
		switch typed := f.Typed[name]; {
		case typed == "":
		case kind.Is("string"), kind.Is("bytes"), kind.Is("duration"), kind.Is("time"):
			facts[name] = typed
		case kind.Is("symbol"):
			facts[name] = kqml.Word(strings.TrimSpace(typed))
		default:
			value, err := kqml.Parse(typed)
			if facts[name] = value; err != nil {
				return kqml.Message{}, fmt.Errorf("%s: %w (text goes in double quotes)", name, err)
			}
		}
	}
	m, err := subprotocol.Description{Name: f.Subprotocol, Operations: []subprotocol.Operation{f.Operation}}.Message(string(f.Operation.Name), facts)
	return m.With(kqml.Receiver, kqml.Word(receiver)), err
}
