package tools

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// This file has the three tools that stand for all others, where those would be too many.

// maxFound bounds the answer of find, which a model has to read.
const maxFound = 200

func generalTools() map[string]*tool {
	text := func(doc string) *jsonmap.Schema { return &jsonmap.Schema{Type: "string", Description: doc} }
	takes := func(properties map[string]*jsonmap.Schema, required ...string) *jsonmap.Schema {
		return &jsonmap.Schema{Type: "object", Properties: properties, Required: required}
	}
	which := text("A name that find has given. For a family such as account/*, put any id in place of the *.")
	return map[string]*tool{
		"find": {do: find, readsMenu: true, described: newTool("find",
			"Lists the objects that can be used, with their kinds. Use describe next.",
			takes(map[string]*jsonmap.Schema{"match": text("A part of a name, a kind or a description.")}), jsonmap.AnyType, true)},
		"describe": {do: describe, readsMenu: true, described: newTool("describe",
			"Lists an object's operations, with the schemas of their arguments and results. Use call next.",
			takes(map[string]*jsonmap.Schema{"object": which}, "object"), jsonmap.AnyType, true)},
		"call": {do: call, described: newTool("call",
			"Uses an operation that describe has given.",
			takes(map[string]*jsonmap.Schema{
				"object":    which,
				"operation": text("The name of the operation."),
				"arguments": {Type: "object", Description: "Its arguments."},
			}, "object", "operation"), jsonmap.AnyType, false)},
	}
}

func openActions(ctx context.Context, o exposure.Listed) (open []action) {
	for _, a := range actionsOf(o.Target) {
		if a.isOpenTo(callerOf(ctx), o) {
			open = append(open, a)
		}
	}
	return open
}

func find(ctx context.Context, s *Server, arguments map[string]any) (json.RawMessage, error) {
	type found struct {
		Object string `json:"object"`
		Kind   string `json:"kind"`
		Doc    string `json:"doc,omitempty"`
	}
	var answer struct {
		Objects []found `json:"objects"`
		LeftOut int     `json:"left-out,omitempty"`
	}
	answer.Objects = []found{}
	match, _ := arguments["match"].(string)
	for _, o := range s.menu.Load().objects {
		words := strings.ToLower(o.Name() + " " + o.Kind + " " + o.Doc)
		switch {
		case !strings.Contains(words, strings.ToLower(match)) || len(openActions(ctx, o)) == 0:
		case len(answer.Objects) < maxFound:
			answer.Objects = append(answer.Objects, found{o.Name(), o.Kind, o.Doc})
		default:
			answer.LeftOut++
		}
	}
	return json.Marshal(answer)
}

func textArgument(arguments map[string]any, name string) (string, error) {
	text, ok := arguments[name].(string)
	if !ok {
		return "", fault.Errorf(object.ErrBadArgument, "%s: it is required, and must be a string", name)
	}
	return text, nil
}

func describe(ctx context.Context, s *Server, arguments map[string]any) (json.RawMessage, error) {
	type operation struct {
		Name      string          `json:"name"`
		Doc       string          `json:"doc,omitempty"`
		ReadOnly  bool            `json:"read-only"`
		Arguments *jsonmap.Schema `json:"arguments"`
		Result    *jsonmap.Schema `json:"result"`
	}
	name, err := textArgument(arguments, objectArgument)
	if err != nil {
		return nil, err
	}
	var t exposure.Listed
	for _, o := range s.menu.Load().objects {
		if o.IsFamily && o.Name() == name && len(openActions(ctx, o)) > 0 {
			t = o
		}
	}
	if t.Target == nil {
		if t.Target, err = s.catalog.Target(ctx, callerOf(ctx), exposure.AddressOf(name)); err != nil {
			return nil, err
		}
	}
	all := []operation{}
	for _, a := range openActions(ctx, t) {
		all = append(all, operation{a.name, a.doc, a.isQuestion, a.arguments.InputSchema(), a.result.OutputSchema()})
	}
	return json.Marshal(map[string]any{"kind": t.Kind, "doc": t.Doc, "operations": all})
}

func call(ctx context.Context, s *Server, arguments map[string]any) (json.RawMessage, error) {
	name, err := textArgument(arguments, objectArgument)
	if err != nil {
		return nil, err
	}
	operation, err := textArgument(arguments, "operation")
	if err != nil {
		return nil, err
	}
	own, isObject := arguments["arguments"].(map[string]any)
	if !isObject && arguments["arguments"] != nil {
		return nil, fault.Errorf(object.ErrBadArgument, "arguments: it must be an object")
	}
	if strings.HasSuffix(name, "/*") {
		return nil, fault.Errorf(object.ErrBadArgument, "object: put an id in place of the *")
	}
	t, err := s.catalog.Target(ctx, callerOf(ctx), exposure.AddressOf(name))
	if err != nil {
		return nil, err
	}
	a, err := actionOf(t, operation)
	if err != nil {
		return nil, err
	}
	return a.do(ctx, own)
}
