package kqml

import (
	"fmt"
	"reflect"
)

// An Unmarshaler reads its own KQML form.
type Unmarshaler interface {
	UnmarshalKQML(Value) error
}

// Unmarshal stores v in the variable that target points to. It reads what
// [Marshal] writes, and also what Lisp programs and people write: a word for a
// string, t and nil for booleans, nil for an empty list, and (:key value ...)
// for a map.
//
// A struct takes (:key value ...), after an optional word that names it, as in
// (add :n 2). Keywords ignore case. Unknown ones are passed over, and of a
// repeated one the first counts. A field that is not mentioned keeps its value,
// unless its tag has the option required, which makes that an error.
//
// An empty interface receives nil, a bool, an int64, a float64, a string, a
// [Symbol] for any other word, a []any for a list, or a [Value] for a
// quotation. An integer too large for an int64 gives a uint64 if it fits, a
// float64 if [Marshal] writes one so, and otherwise a Symbol with all its digits.
//
// Inside a composite value the error is a [*FieldError], and target may be
// partly filled.
func Unmarshal(v Value, target any) error { return unmarshal(v, target, false) }

// UnmarshalStrict is like [Unmarshal], but an unknown keyword is an error.
func UnmarshalStrict(v Value, target any) error { return unmarshal(v, target, true) }

func unmarshal(v Value, target any, strict bool) error {
	p := reflect.ValueOf(target)
	if p.Kind() != reflect.Pointer || p.IsNil() {
		return fmt.Errorf("cannot unmarshal into %v: it must be a pointer, and not nil", reflect.TypeOf(target))
	}
	d := decoder{text: v.orNil(), strict: strict}
	d.strings.sourceSize = len(d.text)
	return d.decode(codecOf(p.Type().Elem()), p.UnsafePointer())
}
