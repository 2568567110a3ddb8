// Package shape describes a Go type as package kqml reads it. From that it tells
// whether values of the type can be stored, makes their maps writable, keeps the
// fields of a stored text that the type lacks, and copies values for local calls.
package shape

import (
	"encoding"
	"reflect"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
)

// A Shape describes one type. It is built once and then only read.
type Shape struct {
	goType reflect.Type
	size   uintptr
	key    *Shape  // of a map
	elem   *Shape  // of a map, slice, array or pointer
	fields []field // of a struct
	err    error   // a struct's tags are unusable

	writesItself bool
	readsItself  bool
	holdsMap     bool // at any depth
	copyRule     copyRule
}

type field struct {
	fields.Field
	shape     *Shape
	omitEmpty bool
}

var shapes sync.Map // reflect.Type to *Shape

// Of returns the shape of t.
func Of(t reflect.Type) *Shape {
	if s, ok := shapes.Load(t); ok {
		return s.(*Shape)
	}
	all := map[reflect.Type]*Shape{}
	root := build(t, all)
	for _, s := range all {
		s.holdsMap = s.reachesMap(map[*Shape]bool{})
		s.copyRule = s.chooseCopyRule()
	}
	shapes.Store(t, root)
	return root
}

func build(t reflect.Type, begun map[reflect.Type]*Shape) *Shape {
	if s := begun[t]; s != nil {
		return s
	}
	s := &Shape{
		goType:       t,
		size:         t.Size(),
		writesItself: implements[kqml.Marshaler](t) || implements[encoding.TextMarshaler](t),
		readsItself:  implements[kqml.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t),
	}
	begun[t] = s
	switch t.Kind() {
	case reflect.Map:
		s.key = build(t.Key(), begun)
		s.elem = build(t.Elem(), begun)
	case reflect.Slice, reflect.Array, reflect.Pointer:
		s.elem = build(t.Elem(), begun)
	case reflect.Struct:
		var all []fields.Field
		all, s.err = fields.Of(t)
		for _, f := range all {
			s.fields = append(s.fields, field{f, build(f.Type, begun), f.Has("omitempty")})
		}
	}
	return s
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// HasOwnForm reports whether the type writes or reads itself, so that its text
// need not follow its fields.
func (s *Shape) HasOwnForm() bool { return s.writesItself || s.readsItself }

// field returns the field that a keyword such as :total names, or nil.
func (s *Shape) field(keyword string) *field {
	for i := range s.fields {
		if strings.EqualFold(s.fields[i].Name, keyword[1:]) {
			return &s.fields[i]
		}
	}
	return nil
}

func (s *Shape) reachesMap(seen map[*Shape]bool) bool {
	if s == nil || seen[s] {
		return false
	}
	seen[s] = true
	for _, f := range s.fields {
		if f.shape.reachesMap(seen) {
			return true
		}
	}
	return s.key != nil || s.elem.reachesMap(seen)
}

// MakeMaps replaces each nil map in the variable v, which has just been
// unmarshalled, with an empty one.
func (s *Shape) MakeMaps(v reflect.Value) { s.makeMaps(v, true) }

// makeMaps follows no reference within a type that reads itself, as that may
// lead to shared data, or round a cycle.
func (s *Shape) makeMaps(v reflect.Value, follow bool) {
	if !s.holdsMap {
		return
	}
	follow = follow && !s.readsItself
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for _, f := range s.fields {
			if value := fields.Reach(v, f.Index, false); value.IsValid() {
				f.shape.makeMaps(value, follow)
			}
		}
	case kind == reflect.Map && v.IsNil():
		v.Set(reflect.MakeMap(s.goType))
	case !follow || !s.elem.holdsMap:
	case kind == reflect.Map:
		elem := reflect.New(s.elem.goType).Elem() // a map's own elements cannot be set
		for key, value := range v.Seq2() {
			elem.Set(value)
			s.elem.makeMaps(elem, follow)
			v.SetMapIndex(key, elem)
		}
	case kind == reflect.Pointer:
		if !v.IsNil() {
			s.elem.makeMaps(v.Elem(), follow)
		}
	default:
		for i := range v.Len() {
			s.elem.makeMaps(v.Index(i), follow)
		}
	}
}
