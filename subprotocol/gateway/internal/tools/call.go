package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// This file carries out the call of a tool.

func (t *tool) doAction(ctx context.Context, s *Server, arguments map[string]any) (json.RawMessage, error) {
	at, err := t.addressOf(arguments[objectArgument])
	if err != nil {
		return nil, err
	}
	delete(arguments, objectArgument)
	if own, isGiven := arguments[displacedArgument]; isGiven && t.actions[0].arguments.Field(objectArgument) != nil {
		delete(arguments, displacedArgument)
		arguments[objectArgument] = own
	}
	target, err := s.catalog.Target(ctx, callerOf(ctx), at)
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(target.Kind, t.kind) {
		return nil, fault.Errorf(object.ErrBadArgument, "object: %s is a %s, and this tool is for a %s", at, target.Kind, t.kind)
	}
	a, err := actionOf(target, t.actions[0].name)
	if err != nil {
		return nil, err
	}
	return a.do(ctx, arguments)
}

// addressOf takes a text for an id, unless it names one of the tool's other objects.
func (t *tool) addressOf(given any) (exposure.Address, error) {
	if given == nil && len(t.objects) == 1 && !t.objects[0].IsFamily {
		return t.objects[0].Address, nil
	}
	if number, isNumber := given.(json.Number); isNumber { // A model may well write an order's id so.
		given = number.String()
	}
	name, isText := given.(string)
	if !isText {
		return exposure.Address{}, fault.Errorf(object.ErrBadArgument, "object: it is required, and must be a string that says which %s is meant", t.kind)
	}
	at := exposure.Address{ID: name}
	for _, o := range t.objects {
		if o.Address.Family == "" && strings.EqualFold(o.Address.ID, name) {
			return o.Address, nil
		}
		at.Family = cmp.Or(at.Family, o.Address.Family)
	}
	return at, nil
}

// call handles every tool. Whatever goes wrong is told to the model, which may then do better.
func (s *Server) call(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	result, err := s.do(withMeta(ctx, request.Params.Meta), request.Params)
	if err != nil {
		f := exposure.FailureOf(err)
		text := fmt.Sprintf("[%s] %s", f.Code, f.Detail)
		if f.Code == object.ErrTimeout || f.Code == object.ErrUnreachable && object.MayHaveRun(err) {
			text += ". It may have been carried out, so check before you repeat it."
		}
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
	}
	structured := `{"result":` + string(result) + "}"
	if string(result) == "null" && !s.mayBeNull(request.Params.Name) {
		structured = "{}"
	}
	return &mcp.CallToolResult{StructuredContent: json.RawMessage(structured), Content: []mcp.Content{&mcp.TextContent{Text: structured}}}, nil
}

// mayBeNull reports whether a tool's schema takes that. An optional result is left out instead.
func (s *Server) mayBeNull(name string) bool {
	t := s.menu.Load().tools[name]
	return t == nil || t.kind == "" || t.actions[0].result.Kind == jsonmap.Any
}

func (s *Server) do(ctx context.Context, params *mcp.CallToolParamsRaw) (json.RawMessage, error) {
	t := s.menu.Load().tools[params.Name]
	if t == nil {
		return nil, fault.Errorf(object.ErrUnknownOperation, "this tool has just gone, with its objects")
	}
	given, err := jsonmap.Decode(params.Arguments)
	arguments, isObject := given.(map[string]any)
	if err != nil || !isObject && given != nil {
		return nil, fault.Errorf(object.ErrBadArgument, "the arguments must be a JSON object")
	}
	if arguments == nil {
		arguments = map[string]any{}
	}
	return t.do(ctx, s, arguments)
}

// withMeta takes a trace context from a request's _meta, where MCP has it.
func withMeta(ctx context.Context, meta mcp.Meta) context.Context {
	parent, _ := meta["traceparent"].(string)
	state, _ := meta["tracestate"].(string)
	return object.WithTrace(ctx, parent, state)
}
