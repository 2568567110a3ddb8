// Package jsonmap is the one mapping between KQML and JSON. It goes by the types in an object's
// description, and also writes those as JSON schemas and reads them back.
package jsonmap

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// A Kind is the first word of a described type.
type Kind string

// The kinds. A message or a pattern counts as Any, since text must never become structure.
const (
	Any      Kind = "any"
	Integer  Kind = "integer"
	Number   Kind = "number"
	Boolean  Kind = "boolean"
	String   Kind = "string"
	Symbol   Kind = "symbol"
	Bytes    Kind = "bytes"
	Duration Kind = "duration"
	Time     Kind = "time"
	List     Kind = "list"
	Map      Kind = "map"
	Optional Kind = "optional"
	Record   Kind = "record"
)

// MaxDepth bounds the levels of a value, and of a type.
const MaxDepth = 100

// A Type is never changed once it is made.
type Type struct {
	Kind   Kind
	Key    *Type // This is set for a map.
	Elem   *Type // This is set for a list, a map and an optional.
	Fields []Field
	IsOpen bool // The JSON of this record may have other members too.

	isSecret func(name string) bool // This may be nil.
}

// A Field is part of a record.
type Field struct {
	Name     string // This is its keyword, without the colon.
	JSONName string
	Type     *Type
	Doc      string
	Required bool
}

// AnyType takes every value.
var AnyType = &Type{Kind: Any}

// Parse reads a type as a description writes it. The zero Value is any.
func Parse(v kqml.Value) (*Type, error) { return parse(v, 0) }

func parse(v kqml.Value, depth int) (t *Type, err error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("a type may have %d levels at most", MaxDepth)
	}
	if v.Kind() != kqml.KindList {
		return parseWord(v)
	}
	t = &Type{Kind: Kind(strings.ToLower(v.At(0).String()))}
	switch {
	case (t.Kind == List || t.Kind == Optional) && v.Len() == 2:
		t.Elem, err = parse(v.At(1), depth+1)
	case t.Kind == Map && v.Len() == 3:
		if t.Key, err = parse(v.At(1), depth+1); err == nil {
			t.Elem, err = parse(v.At(2), depth+1)
		}
	case t.Kind == Record:
		t.Fields, err = parseFields(v, depth)
	default:
		err = errNoType(v)
	}
	return t, err
}

func parseWord(v kqml.Value) (*Type, error) {
	switch kind := Kind(strings.ToLower(v.String())); kind {
	case "", Any, "message", "pattern":
		return AnyType, nil
	case Integer, Number, Boolean, String, Symbol, Bytes, Duration, Time:
		return &Type{Kind: kind}, nil
	default:
		return nil, errNoType(v)
	}
}

func parseFields(v kqml.Value, depth int) (fields []Field, err error) {
	for keyword, written := range v.Params() {
		f := Field{Name: keyword[1:], JSONName: keyword[1:]}
		if f.Type, err = parse(written, depth+1); err != nil {
			return nil, err
		}
		fields = append(fields, f)
	}
	if v.Len() != 1+2*len(fields) {
		return nil, errNoType(v)
	}
	return fields, nil
}

func errNoType(v kqml.Value) error {
	return fmt.Errorf("%.80s is not a type, such as string, integer, any, (list string) or (record :name string)", v)
}

// Value writes the type as a description does.
func (t *Type) Value() kqml.Value {
	items := []kqml.Value{kqml.Word(string(t.Kind))}
	switch t.Kind {
	case Map:
		items = append(items, t.Key.Value(), t.Elem.Value())
	case List, Optional:
		items = append(items, t.Elem.Value())
	case Record:
		for _, f := range t.Fields {
			items = append(items, kqml.Word(":"+f.Name), f.Type.Value())
		}
	default:
		return items[0]
	}
	return kqml.List(items...)
}

// Hiding returns a type that never shows a field or a key whose name is secret, at any depth.
func (t *Type) Hiding(isSecret func(name string) bool) *Type {
	if t == nil {
		return nil
	}
	hidden := *t
	hidden.isSecret = isSecret
	hidden.Elem = t.Elem.Hiding(isSecret)
	hidden.Fields = slices.Clone(t.Fields)
	for i := range hidden.Fields {
		hidden.Fields[i].Type = hidden.Fields[i].Type.Hiding(isSecret)
	}
	return &hidden
}

func (t *Type) hides(name string) bool { return t.isSecret != nil && t.isSecret(name) }

// untyped returns any, for a part of t.
func (t *Type) untyped() *Type { return &Type{Kind: Any, isSecret: t.isSecret} }

// Field returns the one with a keyword, or nil. Case is ignored.
func (t *Type) Field(name string) *Field {
	return t.findField(name, func(f *Field) string { return f.Name })
}

// findField prefers an exact match, as JSON can have two names that differ only in case.
func (t *Type) findField(name string, nameOf func(*Field) string) (found *Field) {
	for i := range t.Fields {
		f := &t.Fields[i]
		if nameOf(f) == name {
			return f
		}
		if found == nil && strings.EqualFold(nameOf(f), name) {
			found = f
		}
	}
	return found
}

// hasTextKeys reports whether a map can be a JSON object. Any other is a list of pairs there too.
func (t *Type) hasTextKeys() bool {
	return !slices.Contains([]Kind{Any, List, Map, Optional, Record}, t.Key.Kind)
}

// An Error says which part of a value does not fit its type.
type Error struct {
	Path    string // This is as in lines[2].price, and is empty for the whole.
	Problem string
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Problem
	}
	return e.Path + ": " + e.Problem
}

// within puts a field's name, or an index in brackets, before the path.
func (e *Error) within(step string) *Error {
	if e.Path != "" && e.Path[0] != '[' {
		step += "."
	}
	return &Error{Path: step + e.Path, Problem: e.Problem}
}

func problem(format string, args ...any) *Error { return &Error{Problem: fmt.Sprintf(format, args...)} }

var errTooDeep = problem("it is nested too deeply: the limit is %d levels", MaxDepth)

// objectTag begins an object of no particular type that (:key value ...) cannot stand for: one that is empty,
// or has a key that is no plain name. Its members follow as pairs.
const objectTag = "json-object"
