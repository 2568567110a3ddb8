package kqml

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/bondkqml/bond/internal/syntax/fields"
)

// A codec converts one Go type. It is built once and then only read.
type codec struct {
	goType reflect.Type
	encode encoder

	size      uintptr
	form      form
	key, elem *codec       // These are set for the forms that hold other values.
	structure *structCodec // This is set for structForm.
}

var (
	codecs sync.Map // codecs maps a reflect.Type to its *codec.
	// recent spares small messages the map, which costs a tenth of their time.
	recent [61]atomic.Pointer[codec]
)

func codecOf(t reflect.Type) *codec {
	slot := &recent[reflect.ValueOf(t).Pointer()%uintptr(len(recent))]
	if c := slot.Load(); c != nil && c.goType == t {
		return c
	}
	c, ok := codecs.Load(t)
	if !ok {
		b := builder{begun: map[reflect.Type]*codec{}}
		c, _ = codecs.LoadOrStore(t, b.codec(t))
	}
	slot.Store(c.(*codec))
	return c.(*codec)
}

// A builder makes the codec of a type and of all types within it.
type builder struct {
	begun map[reflect.Type]*codec // begun lets a recursive type refer to itself.
}

func (b *builder) codec(t reflect.Type) *codec {
	c := b.begun[t]
	if c == nil {
		c = &codec{goType: t, size: t.Size()}
		b.begun[t] = c
		c.encode = b.encoder(t)
		b.prepareDecoding(c)
	}
	return c
}

type structCodec struct {
	fields   []structField
	hidden   []fields.Field // hidden are the fields that are never written.
	pointers [][]int        // pointers has the index of each embedded pointer that leads to fields.
	err      error          // err says why the tags are unusable.

	hasRequired bool
}

type structField struct {
	fields.Field
	keyword             string // keyword is the name with its colon, and the space that follows.
	codec               *codec
	omitEmpty, required bool
	shortWay            shortWay
}

// variable returns the variable of this type at p.
func (c *codec) variable(p unsafe.Pointer) reflect.Value { return reflect.NewAt(c.goType, p).Elem() }

// address returns that of a variable.
func address(v reflect.Value) unsafe.Pointer { return unsafe.Pointer(v.UnsafeAddr()) }

func (b *builder) structOf(t reflect.Type) *structCodec {
	list, err := fields.Of(t)
	s := &structCodec{hidden: fields.Hidden(t), err: err}
	for _, f := range list {
		s.fields = append(s.fields, structField{
			Field:     f,
			keyword:   ":" + f.Name + " ",
			codec:     b.codec(f.Type),
			omitEmpty: f.Has("omitempty"),
			required:  f.Has("required"),
			shortWay:  shortWayOf(f),
		})
		s.pointers = append(s.pointers, f.Pointers...)
		s.hasRequired = s.hasRequired || f.Has("required")
	}
	slices.SortFunc(s.pointers, slices.Compare)
	s.pointers = slices.CompactFunc(s.pointers, slices.Equal)
	return s
}

// implements reports whether a variable of type t has the methods of I.
// Pointers and interfaces are followed first, so that nil is never called.
func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// receiver returns v as an I, which implements has vouched for.
func receiver[I any](v reflect.Value) I {
	if !v.CanAddr() {
		variable := reflect.New(v.Type()).Elem()
		variable.Set(v)
		v = variable
	}
	return v.Addr().Interface().(I)
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]()
}
