package jsonmap

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/internal/syntax/fields"
)

// This file reads another program's JSON schema as a type. Whatever has no type of Bond's is any, and the
// program then checks it for itself.

// maxFollowed bounds the references that are followed, as a few can stand for a vast type, or an endless one.
const maxFollowed = 200

// FromSchema takes a schema as package json decodes one.
func FromSchema(schema any) *Type {
	r := &schemaReader{root: schema}
	return r.read(schema, 0)
}

type schemaReader struct {
	root     any
	followed int
}

func (r *schemaReader) read(schema any, depth int) *Type {
	const maxDepth = 16
	s, _ := schema.(map[string]any)
	if depth > maxDepth {
		return AnyType
	}
	if ref, ok := s["$ref"].(string); ok {
		return r.read(r.follow(ref), depth+1)
	}
	if choices, ok := s["anyOf"].([]any); ok {
		return r.readChoice(choices, depth)
	}
	if names, ok := s["type"].([]any); ok {
		var choices []any
		for _, name := range names {
			choice := maps.Clone(s)
			choice["type"] = name
			choices = append(choices, choice)
		}
		return r.readChoice(choices, depth)
	}
	switch name, _ := s["type"].(string); name {
	case "string", "integer", "number", "boolean":
		return &Type{Kind: Kind(name)}
	case "array":
		return &Type{Kind: List, Elem: r.read(s["items"], depth+1)}
	case "object":
		return r.readObject(s, depth)
	}
	return AnyType
}

// follow returns nil unless the reference is to a part of the same schema.
func (r *schemaReader) follow(ref string) any {
	path, isLocal := strings.CutPrefix(ref, "#/")
	r.followed++
	if !isLocal || r.followed > maxFollowed {
		return nil
	}
	found := r.root
	for step := range strings.SplitSeq(path, "/") {
		members, _ := found.(map[string]any)
		found = members[step]
	}
	return found
}

// readChoice knows only the choice between one type and null.
func (r *schemaReader) readChoice(choices []any, depth int) *Type {
	others := slices.DeleteFunc(slices.Clone(choices), func(choice any) bool {
		s, _ := choice.(map[string]any)
		return s["type"] == "null"
	})
	if len(others) != 1 {
		return AnyType
	}
	t := r.read(others[0], depth+1)
	if len(choices) == 1 || t.Kind == Any {
		return t
	}
	return &Type{Kind: Optional, Elem: t}
}

func (r *schemaReader) readObject(s map[string]any, depth int) *Type {
	properties, hasProperties := s["properties"].(map[string]any)
	if !hasProperties && depth > 0 {
		return &Type{Kind: Map, Key: untypedMap.Key, Elem: r.read(s["additionalProperties"], depth+1)}
	}
	required, _ := s["required"].([]any)
	t := &Type{Kind: Record, IsOpen: true}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		f := Field{Name: t.freeKeyword(name), JSONName: name, Type: r.read(properties[name], depth+1), Doc: docOf(properties[name])}
		f.Required = slices.ContainsFunc(required, func(other any) bool { return other == name })
		t.Fields = append(t.Fields, f)
	}
	return t
}

// freeKeyword keeps a JSON name's spelling where KQML can, and tells apart those that differ only in case.
func (t *Type) freeKeyword(name string) string {
	plain := strings.Map(func(r rune) rune {
		if fields.IsName("x" + string(r)) {
			return r
		}
		return '-'
	}, name)
	if !fields.IsName(plain) {
		plain = "x" + plain
	}
	keyword := plain
	for n := 2; t.Field(keyword) != nil; n++ {
		keyword = plain + "-" + strconv.Itoa(n)
	}
	return keyword
}

func docOf(schema any) string {
	s, _ := schema.(map[string]any)
	doc, _ := s["description"].(string)
	choices, _ := s["enum"].([]any)
	var names []string
	for _, choice := range choices {
		if name, ok := choice.(string); ok {
			names = append(names, name)
		}
	}
	if names != nil {
		doc = strings.TrimSpace(doc + " One of: " + strings.Join(names, ", ") + ".")
	}
	return doc
}
