package exposure

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
	"github.com/bondkqml/bond/subprotocol/internal/jsonmap"
)

// This file carries calls, streams and events. Arguments are as [jsonmap.Decode] gives them.

// maxCollected bounds the JSON of a stream that is answered all at once.
const maxCollected = 4 << 20

// Find returns the operation with a name, or an error that lists those that there are.
func (t *Target) Find(name string) (*Operation, error) {
	if op := t.Operation(name); op != nil {
		return op, nil
	}
	names := []string{}
	for _, op := range t.Operations {
		names = append(names, op.Name)
	}
	return nil, fault.Errorf(object.ErrUnknownOperation, "%s offers no operation %q; it offers [%s]", t.Address, clip.Text(name, 80), strings.Join(names, ", "))
}

// A BadArgument is an error that names the field at fault.
type BadArgument struct{ Field, Problem string }

func (e *BadArgument) Error() string { return e.Problem }
func (e *BadArgument) Unwrap() error { return object.ErrBadArgument }

func toKQML(t *jsonmap.Type, value any) (kqml.Value, error) {
	v, err := t.ToKQML(value)
	if misfit, ok := errors.AsType[*jsonmap.Error](err); ok {
		return v, &BadArgument{Field: clip.Text(misfit.Path, 200), Problem: clip.Text(misfit.Error(), 1000)}
	}
	return v, err
}

func (op *Operation) message(arguments any) (kqml.Message, error) {
	if arguments == nil {
		arguments = map[string]any{}
	}
	given, err := toKQML(op.Arguments, arguments)
	if err != nil {
		return kqml.Message{}, err
	}
	d := op.described
	items := []kqml.Value{kqml.Word(string(d.Name))}
	for keyword, value := range given.Params() {
		if !d.Positional {
			items = append(items, kqml.Word(keyword))
		} else if next := op.Arguments.Fields[len(items)-1].Name; next != keyword[1:] {
			return kqml.Message{}, &BadArgument{next, next + ": it is required, because " + keyword[1:] + " is given and has its place after it"}
		}
		items = append(items, value)
	}
	content := kqml.List(items...)
	if d.Positional && strings.EqualFold(string(d.Name), string(d.Verb)) {
		content = content.At(1)
	}
	m := kqml.NewMessage(string(d.Verb), content)
	if op.subprotocol != "" {
		m = m.With(kqml.Ontology, kqml.Word(op.subprotocol))
	}
	return m, nil
}

func (op *Operation) result(content kqml.Value) (json.RawMessage, error) {
	result, err := op.Result.ToJSON(content)
	if err != nil {
		return nil, fault.Errorf(object.ErrFailed, "the answer to %s does not fit its description: %v", op.Name, err)
	}
	return result, nil
}

// Call gives the result, or for a stream an array of them. If ctx ends first, the call is discarded.
func (t *Target) Call(ctx context.Context, caller Caller, op *Operation, arguments any) (json.RawMessage, error) {
	switch {
	case op.IsEvent():
		return nil, fault.Errorf(object.ErrUnknownOperation, "%s is an event, which is subscribed to and not called", op.Name)
	case op.IsStream():
		return t.collect(ctx, caller, op, arguments)
	}
	m, err := op.message(arguments)
	if err != nil {
		return nil, err
	}
	ctx = caller.onBehalf(ctx, t.catalog.exe)
	if op.verb == envelope.Tell && op.subprotocol == "" { // An agent does not answer a notice.
		return json.RawMessage("{}"), t.shadow.Send(ctx, m)
	}
	reply, err := t.shadow.Ask(core.Discarding(ctx), m)
	if err != nil {
		return nil, err
	}
	if reply.Is(kqml.Ready) {
		discard := kqml.NewMessage(kqml.Discard, kqml.Value{}).With(kqml.InReplyTo, reply.Get(kqml.InReplyTo))
		_ = t.shadow.Send(ctx, discard) // If this fails, the session ends with its link.
		return nil, fault.Errorf(object.ErrUnknownOperation, "%s opens a session, which a gateway cannot hold", op.Name)
	}
	return op.result(reply.Content())
}

func (t *Target) collect(ctx context.Context, caller Caller, op *Operation, arguments any) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, t.catalog.exe.Limits().Wait)
	defer cancel()
	results, err := t.Stream(ctx, caller, op, arguments)
	if err != nil {
		return nil, err
	}
	all := []byte("[")
	for result, err := range results {
		if err != nil {
			return nil, err
		}
		if len(all)+len(result) > maxCollected {
			return nil, fault.Errorf(object.ErrLimit, "the answers to %s pass the limit of %d bytes: ask for fewer", op.Name, maxCollected)
		}
		if len(all) > 1 {
			all = append(all, ',')
		}
		all = append(all, result...)
	}
	return append(all, ']'), nil
}

// Stream yields a stream's answers. A Bond object gives them only as fast as they are taken.
func (t *Target) Stream(ctx context.Context, caller Caller, op *Operation, arguments any) (iter.Seq2[json.RawMessage, error], error) {
	m, err := op.message(arguments)
	if err != nil {
		return nil, err
	}
	ctx = caller.onBehalf(ctx, t.catalog.exe)
	answers := patterns.Standby(ctx, t.shadow, m)
	if op.subprotocol == "" {
		answers = patterns.StreamAll(ctx, t.shadow, m.Content())
	}
	return func(yield func(json.RawMessage, error) bool) {
		for answer, err := range answers {
			var result json.RawMessage
			if err == nil {
				result, err = op.result(answer.Content())
			}
			if !yield(result, err) || err != nil {
				return
			}
		}
	}, nil
}

// Subscribe yields an event's news. See [Target.follow].
func (t *Target) Subscribe(ctx context.Context, caller Caller, event *Operation) (iter.Seq2[json.RawMessage, error], error) {
	m, err := event.message(nil)
	if err != nil {
		return nil, err
	}
	return t.follow(ctx, caller, m, event.result)
}
