package kqml

import (
	"encoding"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

// This file reads the Go types that take a value whole, and not element by element.

// store stores src in the variable of the codec's type at dst.
func (d *decoder) store(c *codec, src Value, dst unsafe.Pointer) error {
	switch c.form {
	case intForm:
		return storeInt(c, src, dst)
	case uintForm:
		return storeUint(c, src, dst)
	case floatForm:
		return storeFloat(c, src, dst)
	case boolForm:
		return storeBool(src, (*bool)(dst))
	case durationForm, bytesForm, textUnmarshalerForm:
		return storeText(c, src, dst)
	case unmarshalerForm:
		return receiver[Unmarshaler](c.variable(dst)).UnmarshalKQML(Value{d.strings.keep(src.text)})
	case valueForm:
		*(*Value)(dst) = Value{d.strings.keep(src.text)}
	case anyForm:
		*(*any)(dst) = d.natural(src)
	default:
		return fmt.Errorf("%v has no KQML form", c.goType)
	}
	return nil
}

func storeInt(c *codec, src Value, dst unsafe.Pointer) error {
	n, ok := shortInteger(src.text)
	if !ok || c.size < 8 {
		var err error
		n, err = strconv.ParseInt(src.text, 10, 8*int(c.size))
		if err != nil {
			return numberError(err, "an integer", src, c)
		}
	}
	storeBits(uint64(n), c.size, dst)
	return nil
}

func storeUint(c *codec, src Value, dst unsafe.Pointer) error {
	n, err := strconv.ParseUint(strings.TrimPrefix(src.text, "+"), 10, 8*int(c.size))
	if err != nil {
		return numberError(err, "an integer that is not negative", src, c)
	}
	storeBits(n, c.size, dst)
	return nil
}

// storeBits stores an integer, signed or not, that is known to fit in size bytes.
func storeBits(n uint64, size uintptr, dst unsafe.Pointer) {
	switch size {
	case 1:
		*(*uint8)(dst) = uint8(n)
	case 2:
		*(*uint16)(dst) = uint16(n)
	case 4:
		*(*uint32)(dst) = uint32(n)
	default:
		*(*uint64)(dst) = n
	}
}

func storeFloat(c *codec, src Value, dst unsafe.Pointer) error {
	if f, ok := shortDecimal(src.text); ok && c.size == 8 {
		*(*float64)(dst) = f
		return nil
	}
	f, err := strconv.ParseFloat(src.text, 8*int(c.size))
	if err != nil || !isDecimal(src.text) {
		return numberError(err, "a number", src, c)
	}
	if c.size == 4 {
		*(*float32)(dst) = float32(f)
	} else {
		*(*float64)(dst) = f
	}
	return nil
}

func numberError(err error, want string, src Value, c *codec) error {
	if errors.Is(err, strconv.ErrRange) {
		return fmt.Errorf("%s does not fit in %v", excerpt(src.text), c.goType.Kind())
	}
	return mismatch(want, src)
}

func storeBool(src Value, dst *bool) error {
	truth := src.Is("true") || src.Is("t")
	if !truth && !src.Is("false") && !src.Is("nil") {
		return mismatch("true or false", src)
	}
	*dst = truth
	return nil
}

func isText(v Value) bool { return v.Kind() == KindString || v.Kind() == KindWord }

// storeText is for the types that are written as strings, but are none.
func storeText(c *codec, src Value, dst unsafe.Pointer) error {
	if !isText(src) {
		return mismatch("a string", src)
	}
	text := src.Text()
	switch c.form {
	case durationForm:
		duration, err := time.ParseDuration(text)
		if err != nil {
			return mismatch(`a duration such as "1.5s"`, Word(text))
		}
		*(*time.Duration)(dst) = duration
		return nil
	case bytesForm:
		data, err := base64.StdEncoding.DecodeString(text)
		*(*[]byte)(dst) = data
		return err
	}
	return receiver[encoding.TextUnmarshaler](c.variable(dst)).UnmarshalText([]byte(text))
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
