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
	"unsafe"

	"github.com/bondkqml/bond/internal/syntax/exact"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/internal/syntax/octets"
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
// has no elements. The fields of an embedded struct, or of one that an embedded
// pointer points to, count as the outer one's.
//
// NaN, infinities, strings that are not UTF-8, cycles, channels and functions
// are errors. Inside a composite value the error is a [*FieldError].
func Marshal(v any) (Value, error) {
	buf := marshalBuffers.Get().(*[]byte)
	text, err := Append((*buf)[:0], v)
	value := Value{string(text)}
	if cap(text) <= busyBuffer {
		*buf = text
		marshalBuffers.Put(buf)
	}
	return value, err
}

// Append appends the text of what [Marshal] returns to dst. After an error it
// returns dst as it was.
func Append(dst []byte, v any) ([]byte, error) {
	var at place
	if form, ok := v.(exact.Form); ok {
		v = form.Value
		at.exact = true
	}
	out, err := encodeDynamic(dst, reflect.ValueOf(v), at)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// A place says where a value lies within the one being written.
type place struct {
	depth int
	exact bool // exact says that the text must read back equal, as exact.go explains.
	inKey bool // inKey says that the value is a map's key, or part of one.
}

// An encoder appends v.
type encoder func(dst []byte, v reflect.Value, at place) ([]byte, error)

var errCyclic = fmt.Errorf("the value is cyclic or more than %d levels deep", DefaultMaxDepth)

func encodeDynamic(dst []byte, v reflect.Value, at place) ([]byte, error) {
	// A pointer is the usual argument, and following it here saves a lookup.
	if v.Kind() == reflect.Pointer && at.depth == 0 {
		v = v.Elem()
	}
	if !v.IsValid() {
		return append(dst, "nil"...), nil
	}
	return codecOf(v.Type()).encode(dst, v, at)
}

func (b *builder) encoder(t reflect.Type) encoder {
	switch {
	case t == reflect.TypeFor[Value]():
		return encodeValue
	case t == reflect.TypeFor[Symbol]():
		return encodeSymbol
	case t == reflect.TypeFor[time.Duration]():
		return func(dst []byte, v reflect.Value, _ place) ([]byte, error) {
			return appendString(dst, time.Duration(v.Int()).String())
		}
	case t == reflect.TypeFor[time.Time]():
		return encodeTime
	case implements[Marshaler](t):
		return b.verified(t, encodeMarshaler)
	case implements[encoding.TextMarshaler](t):
		return b.verified(t, encodeText)
	case implements[Unmarshaler](t), implements[encoding.TextUnmarshaler](t):
		return b.verified(t, b.kindEncoder(t))
	}
	return b.kindEncoder(t)
}

func encodeValue(dst []byte, v reflect.Value, at place) ([]byte, error) {
	value := Value{v.Field(0).String()}
	if at.exact && value.IsZero() {
		return dst, errAbsent
	}
	return appendValue(dst, value, at)
}

func encodeMarshaler(dst []byte, v reflect.Value, at place) ([]byte, error) {
	value, err := receiver[Marshaler](v).MarshalKQML()
	if err != nil {
		return dst, err
	}
	return appendValue(dst, value, at)
}

func appendValue(dst []byte, v Value, at place) ([]byte, error) {
	if at.exact && nestsBeyond(v, DefaultMaxDepth-at.depth) {
		return dst, errCyclic
	}
	return append(dst, v.orNil()...), nil
}

func encodeText(dst []byte, v reflect.Value, _ place) ([]byte, error) {
	text, err := receiver[encoding.TextMarshaler](v).MarshalText()
	if err != nil {
		return dst, err
	}
	return appendString(dst, string(text))
}

func encodeTime(dst []byte, v reflect.Value, at place) ([]byte, error) {
	t := receiver[*time.Time](v)
	_, offset := t.Zone()
	// The text has no place for a zone's seconds, and would name another instant.
	if offset%60 != 0 {
		v = reflect.ValueOf(t.UTC())
	}
	return encodeText(dst, v, at)
}

// kindEncoder goes by the kind of t alone, whatever methods it has.
func (b *builder) kindEncoder(t reflect.Type) encoder {
	composite := b.compositeEncoder(t)
	if composite == nil {
		return scalarEncoder(t)
	}
	return func(dst []byte, v reflect.Value, at place) ([]byte, error) {
		if at.depth >= DefaultMaxDepth {
			return dst, errCyclic
		}
		at.depth++
		return composite(dst, v, at)
	}
}

func (b *builder) compositeEncoder(t reflect.Type) encoder {
	switch t.Kind() {
	case reflect.Interface:
		return func(dst []byte, v reflect.Value, at place) ([]byte, error) {
			if at.exact && !v.IsNil() {
				return encodeDynamicExactly(dst, v.Elem(), at)
			}
			return encodeDynamic(dst, v.Elem(), at)
		}
	case reflect.Pointer:
		return pointerEncoder(b.codec(t.Elem()))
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

func pointerEncoder(elem *codec) encoder {
	return func(dst []byte, v reflect.Value, at place) ([]byte, error) {
		if v.IsNil() {
			return append(dst, "nil"...), nil
		}
		out, err := elem.encode(dst, v.Elem(), at)
		if at.exact && err == nil && isNil(out[len(dst):]) {
			return dst, errPointerToNil
		}
		return out, err
	}
}

// exponentFrom is the size from which a float is written with an exponent.
const exponentFrom = 1e21

func scalarEncoder(t reflect.Type) encoder {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return encodeString
	case zero.CanInt():
		return encodeInt
	case zero.CanUint():
		return encodeUint
	case zero.CanFloat():
		return encodeFloat
	case t.Kind() == reflect.Bool:
		return encodeBool
	}
	return func(dst []byte, _ reflect.Value, _ place) ([]byte, error) {
		return dst, fmt.Errorf("%v has no KQML form", t)
	}
}

func encodeString(dst []byte, v reflect.Value, _ place) ([]byte, error) {
	return appendString(dst, v.String())
}

func encodeInt(dst []byte, v reflect.Value, _ place) ([]byte, error) {
	return strconv.AppendInt(dst, v.Int(), 10), nil
}

func encodeUint(dst []byte, v reflect.Value, _ place) ([]byte, error) {
	return strconv.AppendUint(dst, v.Uint(), 10), nil
}

func encodeBool(dst []byte, v reflect.Value, _ place) ([]byte, error) {
	return strconv.AppendBool(dst, v.Bool()), nil
}

func encodeFloat(dst []byte, v reflect.Value, _ place) ([]byte, error) {
	return appendFloat(dst, v.Float(), v.Type().Bits())
}

func appendFloat(dst []byte, f float64, bits int) ([]byte, error) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return dst, fmt.Errorf("%v has no KQML form", f)
	}
	if bits == 64 {
		if out, ok := appendShortDecimal(dst, f); ok {
			return out, nil
		}
	}
	format := byte('f')
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= exponentFrom) {
		format = 'e'
	}
	return strconv.AppendFloat(dst, f, format, -1, bits), nil
}

