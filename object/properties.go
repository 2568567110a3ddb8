package object

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/kqml"
)

// Properties is a list of writable properties whose names are not known when
// the program is written. As the state of an object, or embedded in one, it
// makes up the whole of what is marshalled: (:name value ...).
type Properties struct{ list []namedValue }

type namedValue struct {
	name  string
	value kqml.Value
}

func (p *Properties) loose() []namedValue { return p.list }

// MarshalKQML writes (:name value ...).
func (p *Properties) MarshalKQML() (kqml.Value, error) {
	items := make([]kqml.Value, 0, 2*len(p.list))
	for _, v := range p.list {
		items = append(items, kqml.Word(":"+v.name), v.value)
	}
	return kqml.List(items...), nil
}

// UnmarshalKQML replaces all the properties with those in (:name value ...).
func (p *Properties) UnmarshalKQML(v kqml.Value) error {
	items := slices.Collect(v.Clone().Items())
	if v.Kind() != kqml.KindList || len(items)%2 != 0 {
		return fmt.Errorf("properties are written (:name value ...), not %s", failure.Brief(v))
	}
	var list []namedValue
	taken := map[string]bool{subprotocolsProperty: true}
	for pair := range slices.Chunk(items, 2) {
		name, isKeyword := strings.CutPrefix(pair[0].String(), ":")
		if !isKeyword {
			return fmt.Errorf("properties are written (:name value ...), and %s is no :name", failure.Brief(pair[0]))
		}
		if err := names.Check("a property", name); err != nil {
			return err
		}
		if taken[fold.Case(name)] {
			return fmt.Errorf("there is already a property named %s", name)
		}
		list = append(list, namedValue{name, pair[1]})
		taken[fold.Case(name)] = true
	}
	p.list = list
	return nil
}
