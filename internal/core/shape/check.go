package shape

import (
	"encoding"
	"fmt"
	"reflect"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// Check returns an error that names the field if the type has a part that could
// be written and not read back. What depends on the value is left to the exact
// form of kqml.Marshal.
func (s *Shape) Check() error {
	if s.goType.Kind() == reflect.Struct && !s.HasOwnForm() {
		return s.checkFields("", map[*Shape]bool{s: true}) // it may well have nothing to store
	}
	return s.check("", map[*Shape]bool{})
}

func (s *Shape) check(path string, seen map[*Shape]bool) error {
	if fault := s.fault(); fault != "" {
		return faultAt(path, fmt.Errorf("%v %s", s.goType, fault))
	}
	if seen[s] || s.writesItself {
		return nil
	}
	seen[s] = true
	if s.key != nil {
		if err := s.key.check(path, seen); err != nil {
			return err
		}
	}
	switch {
	case s.goType.Kind() == reflect.Pointer && s.elem.isOpaque() && !s.elem.HasOwnForm():
		return nil // a handle, such as a logger, that the program sets up again
	case s.elem != nil:
		return s.elem.check(path, seen)
	}
	return s.checkFields(path, seen)
}

func (s *Shape) checkFields(path string, seen map[*Shape]bool) error {
	if s.err != nil {
		return faultAt(path, s.err)
	}
	for _, f := range s.fields {
		if err := f.shape.check(join(path, f.Name), seen); err != nil {
			return err
		}
	}
	return nil
}

// fault says what is wrong with the type itself, or returns "".
func (s *Shape) fault() string {
	t := s.goType
	switch kind := t.Kind(); {
	case s.writesItself && s.readsItself:
		return ""
	case s.HasOwnForm():
		return s.halfFault()
	case kind == reflect.Interface && t.NumMethod() > 0:
		return "is an interface, and nothing would say which type to read"
	case kind == reflect.Chan, kind == reflect.Func, kind == reflect.UnsafePointer, kind == reflect.Complex64, kind == reflect.Complex128:
		return "has no KQML form"
	case kind == reflect.Map && s.key.holdsPointer():
		return "has pointers in its keys, which would come back as other keys"
	case s.isOpaque() && t.PkgPath() != "sync": // a lock holds no data
		return "has only unexported fields, and no methods to write and read them"
	}
	return ""
}

// halfFault judges a type that has one half of a marshaller. That is sound where
// the method agrees with the usual form, as for a string that checks itself.
func (s *Shape) halfFault() string {
	t := s.goType
	isBytes := t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]()
	isText := t.Kind() == reflect.String || isBytes
	isList := !isBytes && (t.Kind() == reflect.Struct || s.elem != nil)
	switch {
	case s.writesItself && s.isOpaque(), s.writesItself && !implements[kqml.Marshaler](t) && !isText:
		return "has a method to write it, but none to read it"
	case s.readsItself && s.isOpaque(), implements[encoding.TextUnmarshaler](t) && !implements[kqml.Unmarshaler](t) && isList:
		return "has a method to read it, but none to write it"
	}
	return ""
}

// isOpaque reports whether the type is a struct that holds data, all of it in
// unexported fields.
func (s *Shape) isOpaque() bool {
	if s.goType.Kind() != reflect.Struct || s.goType.Size() == 0 || len(s.fields) > 0 || s.err != nil {
		return false
	}
	for f := range s.goType.Fields() {
		if f.Tag.Get("kqml") == "-" { // its author has said what to leave out
			return false
		}
	}
	return true
}

// holdsPointer reports whether comparing two keys of this type compares pointers.
func (s *Shape) holdsPointer() bool {
	if s.HasOwnForm() {
		return false
	}
	if s.goType.Kind() == reflect.Pointer {
		return true
	}
	for _, f := range s.fields {
		if len(f.Pointers) > 0 || f.shape.holdsPointer() {
			return true
		}
	}
	return s.elem != nil && s.elem.holdsPointer()
}

func faultAt(path string, err error) error {
	if path == "" {
		return err
	}
	return &kqml.FieldError{Path: path, Err: err}
}

func join(path, name string) string {
	return strings.TrimPrefix(path+"."+name, ".")
}
