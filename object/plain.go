package object

import (
	"encoding"
	"reflect"
	"slices"

	"github.com/bondkqml/bond/kqml"
)

// A sizer exists for each plain type: one that a local message can carry as it
// is, because copying it shares nothing that can change and gives what the
// text form would. Other types go through text, so that neither side can alter
// the other's data.
type sizer struct {
	fixed   int
	strings [][]int // the index of each string within the type
}

// newSizer returns nil if t is not plain.
func newSizer(t reflect.Type) *sizer {
	s := &sizer{fixed: int(t.Size())}
	if !s.visit(t, nil) {
		return nil
	}
	return s
}

func (s *sizer) visit(t reflect.Type, index []int) bool {
	switch kind := t.Kind(); {
	case marshalsItself(t):
		return false
	case kind == reflect.String:
		s.strings = append(s.strings, index)
		return true
	case kind == reflect.Struct:
		for f := range t.Fields() {
			if !f.IsExported() || f.Tag.Get("kqml") == "-" || !s.visit(f.Type, slices.Concat(index, f.Index)) {
				return false
			}
		}
		return true
	default:
		return reflect.Bool <= kind && kind <= reflect.Float64
	}
}

// size returns the bytes held by the struct that p points to.
func (s *sizer) size(p any) int {
	size, v := s.fixed, reflect.ValueOf(p).Elem()
	for _, index := range s.strings {
		size += v.FieldByIndex(index).Len()
	}
	return size
}

func marshalsItself(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[kqml.Marshaler](), reflect.TypeFor[encoding.TextMarshaler](),
		reflect.TypeFor[kqml.Unmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}, reflect.PointerTo(t).Implements)
}