func appendString(dst []byte, s string) ([]byte, error) {
	if isShortAndPlain(s) {
		dst = append(dst, '"')
		dst = append(dst, s...)
		return append(dst, '"'), nil
	}
	if !octets.IsUTF8(s) {
		return dst, errors.New("the string is not UTF-8; use []byte for binary data")
	}
	return appendQuoted(dst, s, '"'), nil
}

func encodeSymbol(dst []byte, v reflect.Value, _ place) ([]byte, error) {
	s := v.String()
	if fields.IsName(strings.ReplaceAll(s, "@", "-")) && !strings.EqualFold(s, "nil") {
		return append(dst, s...), nil
	}
	return appendString(dst, s)
}

func encodeBytes(dst []byte, v reflect.Value, _ place) ([]byte, error) {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.Bytes()), '"'), nil
}

func listEncoder(elem *codec) encoder {
	return func(dst []byte, v reflect.Value, at place) (_ []byte, err error) {
		dst = append(dst, '(')
		for i := range v.Len() {
			if i > 0 {
				dst = append(dst, ' ')
			}
			if dst, err = elem.encode(dst, v.Index(i), at); err != nil {
				return dst, withinIndex(i, err)
			}
		}
		return append(dst, ')'), nil
	}
}

func mapEncoder(key, elem *codec) encoder {
	// Distinct strings and numbers have distinct texts, unless they write themselves.
	mayRepeat := !isScalar(key.goType) || key.goType.PkgPath() != ""
	return func(dst []byte, v reflect.Value, at place) ([]byte, error) {
		at.depth++ // Each pair is a list.
		if at.depth > DefaultMaxDepth && v.Len() > 0 {
			return dst, errCyclic
		}
		atKey := at
		atKey.inKey = true
		pairs := make([]string, 0, v.Len())
		for k, e := range v.Seq2() {
			pair, err := key.encode([]byte{'('}, k, atKey)
			if err == nil {
				pair, err = elem.encode(append(pair, ' '), e, at)
			}
			if err != nil {
				return dst, within(fmt.Sprintf("[%v]", k), err)
			}
			pairs = append(pairs, string(append(pair, ')')))
		}
		slices.Sort(pairs)
		if at.exact && mayRepeat && repeatsKey(pairs) {
			return dst, errSameKeys
		}
		return append(append(append(dst, '('), strings.Join(pairs, " ")...), ')'), nil
	}
}

func (s *structCodec) encode(dst []byte, v reflect.Value, at place) ([]byte, error) {
	if s.err != nil {
		return dst, s.err
	}
	start := len(dst)
	dst = append(dst, '(')
	var base unsafe.Pointer
	if v.CanAddr() {
		base = address(v)
	}
	for i := range s.fields {
		f := &s.fields[i]
		before := len(dst)
		if before > start+1 {
			dst = append(dst, ' ')
		}
		dst = append(dst, f.keyword...)
		if base != nil && f.shortWay != noShortWay && at.depth < DefaultMaxDepth {
			if out, ok := f.shortWay.append(dst, unsafe.Add(base, f.Offset)); ok {
				dst = out
				continue
			}
		}
		value := fields.Reach(v, f.Index, false)
		if !value.IsValid() || f.omitEmpty && f.isOmitted(value, at) {
			dst = dst[:before]
			continue
		}
		out, err := f.codec.encode(dst, value, at)
		switch {
		case err == nil:
			dst = out
		case at.exact && !f.required && isBlank(value):
			dst = dst[:before] // It has no text of its own, and a missing field reads as zero.
		default:
			return dst, within(f.Name, err)
		}
	}
	dst = append(dst, ')')
	if at.exact && len(s.hidden)+len(s.pointers) > 0 {
		return dst, s.checkEmbedded(v, Value{string(dst[start:])})
	}
	return dst, nil
}

// isOmitted applies omitempty. The exact form has an empty field all the same
// if it is required, or if it shows that an embedded pointer is not nil.
func (f *structField) isOmitted(value reflect.Value, at place) bool {
	needed := at.exact && (f.required || len(f.Pointers) > 0)
	return !needed && isEmpty(value)
}

func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}
