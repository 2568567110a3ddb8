package kqml

import (
	"encoding"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/syntax/fields"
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
	const small = 1 << 10
	d := decoding{strict: strict, clone: len(v.text) > small}
	return codecOf(p.Type().Elem()).decode(d, Value{v.orNil()}, p.Elem())
}

// A decoding holds the settings of one call.
type decoding struct {
	strict bool
	clone  bool // clone says that the source is too large to be kept alive by its parts.
}

func (d decoding) keep(s string) string {
	if d.clone {
		return strings.Clone(s)
	}
	return s
}

// A decoder stores src, which is never the zero Value, in the variable dst.
type decoder func(d decoding, src Value, dst reflect.Value) error

func mismatch(want string, got Value) error {
	return fmt.Errorf("expected %s, found %s", want, excerpt(got.text))
}

func (b *builder) decoder(t reflect.Type) decoder {
	switch {
	case t == reflect.TypeFor[Value]():
		return func(d decoding, src Value, dst reflect.Value) error {
			*receiver[*Value](dst) = Value{d.keep(src.text)}
			return nil
		}
	case t == reflect.TypeFor[time.Duration]():
		return fromText(func(text string, dst reflect.Value) error {
			duration, err := time.ParseDuration(text)
			if err != nil {
				return mismatch(`a duration such as "1.5s"`, Word(text))
			}
			dst.SetInt(int64(duration))
			return nil
		})
	case implements[Unmarshaler](t):
		return func(d decoding, src Value, dst reflect.Value) error {
			return receiver[Unmarshaler](dst).UnmarshalKQML(Value{d.keep(src.text)})
		}
	case implements[encoding.TextUnmarshaler](t):
		return fromText(func(text string, dst reflect.Value) error {
			return receiver[encoding.TextUnmarshaler](dst).UnmarshalText([]byte(text))
		})
	case isBytes(t):
		return fromText(func(text string, dst reflect.Value) error {
			data, err := base64.StdEncoding.DecodeString(text)
			dst.SetBytes(data)
			return err
		})
	}
	switch t.Kind() {
	case reflect.Pointer:
		return pointerDecoder(b.codec(t.Elem()))
	case reflect.Slice, reflect.Array:
		return fromList(listDecoder(b.codec(t.Elem())))
	case reflect.Map:
		return fromList(mapDecoder(b.codec(t.Key()), b.codec(t.Elem())))
	case reflect.Struct:
		return fromList(b.structOf(t).decode)
	}
	return decodeScalar
}

func isText(v Value) bool { return v.Kind() == KindString || v.Kind() == KindWord }

func fromText(store func(text string, dst reflect.Value) error) decoder {
	return func(_ decoding, src Value, dst reflect.Value) error {
		if !isText(src) {
			return mismatch("a string", src)
		}
		return store(src.Text(), dst)
	}
}

func fromList(decode decoder) decoder {
	return func(d decoding, src Value, dst reflect.Value) error {
		if src.Kind() != KindList && !src.Is("nil") {
			return mismatch("a list", src)
		}
		return decode(d, src, dst)
	}
}

func decodeScalar(d decoding, src Value, dst reflect.Value) error {
	switch {
	case dst.Kind() == reflect.String:
		if !isText(src) {
			return mismatch("a string", src)
		}
		dst.SetString(d.keep(src.Text()))
	case dst.CanInt():
		n, err := strconv.ParseInt(src.text, 10, dst.Type().Bits())
		if err != nil {
			return numberError(err, "an integer", src, dst)
		}
		dst.SetInt(n)
	case dst.CanUint():
		n, err := strconv.ParseUint(strings.TrimPrefix(src.text, "+"), 10, dst.Type().Bits())
		if err != nil {
			return numberError(err, "an integer that is not negative", src, dst)
		}
		dst.SetUint(n)
	case dst.CanFloat():
		f, err := strconv.ParseFloat(src.text, dst.Type().Bits())
		if err != nil || !isDecimal(src.text) {
			return numberError(err, "a number", src, dst)
		}
		dst.SetFloat(f)
	case dst.Kind() == reflect.Bool:
		truth := src.Is("true") || src.Is("t")
		if !truth && !src.Is("false") && !src.Is("nil") {
			return mismatch("true or false", src)
		}
		dst.SetBool(truth)
	case dst.Type() == reflect.TypeFor[any]():
		*receiver[*any](dst) = d.natural(src)
	case dst.Kind() == reflect.Interface && dst.NumMethod() == 0:
		dst.Set(reflect.ValueOf(new(d.natural(src))).Elem())
	default:
		return fmt.Errorf("%v has no KQML form", dst.Type())
	}
	return nil
}

func numberError(err error, want string, src Value, dst reflect.Value) error {
	if errors.Is(err, strconv.ErrRange) {
		return fmt.Errorf("%s does not fit in %v", excerpt(src.text), dst.Kind())
	}
	return mismatch(want, src)
}

