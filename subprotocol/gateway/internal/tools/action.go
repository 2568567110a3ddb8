package tools

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// An action is one thing that a model can do with an object: use an operation, or get or set properties.
type action struct {
	name, doc         string
	arguments, result *jsonmap.Type
	isQuestion        bool

	isOpenTo func(exposure.Caller, exposure.Listed) bool
	do       func(ctx context.Context, arguments map[string]any) (json.RawMessage, error)
}

// actionsOf leaves out events, which a tool cannot give.
func actionsOf(t *exposure.Target) (all []action) {
	for _, op := range t.Operations {
		if !op.IsEvent() {
			all = append(all, operationAction(t, op))
		}
	}
	if t.Properties != nil {
		all = append(all, getAction(t))
	}
	if t.MaySet {
		all = append(all, setAction(t))
	}
	return all
}

// actionOf returns the one with a name, or an error that lists those that there are.
func actionOf(t *exposure.Target, name string) (action, error) {
	op, err := t.Find(name)
	if err == nil {
		return operationAction(t, op), nil
	}
	all := actionsOf(t)
	if i := slices.IndexFunc(all, func(a action) bool { return a.name == name }); i >= 0 {
		return all[i], nil
	}
	return action{}, err
}

func operationAction(t *exposure.Target, op *exposure.Operation) action {
	a := action{name: op.Name, doc: op.Doc, arguments: op.Arguments, result: op.Result, isQuestion: op.IsQuestion()}
	if op.IsStream() {
		a.result = &jsonmap.Type{Kind: jsonmap.List, Elem: op.Result}
	}
	a.isOpenTo = func(caller exposure.Caller, o exposure.Listed) bool { return caller.May(o, op) }
	a.do = func(ctx context.Context, arguments map[string]any) (json.RawMessage, error) {
		return t.Call(ctx, callerOf(ctx), op, arguments)
	}
	return a
}

// freeName gives way to an operation that the object has by that name.
func freeName(t *exposure.Target, name string) string {
	if t.Operation(name) != nil {
		return "property-access." + name
	}
	return name
}

var noFields = &jsonmap.Type{Kind: jsonmap.Record}

func getAction(t *exposure.Target) action {
	a := action{name: freeName(t, "get"), doc: "Reads its properties.", arguments: noFields, result: t.Properties, isQuestion: true}
	a.isOpenTo = exposure.Caller.MayGet
	a.do = func(ctx context.Context, arguments map[string]any) (json.RawMessage, error) {
		if _, err := noFields.ToKQML(arguments); err != nil {
			return nil, fault.New(object.ErrBadArgument, err.Error())
		}
		return t.Get(ctx, callerOf(ctx))
	}
	return a
}

var setArguments = &jsonmap.Type{Kind: jsonmap.Record, Fields: []jsonmap.Field{
	{Name: "property", JSONName: "property", Type: &jsonmap.Type{Kind: jsonmap.String}, Required: true, Doc: "The name of the property."},
	{Name: "value", JSONName: "value", Type: jsonmap.AnyType, Required: true, Doc: "Its new value."},
}}

func setAction(t *exposure.Target) action {
	a := action{name: freeName(t, "set"), doc: "Changes one of its properties.", arguments: setArguments, result: noFields}
	a.isOpenTo = exposure.Caller.MaySet
	a.do = func(ctx context.Context, arguments map[string]any) (json.RawMessage, error) {
		property, isText := arguments["property"].(string)
		value, hasValue := arguments["value"]
		if !isText || !hasValue || len(arguments) > 2 {
			return nil, fault.Errorf(object.ErrBadArgument, "give property, which is a string, and value")
		}
		return json.RawMessage("{}"), t.Set(ctx, callerOf(ctx), property, value)
	}
	return a
}
