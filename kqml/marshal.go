package kqml

import (
	"encoding"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/fields"
)

// A Marshaler chooses its own KQML form.
type Marshaler interface {
	MarshalKQML() (Value, error)
}

// A Symbol is a string that is marshalled as a word where every KQML reader
// would take it for one, and as a string otherwise.
type Symbol string

// Marshal returns the KQML form of v:
//
//	bool                    true, false
//	integers, floats        7, -1.5, 1e+21
//	string                  "text"
//	Symbol                  text
//	[]byte                  "base64"
//	time.Duration           "1.5s"
//	slice, array            (1 2 3)
//	map                     (("a" 1) ("b" 2)), sorted by key
//	struct                  (:name "x" :max-size 3)
//	nil pointer, interface  nil
//	Value, Message          itself
//
// A [Marshaler] comes before all of these. Next comes an
// [encoding.TextMarshaler], such as [time.Time], which gives a string.
//
// A struct's exported fields are named in lower case with hyphens, unless a tag
// names them: `kqml:"size"`. The tag `kqml:"-"` leaves a field out, and the
// option omitempty, as in `kqml:",omitempty"`, leaves it out when it is zero or
// has no elements. The fields of an embedded struct count as the outer one's.
//
// NaN, infinities, strings that are not UTF-8, cycles, channels and functions
// are errors. Inside a composite value the error is a [*FieldError].
func Marshal(v any) (Value, error) {
	text, err := Append(nil, v)
	return Value{string(text)}, err
}

// Append appends the text of what [Marshal] returns to dst. After an error it
// returns dst as it was.
func Append(dst []byte, v any) ([]byte, error) {
	out, err := encodeDynamic(dst, reflect.ValueOf(v), 0)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// An encoder appends v, which lies depth levels deep.
type encoder func(dst []byte, v reflect.Value, depth int) ([]byte, error)

var errCyclic = fmt.Errorf("the value is cyclic or more than %d levels deep", DefaultMaxDepth)

func encodeDynamic(dst []byte, v reflect.Value, depth int) ([]byte, error) {
	if v.Kind() == reflect.Pointer && depth == 0 { // the usual argument; saves a lookup
		v = v.Elem()
	}
	if !v.IsValid() {
		return append(dst, "nil"...), nil
	}
	return codecOf(v.Type()).encode(dst, v, depth)
}

func (b *builder) encoder(t reflect.Type) encoder {
	switch {
	case t == reflect.TypeFor[Value]():
		return func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
			return append(dst, Value{v.Field(0).String()}.orNil()...), nil
		}
	case t == reflect.TypeFor[Symbol]():
		return encodeSymbol
	case t == reflect.TypeFor[time.Duration]():
		return func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
			return appendString(dst, time.Duration(v.Int()).String())
		}
	case implements[Marshaler](t):
		return func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
			value, err := receiver[Marshaler](v).MarshalKQML()
			return append(dst, value.orNil()...), err
		}
	case implements[encoding.TextMarshaler](t):
		return func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
			text, err := receiver[encoding.TextMarshaler](v).MarshalText()
			if err != nil {
				return dst, err
			}
			return appendString(dst, string(text))
		}
	}
	if composite := b.compositeEncoder(t); composite != nil {
		return func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			if depth >= DefaultMaxDepth {
				return dst, errCyclic
			}
			return composite(dst, v, depth+1)
		}
	}
	return encodeScalar
}

func (b *builder) compositeEncoder(t reflect.Type) encoder {
	switch t.Kind() {
	case reflect.Interface:
		return func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			return encodeDynamic(dst, v.Elem(), depth)
		}
	case reflect.Pointer:
		elem := b.codec(t.Elem())
		return func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			if v.IsNil() {
				return append(dst, "nil"...), nil
			}
			return elem.encode(dst, v.Elem(), depth)
		}
	case reflect.Slice, reflect.Array:
		if isBytes(t) {
			return encodeBytes
		}
		return listEncoder(b.codec(t.Elem()))
	case reflect.Map:
		return mapEncoder(b.codec(t.Key()), b.codec(t.Elem()))
	case reflect.Struct:
		return b.structOf(t).encode
	}
	return nil
}

func encodeScalar(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	switch {
	case v.Kind() == reflect.String:
		return appendString(dst, v.String())
	case v.CanInt():
		return strconv.AppendInt(dst, v.Int(), 10), nil
	case v.CanUint():
		return strconv.AppendUint(dst, v.Uint(), 10), nil
	case v.CanFloat():
		f, format := v.Float(), byte('f')
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return dst, fmt.Errorf("%v has no KQML form", f)
		}
		if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
			format = 'e'
		}
		return strconv.AppendFloat(dst, f, format, -1, v.Type().Bits()), nil
	case v.Kind() == reflect.Bool:
		return strconv.AppendBool(dst, v.Bool()), nil
	}
	return dst, fmt.Errorf("%v has no KQML form", v.Type())
}

func appendString(dst []byte, s string) ([]byte, error) {
	if !utf8.ValidString(s) {
		return dst, errors.New("the string is not UTF-8; use []byte for binary data")
	}
	return appendQuoted(dst, s, '"'), nil
}

func encodeSymbol(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	s := v.String()
	if fields.IsName(strings.ReplaceAll(s, "@", "-")) && !strings.EqualFold(s, "nil") {
		return append(dst, s...), nil
	}
	return appendString(dst, s)
}

func encodeBytes(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.Bytes()), '"'), nil
}

func listEncoder(elem *codec) encoder {
	return func(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
		dst = append(dst, '(')
		for i := range v.Len() {
			if i > 0 {
				dst = append(dst, ' ')
			}
			if dst, err = elem.encode(dst, v.Index(i), depth); err != nil {
				return dst, within("["+strconv.Itoa(i)+"]", err)
			}
		}
		return append(dst, ')'), nil
	}
}

func mapEncoder(key, elem *codec) encoder {
	return func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
		pairs := make([]string, 0, v.Len())
		for k, e := range v.Seq2() {
			pair, err := key.encode([]byte{'('}, k, depth+1)
			if err == nil {
				pair, err = elem.encode(append(pair, ' '), e, depth+1)
			}
			if err != nil {
				return dst, within(fmt.Sprintf("[%v]", k), err)
			}
			pairs = append(pairs, string(append(pair, ')')))
		}
		slices.Sort(pairs)
		return append(append(append(dst, '('), strings.Join(pairs, " ")...), ')'), nil
	}
}

func (s *structCodec) encode(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
	if s.err != nil {
		return dst, s.err
	}
	dst = append(dst, '(')
	empty := len(dst)
	for i := range s.fields {
		f := &s.fields[i]
		value := fields.Reach(v, f.Index, false)
		if !value.IsValid() || f.omitEmpty && isEmpty(value) {
			continue
		}
		if len(dst) > empty {
			dst = append(dst, ' ')
		}
		dst = append(append(append(dst, ':'), f.Name...), ' ')
		if dst, err = f.codec.encode(dst, value, depth); err != nil {
			return dst, within(f.Name, err)
		}
	}
	return append(dst, ')'), nil
}

func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}
