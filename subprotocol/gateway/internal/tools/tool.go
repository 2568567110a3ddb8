package tools

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// This file makes a tool of each action of each kind.

const (
	// maxTools is how many a host is sure to take. Beyond that, three stand for them all.
	maxTools = 40

	// maxName leaves room for a host's own prefix, within what the APIs of models allow.
	maxName = 40

	// maxChoices is how many objects a schema lists.
	maxChoices = 20

	objectArgument = "object"

	// displacedArgument stands for an operation's own argument that is named object.
	displacedArgument = "object_"
)

// A tool is never changed once it is in use.
type tool struct {
	described *mcp.Tool
	do        func(ctx context.Context, s *Server, arguments map[string]any) (json.RawMessage, error)
	readsMenu bool

	// These are set for the tool of an action. Each object has its own action, and the first describes them all.
	kind    string
	objects []exposure.Listed
	actions []action
}

func toolsFor(objects []exposure.Listed) map[string]*tool {
	var all []*tool
	byAction := map[[2]string]*tool{}
	for _, o := range objects {
		for _, a := range actionsOf(o.Target) {
			key := [2]string{fold.Case(o.Kind), fold.Case(a.name)}
			t := byAction[key]
			if t == nil {
				t = &tool{kind: o.Kind}
				byAction[key] = t
				all = append(all, t)
			}
			t.objects = append(t.objects, o)
			t.actions = append(t.actions, a)
		}
	}
	if len(all) > maxTools {
		return generalTools()
	}
	named := map[string]*tool{}
	for _, t := range all {
		name := toolName(t.kind, t.actions[0].name, named)
		t.described = t.describe(name, t.objects)
		t.do = t.doAction
		named[name] = t
	}
	return named
}

// toolName is KIND_OPERATION. One that has had to be changed ends in a hash of what it was.
func toolName(kind, operation string, taken map[string]*tool) string {
	wanted := kind + "_" + operation
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, wanted)
	if name == wanted && len(name) <= maxName && taken[name] == nil {
		return name
	}
	hash := fmt.Sprintf("_%.3x", sha256.Sum256([]byte(kind+" "+operation)))
	return name[:min(len(name), maxName-len(hash))] + hash
}

func (t *tool) describe(name string, objects []exposure.Listed) *mcp.Tool {
	a := t.actions[0]
	input := a.arguments.InputSchema()
	if own := input.Properties[objectArgument]; own != nil {
		input.Properties[displacedArgument] = own
		if i := slices.Index(input.Required, objectArgument); i >= 0 {
			input.Required[i] = displacedArgument
		}
	}
	input.Properties[objectArgument] = t.objectSchema(objects)
	if len(t.objects) > 1 || t.objects[0].IsFamily {
		input.Required = slices.Insert(input.Required, 0, objectArgument)
	}
	doc := cmp.Or(a.doc, fmt.Sprintf("The operation %s.", a.name))
	about := strings.TrimSpace(fmt.Sprintf("It is for an object of the kind %s. %s", t.kind, t.objects[0].Doc))
	return newTool(name, doc+" "+about, input, a.result, a.isQuestion)
}

func newTool(name, doc string, input *jsonmap.Schema, result *jsonmap.Type, isQuestion bool) *mcp.Tool {
	output := &jsonmap.Type{Kind: jsonmap.Record, Fields: []jsonmap.Field{{Name: "result", JSONName: "result", Type: result}}}
	return &mcp.Tool{
		Name:         name,
		Description:  doc,
		InputSchema:  input,
		OutputSchema: output.OutputSchema(),
		Annotations:  &mcp.ToolAnnotations{ReadOnlyHint: isQuestion},
	}
}

func (t *tool) objectSchema(objects []exposure.Listed) *jsonmap.Schema {
	s := &jsonmap.Schema{Type: "string", Description: "The name of the " + t.kind + "."}
	var names []string
	hasFamily := false
	for _, o := range objects {
		hasFamily = hasFamily || o.IsFamily
		if !o.IsFamily {
			names = append(names, o.Address.ID)
		}
	}
	some := names[:min(len(names), maxChoices)]
	switch {
	case hasFamily && len(names) == 0:
		s.Description = "The id of the " + t.kind + ". It is any text, and a new one makes a new " + t.kind + "."
	case hasFamily:
		s.Description = "The id of the " + t.kind + ", which is any text, or one of: " + strings.Join(some, ", ") + "."
	case len(names) <= maxChoices:
		s.Enum = names
	default:
		s.Description += " There are " + strings.Join(some, ", ") + " and more."
	}
	return s
}

// openTo returns the tool's objects at which the caller may use it.
func (t *tool) openTo(caller exposure.Caller) (open []exposure.Listed) {
	for i, o := range t.objects {
		if t.actions[i].isOpenTo(caller, o) {
			open = append(open, o)
		}
	}
	return open
}

func (t *tool) isOpenTo(caller exposure.Caller) bool {
	return t.kind == "" || len(t.openTo(caller)) > 0
}

// describedFor names no object that the caller may not use.
func (t *tool) describedFor(caller exposure.Caller) *mcp.Tool {
	if t.kind == "" {
		return t.described
	}
	return t.describe(t.described.Name, t.openTo(caller))
}
