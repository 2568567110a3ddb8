package kqml

import (
	"encoding"
	"reflect"
	"time"
)

// A form is the way in which a Go type is read.
type form uint8

const (
	noForm form = iota
	stringForm
	intForm
	uintForm
	floatForm
	boolForm
	pointerForm
	sliceForm
	arrayForm
	mapForm
	structForm
	anyForm
	valueForm
	durationForm
	bytesForm
	unmarshalerForm
	textUnmarshalerForm
)

func formOf(t reflect.Type) form {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[Value]():
		return valueForm
	case t == reflect.TypeFor[time.Duration]():
		return durationForm
	case implements[Unmarshaler](t):
		return unmarshalerForm
	case implements[encoding.TextUnmarshaler](t):
		return textUnmarshalerForm
	case isBytes(t):
		return bytesForm
	case zero.CanInt():
		return intForm
	case zero.CanUint():
		return uintForm
	case zero.CanFloat():
		return floatForm
	case t.Kind() == reflect.Interface && t.NumMethod() == 0:
		return anyForm
	}
	return formOfKind[t.Kind()]
}

var formOfKind = map[reflect.Kind]form{
	reflect.String:  stringForm,
	reflect.Bool:    boolForm,
	reflect.Pointer: pointerForm,
	reflect.Slice:   sliceForm,
	reflect.Array:   arrayForm,
	reflect.Map:     mapForm,
	reflect.Struct:  structForm,
}

func (b *builder) prepareDecoding(c *codec) {
	t := c.goType
	c.form = formOf(t)
	switch c.form {
	case pointerForm, sliceForm, arrayForm:
		c.elem = b.codec(t.Elem())
	case mapForm:
		c.key = b.codec(t.Key())
		c.elem = b.codec(t.Elem())
	case structForm:
		c.structure = b.structOf(t)
	}
}
