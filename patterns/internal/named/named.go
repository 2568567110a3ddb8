// Package named writes a struct as a list that starts with the name of its type.
package named

import (
	"errors"
	"reflect"
	"sync"

	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
)

// Marshal gives (stock-quote :price 3) for StockQuote{Price: 3}. A kqml.Value or a
// kqml.Marshaler keeps its own form.
func Marshal(v any) (kqml.Value, error) {
	switch v := v.(type) {
	case kqml.Value:
		return v, nil
	case kqml.Marshaler:
		return kqml.Marshal(v)
	}
	s := reflect.Indirect(reflect.ValueOf(v))
	if s.Kind() != reflect.Struct || !fields.IsName(s.Type().Name()) {
		return kqml.Value{}, errors.New("it is neither a kqml.Value nor a struct whose type has a plain name")
	}
	params, err := kqml.Marshal(v)
	items := append(make([]kqml.Value, 0, 16), nameOf(s.Type()))
	for item := range params.Items() {
		items = append(items, item)
	}
	return kqml.List(items...), err
}

var names sync.Map // names maps a reflect.Type to its name as a kqml.Value.

func nameOf(t reflect.Type) kqml.Value {
	name, ok := names.Load(t)
	if !ok {
		name, _ = names.LoadOrStore(t, kqml.Word(fields.Hyphenate(t.Name())))
	}
	return name.(kqml.Value)
}
