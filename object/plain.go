package object

import (
	"encoding"
	"reflect"
	"slices"
	"unsafe"

	"github.com/bondkqml/bond/kqml"
)

// A sizer exists for each plain type: one that a local message can carry as it
// is, because copying it shares nothing that can change and gives what the
// text form would. Other types go through text, so that neither side can alter
// the other's data.
type sizer struct {
	fixed   int
	strings []uintptr // the offset of each string within the type
}

// newSizer returns nil if t is not plain.
func newSizer(t reflect.Type) *sizer {
	s := &sizer{fixed: int(t.Size())}
	if !s.visit(t, 0) {
		return nil
	}
	return s
}

func (s *sizer) visit(t reflect.Type, offset uintptr) bool {
	switch kind := t.Kind(); {
	case marshalsItself(t):
		return false
	case kind == reflect.String:
		s.strings = append(s.strings, offset)
		return true
	case kind == reflect.Struct:
		for f := range t.Fields() {
			if !f.IsExported() || f.Tag.Get("kqml") == "-" || !s.visit(f.Type, offset+f.Offset) {
				return false
			}
		}
		return true
	default:
		return reflect.Bool <= kind && kind <= reflect.Float64
	}
}

// size returns the bytes held by the value at p, which has the sizer's type.
func (s *sizer) size(p unsafe.Pointer) int {
	size := s.fixed
	for _, offset := range s.strings {
		size += len(*(*string)(unsafe.Add(p, offset)))
	}
	return size
}

func marshalsItself(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[kqml.Marshaler](), reflect.TypeFor[encoding.TextMarshaler](),
		reflect.TypeFor[kqml.Unmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}, reflect.PointerTo(t).Implements)
}