// natural returns v as the Go value that an empty interface receives.
func (d decoding) natural(v Value) any {
	switch {
	case v.Kind() == KindString:
		return d.keep(v.Text())
	case v.Kind() == KindQuotation:
		return Value{d.keep(v.text)}
	case v.Kind() == KindList:
		items := []any{}
		for item := range v.Items() {
			items = append(items, d.natural(item))
		}
		return items
	case v.Is("nil"):
		return nil
	case v.Is("true"), v.Is("false"):
		return v.Is("true")
	}
	if n, ok := v.Int(); ok {
		return n
	}
	f, ok := v.Float()
	if !ok {
		return Symbol(d.keep(v.text))
	}
	if strings.ContainsAny(v.text, ".eE") {
		return f
	}
	if n, err := strconv.ParseUint(v.text, 10, 64); err == nil {
		return n
	}
	if math.Abs(f) < exponentFrom && strconv.FormatFloat(f, 'f', -1, 64) == v.text {
		return f
	}
	// Any other integer stays a word, as a float would round it.
	return Symbol(d.keep(v.text))
}

func pointerDecoder(elem *codec) decoder {
	return func(d decoding, src Value, dst reflect.Value) error {
		if src.Is("nil") {
			dst.SetZero()
			return nil
		}
		if dst.IsNil() {
			dst.Set(reflect.New(dst.Type().Elem()))
		}
		return elem.decode(d, src, dst.Elem())
	}
}

func listDecoder(elem *codec) decoder {
	return func(d decoding, src Value, dst reflect.Value) error {
		growing := dst.Kind() == reflect.Slice
		if !growing && src.Len() != dst.Len() {
			return mismatch(fmt.Sprintf("a list of %d", dst.Len()), src)
		}
		dst.SetZero()
		i := 0
		for item := range src.Items() {
			if growing {
				dst.Grow(1)
				dst.SetLen(i + 1)
			}
			if err := elem.decode(d, item, dst.Index(i)); err != nil {
				return within("["+strconv.Itoa(i)+"]", err)
			}
			i++
		}
		return nil
	}
}

func mapDecoder(key, elem *codec) decoder {
	return func(d decoding, src Value, dst reflect.Value) error {
		dst.SetZero()
		for rest := src.inside(); rest != ""; {
			var k, e Value
			k.text, rest = cut(rest)
			switch {
			case k.Len() == 2:
				k, e = k.At(0), k.At(1)
			case k.text[0] == ':' && rest != "":
				k = Word(k.text[1:])
				e.text, rest = cut(rest)
			default:
				return mismatch("a (key value) pair", k)
			}
			goKey := reflect.New(dst.Type().Key()).Elem()
			goElem := reflect.New(dst.Type().Elem()).Elem()
			err := key.decode(d, k, goKey)
			if err == nil && !goKey.Comparable() {
				err = mismatch("a word or a string as the key", k)
			}
			if err == nil {
				err = elem.decode(d, e, goElem)
			}
			if err != nil {
				return within("["+excerpt(k.Text())+"]", err)
			}
			if dst.IsNil() {
				dst.Set(reflect.MakeMap(dst.Type()))
			}
			if !dst.MapIndex(goKey).IsValid() {
				dst.SetMapIndex(goKey, goElem)
			}
		}
		return nil
	}
}

func (s *structCodec) decode(d decoding, src Value, dst reflect.Value) error {
	if s.err != nil {
		return s.err
	}
	var few [32]bool
	seen := few[:]
	if len(s.fields) > len(few) {
		seen = make([]bool, len(s.fields))
	}
	rest := src.inside()
	if rest != "" && 'a' <= rest[0]|0x20 && rest[0]|0x20 <= 'z' {
		_, rest = cut(rest)
	}
	for i := -1; rest != ""; {
		var key, value string
		key, rest = cut(rest)
		if key[0] != ':' {
			return mismatch("a :keyword"+s.choices(), Value{key})
		}
		if rest == "" {
			return fmt.Errorf("%s has no value", excerpt(key))
		}
		value, rest = cut(rest)
		i = s.find(key[1:], i+1)
		switch {
		case i < 0 && d.strict:
			return fmt.Errorf("unknown keyword %s%s", excerpt(key), s.choices())
		case i >= 0 && !seen[i]:
			seen[i] = true
			f := &s.fields[i]
			if err := f.codec.decode(d, Value{value}, fields.Reach(dst, f.Index, true)); err != nil {
				return within(f.Name, err)
			}
		}
	}
	for i := range s.fields {
		if s.fields[i].required && !seen[i] {
			return within(s.fields[i].Name, errors.New("is required"))
		}
	}
	return nil
}

// find returns the index of the named field, trying the likely one first.
func (s *structCodec) find(name string, likely int) int {
	if likely < len(s.fields) && s.fields[likely].Name == name {
		return likely
	}
	for i := range s.fields {
		if strings.EqualFold(s.fields[i].Name, name) {
			return i
		}
	}
	return -1
}

func (s *structCodec) choices() string {
	if len(s.fields) == 0 {
		return " (there are none)"
	}
	names := make([]string, len(s.fields))
	for i, f := range s.fields {
		names[i] = ":" + f.Name
	}
	return " (known: " + strings.Join(names, " ") + ")"
}
