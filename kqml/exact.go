package kqml

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/syntax/fields"
)

// This file has the checks behind [exact.Form], in which states are stored.
// They run only where a type leaves a doubt, so that ordinary values cost no
// more than in a message. No error quotes a value, as it may be a secret.

var (
	errAbsent       = errors.New("a zero kqml.Value would come back as the word nil")
	errPointerToNil = errors.New("a pointer to nil would come back as a nil pointer")
	errSameKeys     = errors.New("two keys have the same text, so one would be lost")
	errHidden       = errors.New("embedding hides it, so it would be lost; name it in a tag")
)

func isNil(text []byte) bool {
	return len(text) == len("nil") && bytes.EqualFold(text, []byte("nil"))
}

func isScalar(t reflect.Type) bool {
	return t.Kind() == reflect.String || reflect.Bool <= t.Kind() && t.Kind() <= reflect.Float64
}

// isBlank reports whether v is zero, or differs from that only by empty maps and
// slices, as a zero value does once it has been loaded.
func isBlank(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if !isBlank(v.Field(i)) {
				return false
			}
		}
		return true
	case reflect.Array:
		for i := range v.Len() {
			if !isBlank(v.Index(i)) {
				return false
			}
		}
		return true
	}
	return isEmpty(v)
}

// nestsBeyond reports whether v has more than limit levels.
func nestsBeyond(v Value, limit int) bool {
	if len(v.text) <= limit {
		return false
	}
	openers := 0
	for _, opener := range []string{"(", "'", "`", ","} {
		openers += strings.Count(v.text, opener)
	}
	if openers <= limit {
		return false
	}
	p := parser{src: v.text, maxDepth: limit}
	return !p.value(0, false)
}

// repeatsKey reports whether two of a map's sorted pairs have one key.
func repeatsKey(pairs []string) bool {
	last := ""
	for _, pair := range pairs {
		key, _ := cut(pair[1:])
		if key == last {
			return true
		}
		last = key
	}
	return false
}

// encodeDynamicExactly writes what an empty interface holds, if that is of a
// type that [decoder.natural] gives. A number may come back in a wider type,
// except in a key, which could then not be found.
func encodeDynamicExactly(dst []byte, v reflect.Value, at place) ([]byte, error) {
	switch held := v.Interface().(type) {
	case bool, string, int64, []any:
		return encodeDynamic(dst, v, at)
	case float64:
		return appendFloatExactly(dst, v)
	case int, int8, int16, int32, uint, uint8, uint16, uint32, uint64:
		if !at.inKey {
			return scalarEncoder(v.Type())(dst, v, at)
		}
	case float32:
		if !at.inKey {
			return appendFloatExactly(dst, reflect.ValueOf(float64(held)))
		}
	case Symbol:
		word := Word(string(held))
		if new(decoder).natural(word) == any(held) {
			return append(dst, word.text...), nil
		}
	case Value:
		if held.Kind() == KindQuotation {
			return appendValue(dst, held, at)
		}
	}
	return dst, fmt.Errorf("this %v in an interface would come back as another type", v.Type())
}

// appendFloatExactly keeps a whole float from reading as an integer.
func appendFloatExactly(dst []byte, v reflect.Value) ([]byte, error) {
	out, err := encodeFloat(dst, v, place{})
	if err == nil && !bytes.ContainsAny(out[len(dst):], ".e") {
		out = append(out, ".0"...)
	}
	return out, err
}

// checkEmbedded finds what embedding keeps from coming back, given the text that
// was written for the struct v.
func (s *structCodec) checkEmbedded(v reflect.Value, written Value) error {
	for _, f := range s.hidden {
		value := fields.Reach(v, f.Index, false)
		if value.IsValid() && !isEmpty(value) {
			return within(f.Name, errHidden)
		}
	}
	for _, f := range s.fields {
		if f.required && !fields.Reach(v, f.Index, false).IsValid() {
			return within(f.Name, errors.New("is required, but lies behind a nil pointer"))
		}
	}
	for _, index := range s.pointers {
		pointer := fields.Reach(v, index, false)
		if pointer.IsValid() && !pointer.IsNil() && !s.wroteBehind(index, written) {
			return fmt.Errorf("the embedded %v has nothing to write, and would come back as nil", pointer.Type())
		}
	}
	return nil
}

// wroteBehind reports whether written has a field behind the embedded pointer.
func (s *structCodec) wroteBehind(pointer []int, written Value) bool {
	return slices.ContainsFunc(s.fields, func(f structField) bool {
		behind := len(f.Index) > len(pointer) && slices.Equal(f.Index[:len(pointer)], pointer)
		return behind && !written.Get(f.Name).IsZero()
	})
}

// verified wraps the encoder of a type that writes or reads itself. Nothing but
// a trial shows that the two ways agree, so the exact form is read back.
func (b *builder) verified(t reflect.Type, encode encoder) encoder {
	if t == reflect.TypeFor[Message]() || t == reflect.TypeFor[netip.Addr]() {
		return encode
	}
	self := b.codec(t)
	beside := besideMarshaler(t)
	return func(dst []byte, v reflect.Value, at place) ([]byte, error) {
		out, err := encode(dst, v, at)
		if err != nil || !at.exact {
			return out, err
		}
		text := out[len(dst):]
		back := reflect.New(t).Elem()
		reader := decoder{text: string(text)}
		if reader.decode(self, address(back)) != nil {
			return dst, fmt.Errorf("%v cannot read what it writes", t)
		}
		again, err := encode(nil, back, at)
		if err != nil || !bytes.Equal(again, text) || plainlyDiffer(v, back, text) {
			return dst, fmt.Errorf("this %v would come back as another value", t)
		}
		for _, f := range beside {
			if !sameField(v, back, f) {
				return dst, within(f.Name, fmt.Errorf("%v embeds a type that writes itself, which leaves this field out", t))
			}
		}
		return out, nil
	}
}

// plainlyDiffer compares two values that have the same text. Most cannot be
// compared, as only their type knows which differences matter.
func plainlyDiffer(v, back reflect.Value, text []byte) bool {
	if isScalar(v.Type()) {
		return !v.Equal(back)
	}
	return isNil(text) && v.IsZero() && !back.IsZero()
}

// besideMarshaler returns the other fields of a struct that embeds a type that
// writes itself. Go promotes that method, and it knows nothing of them.
func besideMarshaler(t reflect.Type) []fields.Field {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for embedded := range t.Fields() {
		inner := embedded.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if embedded.Anonymous && (implements[Marshaler](inner) || implements[encoding.TextMarshaler](inner)) {
			all, _ := fields.Of(t) // A struct that writes itself needs no usable tags.
			return all
		}
	}
	return nil
}

func sameField(a, b reflect.Value, f fields.Field) bool {
	text := func(v reflect.Value) []byte {
		field := fields.Reach(v, f.Index, false)
		if !field.IsValid() {
			return nil
		}
		out, _ := codecOf(f.Type).encode(nil, field, place{}) // A field that has no form in KQML holds no data.
		return out
	}
	return bytes.Equal(text(a), text(b))
}
