package mcphost

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// This file carries one call to the server, and its answer back.

// ErrTool is the code of an error that a tool reports.
const ErrTool object.Code = "tool-error"

// begin runs as a handler, and leaves the waiting to a goroutine, so that calls run side by side.
func (s *server) begin(ctx context.Context, t *tool, content kqml.Value, r *object.Request) error {
	params, err := t.params(ctx, content)
	if err != nil {
		return core.JobOf(ctx).RefuseBeforeHandler(err)
	}
	c, err := s.connected()
	if err != nil {
		return core.JobOf(ctx).RefuseBeforeHandler(err)
	}
	select {
	case s.places <- struct{}{}:
	default:
		return core.JobOf(ctx).RefuseBeforeHandler(fault.Errorf(object.ErrBusy, "%s is busy: its limit is %d calls at once", s.config.Name, cap(s.places)))
	}
	wanted, err := r.Keep()
	if err != nil {
		<-s.places
		return err
	}
	deadline := time.Now().Add(s.config.Timeout)
	if callers, hasOne := object.Deadline(ctx); hasOne && callers.Before(deadline) {
		deadline = callers
	}
	s.unanswered.Add(1)
	s.exe.Go(func(context.Context) {
		defer s.unanswered.Add(-1)
		defer r.Release()
		ctx, cancel := context.WithDeadline(c.ctx, deadline)
		defer cancel()
		defer context.AfterFunc(wanted, cancel)() // The server is told of a call that is discarded.
		result, err := s.call(ctx, c, t, params)
		<-s.places // Its caller may be back as soon as it has the answer.
		if err == nil {
			err = inside.Request(r).Answer(&result)
		}
		if err != nil {
			r.Fail(err)
		}
	})
	return nil
}

// params gives each argument the server's spelling.
func (t *tool) params(ctx context.Context, content kqml.Value) (*mcp.CallToolParams, error) {
	if err := t.checkKeywords(content); err != nil {
		return nil, fault.Errorf(object.ErrBadArgument, "%s: %v", t.name, err)
	}
	arguments, err := t.arguments.ToJSON(content)
	if err != nil {
		return nil, fault.Errorf(object.ErrBadArgument, "%s: %v", t.name, err)
	}
	params := &mcp.CallToolParams{Name: t.name, Arguments: arguments}
	if parent, state := object.TraceOf(ctx); parent != "" {
		params.Meta = mcp.Meta{"traceparent": parent}
		if state != "" {
			params.Meta["tracestate"] = state
		}
	}
	return params, nil
}

// checkKeywords catches a misspelt one, which most servers would pass over in silence.
func (t *tool) checkKeywords(content kqml.Value) error {
	var known []string
	for _, f := range t.arguments.Fields {
		if f.Required && content.Get(f.Name).IsZero() {
			return fmt.Errorf("it needs :%s", f.Name)
		}
		known = append(known, ":"+f.Name)
	}
	for keyword := range content.Params() {
		if len(known) > 0 && t.arguments.Field(keyword[1:]) == nil {
			return fmt.Errorf("unknown keyword %.80s; it takes %s", keyword, strings.Join(known, " "))
		}
	}
	return nil
}

func (s *server) call(ctx context.Context, c *connection, t *tool, params *mcp.CallToolParams) (kqml.Value, error) {
	result, err := c.session.CallTool(ctx, params)
	if err != nil {
		return kqml.Value{}, s.explain(ctx, c, err)
	}
	text, isAllText := textOf(result)
	if result.IsError {
		return kqml.Value{}, fault.New(ErrTool, cmp.Or(text, t.name+" has failed"))
	}
	var written []byte
	switch {
	case result.StructuredContent != nil:
		written = structuredOf(result, text)
	case isAllText:
		return kqml.String(text), nil
	default:
		if written, err = json.Marshal(result.Content); err != nil {
			return kqml.Value{}, err
		}
	}
	value, err := jsonmap.Decode(written)
	if err != nil {
		return kqml.Value{}, err
	}
	v, err := cmp.Or(t.result, jsonmap.AnyType).ToKQML(value)
	if err != nil {
		return v, fault.Errorf(object.ErrFailed, "the result of %s does not fit its schema: %v", t.name, err)
	}
	return v, nil
}

// sdkCodes are those of the errors that the SDK makes for itself, when a connection is closing or a request
// cannot be sent.
var sdkCodes = []int64{-32003, -32004, -32005}

func (s *server) explain(ctx context.Context, c *connection, err error) error {
	name := s.config.Name
	refusal, isRefusal := errors.AsType[*jsonrpc.Error](err)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fault.Errorf(object.ErrTimeout, "the MCP server %s has not answered in time", name)
	case ctx.Err() != nil && c.ctx.Err() == nil:
		return fault.Errorf(object.ErrClosed, "the call has been given up")
	case isRefusal && refusal.Code == jsonrpc.CodeInvalidParams:
		return fault.New(object.ErrBadArgument, refusal.Message)
	case isRefusal && !slices.Contains(sdkCodes, refusal.Code):
		return fault.New(object.ErrFailed, refusal.Message)
	}
	c.suspect()
	return fault.Errorf(object.ErrUnreachable, "the MCP server %s has failed during the call: %s", name, s.shown(cmp.Or(context.Cause(c.ctx), err)))
}

func textOf(result *mcp.CallToolResult) (text string, isAll bool) {
	var parts []string
	for _, content := range result.Content {
		if part, isText := content.(*mcp.TextContent); isText {
			parts = append(parts, part.Text)
		}
	}
	return strings.Join(parts, "\n"), len(parts) == len(result.Content)
}

// structuredOf prefers the copy that a server gives as text, because the SDK has rounded the numbers of
// the other to 53 bits.
func structuredOf(result *mcp.CallToolResult, text string) []byte {
	var rounded any
	if json.Unmarshal([]byte(text), &rounded) == nil && reflect.DeepEqual(rounded, result.StructuredContent) {
		return []byte(text)
	}
	written, _ := json.Marshal(result.StructuredContent) // It has come as JSON.
	return written
}
