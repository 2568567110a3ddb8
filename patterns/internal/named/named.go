// Package named writes a struct as a list that starts with the name of its type.
package named

import (
	"errors"
	"reflect"
	"slices"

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
	return kqml.List(slices.AppendSeq([]kqml.Value{kqml.Word(fields.Hyphenate(s.Type().Name()))}, params.Items())...), err
}
