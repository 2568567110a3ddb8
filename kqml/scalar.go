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
)

// This file reads the Go types that take a value whole, and not element by element.

// store stores src in a variable of the given form.
func (d *decoder) store(form form, src Value, dst reflect.Value) error {
	switch form {
	case intForm:
		return storeInt(src, dst)
	case uintForm:
		return storeUint(src, dst)
	case floatForm:
		return storeFloat(src, dst)
	case boolForm:
		return storeBool(src, dst)
	case durationForm, bytesForm, textUnmarshalerForm:
		return storeText(form, src, dst)
	case unmarshalerForm:
		return receiver[Unmarshaler](dst).UnmarshalKQML(Value{d.strings.keep(src.text)})
	case valueForm:
		*receiver[*Value](dst) = Value{d.strings.keep(src.text)}
	case anyForm:
		dst.SetZero()
		if held := d.natural(src); held != nil {
			dst.Set(reflect.ValueOf(held))
		}
	default:
		return fmt.Errorf("%v has no KQML form", dst.Type())
	}
	return nil
}

func storeInt(src Value, dst reflect.Value) error {
	n, err := strconv.ParseInt(src.text, 10, dst.Type().Bits())
	if err != nil {
		return numberError(err, "an integer", src, dst)
	}
	dst.SetInt(n)
	return nil
}

func storeUint(src Value, dst reflect.Value) error {
	n, err := strconv.ParseUint(strings.TrimPrefix(src.text, "+"), 10, dst.Type().Bits())
	if err != nil {
		return numberError(err, "an integer that is not negative", src, dst)
	}
	dst.SetUint(n)
	return nil
}

func storeFloat(src Value, dst reflect.Value) error {
	f, err := strconv.ParseFloat(src.text, dst.Type().Bits())
	if err != nil || !isDecimal(src.text) {
		return numberError(err, "a number", src, dst)
	}
	dst.SetFloat(f)
	return nil
}

func numberError(err error, want string, src Value, dst reflect.Value) error {
	if errors.Is(err, strconv.ErrRange) {
		return fmt.Errorf("%s does not fit in %v", excerpt(src.text), dst.Kind())
	}
	return mismatch(want, src)
}

func storeBool(src Value, dst reflect.Value) error {
	truth := src.Is("true") || src.Is("t")
	if !truth && !src.Is("false") && !src.Is("nil") {
		return mismatch("true or false", src)
	}
	dst.SetBool(truth)
	return nil
}

func isText(v Value) bool { return v.Kind() == KindString || v.Kind() == KindWord }

// storeText is for the types that are written as strings, but are none.
func storeText(form form, src Value, dst reflect.Value) error {
	if !isText(src) {
		return mismatch("a string", src)
	}
	text := src.Text()
	switch form {
	case durationForm:
		duration, err := time.ParseDuration(text)
		if err != nil {
			return mismatch(`a duration such as "1.5s"`, Word(text))
		}
		dst.SetInt(int64(duration))
		return nil
	case bytesForm:
		data, err := base64.StdEncoding.DecodeString(text)
		dst.SetBytes(data)
		return err
	}
	return receiver[encoding.TextUnmarshaler](dst).UnmarshalText([]byte(text))
}

// natural returns v as the Go value that an empty interface receives.
func (d *decoder) natural(v Value) any {
	switch {
	case v.Kind() == KindString:
		return d.strings.keepText(v)
	case v.Kind() == KindQuotation:
		return Value{d.strings.keep(v.text)}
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
		return Symbol(d.strings.keep(v.text))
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
	return Symbol(d.strings.keep(v.text))
}
