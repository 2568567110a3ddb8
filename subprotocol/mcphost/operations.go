package mcphost

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// This file declares a server's tools as operations.

// A tool is one of the server's.
type tool struct {
	name              string
	arguments, result *jsonmap.Type // The result is nil unless the tool has a schema for that.
}

// offer gives the object these tools, or with nil, says that they are not known yet. A kind cannot change, so
// other tools take another object.
func (s *server) offer(ctx context.Context, tools []*mcp.Tool) error {
	text, err := json.Marshal(tools)
	if err != nil || string(text) == s.tools {
		return err
	}
	kind, err := s.kindWith(tools)
	if err != nil {
		return err
	}
	if err := s.removeWhenIdle(ctx); err != nil {
		return err
	}
	s.tools = ""
	if s.object, err = s.exe.Add(s.config.Name, kind, s); err == nil {
		s.tools = string(text)
	}
	return err
}

// removeWhenIdle waits until no call is open, as those would end with their object.
func (s *server) removeWhenIdle(ctx context.Context) error {
	for s.object != nil {
		isIdle := false
		err := s.object.Do(ctx, func(context.Context) error {
			isIdle = s.unanswered.Load() == 0
			if isIdle {
				s.object.Remove()
			}
			return nil
		})
		if isIdle || errors.Is(err, object.ErrUnknownReceiver) {
			s.object = nil
		} else if err := blocking.Sleep(ctx, replacePause); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) kindWith(tools []*mcp.Tool) (*object.Kind, error) {
	if tools == nil {
		return object.NewKind(s.config.Name, object.Default((*server).refuseUnknown))
	}
	spoken := object.NewSubprotocol(s.config.Name, object.Doc("The tools of an MCP server."))
	options := []object.Option{object.Speaks(spoken)}
	taken := map[string]bool{}
	for _, described := range tools {
		if !names.IsValid(described.Name) || taken[fold.Case(described.Name)] {
			s.exe.Logger().Warn("a tool is left out, as KQML cannot tell it by its name", "object", s.config.Name, "tool", described.Name)
			continue
		}
		taken[fold.Case(described.Name)] = true
		options = append(options, handlerFor(spoken, described))
	}
	return object.NewKind(s.config.Name, options...)
}

// refuseUnknown stands in for the tools of a server that has never answered.
func (s *server) refuseUnknown(context.Context, *object.Request) error {
	_, err := s.connected()
	return cmp.Or(err, fault.Errorf(object.ErrBusy, "%s has just started", s.config.Name))
}

func handlerFor(spoken *object.Subprotocol, described *mcp.Tool) object.Option {
	t := &tool{name: described.Name, arguments: jsonmap.FromSchema(described.InputSchema)}
	if t.arguments.Kind != jsonmap.Record {
		t.arguments = &jsonmap.Type{Kind: jsonmap.Record}
	}
	if described.OutputSchema != nil {
		t.result = jsonmap.FromSchema(described.OutputSchema)
	}
	declare := object.Achieve[kqml.Value, kqml.Value]
	if described.Annotations != nil && described.Annotations.ReadOnlyHint {
		declare = object.Ask[kqml.Value, kqml.Value]
	}
	op := declare(spoken, t.name, object.Doc(strings.ToValidUTF8(described.Description, "")), object.Signature(t.signature()))
	return object.HandleRequest(op, func(s *server, ctx context.Context, content kqml.Value, r *object.Request) error {
		return s.begin(ctx, t, content, r)
	})
}

func (t *tool) signature() kqml.Value {
	var signature struct {
		Arguments []subprotocol.Argument
		Result    kqml.Value
	}
	for _, f := range t.arguments.Fields {
		argument := subprotocol.Argument{Name: kqml.Symbol(f.Name), Type: f.Type.Value(), Required: f.Required, Doc: f.Doc}
		signature.Arguments = append(signature.Arguments, argument)
	}
	signature.Result = cmp.Or(t.result, jsonmap.AnyType).Value()
	v, _ := kqml.Marshal(signature) // Text that has come as JSON is UTF-8.
	return v
}
