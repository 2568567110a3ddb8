package object

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/shape"
	"github.com/bondkqml/bond/kqml"
)

// inspectTimeout is how long an inspection waits for an object's handlers.
const inspectTimeout = 300 * time.Millisecond

// inspections are the inspect questions that wait for their objects' turns. A
// stuck object has one job in its queue however often it is asked about.
type inspections struct {
	mu      sync.Mutex
	waiting map[*Object][]Reply[observe.Inspection]
}

func (r *resident) inspect(_ context.Context, args observe.ObjectName, reply Reply[observe.Inspection]) error {
	o := (*Object)(r.exe.Monitor().ObjectToInspect(string(args.Object)))
	t := &r.inspections
	if o == nil {
		return ErrSorry.errorf("%s has no object named %s", r.exe.Name(), clip.Text(string(args.Object), 80))
	}
	t.mu.Lock()
	others, queued := t.waiting[o]
	if t.waiting == nil {
		t.waiting = map[*Object][]Reply[observe.Inspection]{}
	}
	t.waiting[o] = append(others, reply)
	t.mu.Unlock()
	time.AfterFunc(inspectTimeout, func() { t.giveUp(o, reply) })
	if queued {
		return nil
	}
	gone := func() {
		for _, reply := range t.take(o) {
			reply.Fail(ErrSorry.errorf("%s has been removed", o.Name()))
		}
	}
	o.core().Observe(func() { t.answer(o) }, gone)
	return nil
}

func (t *inspections) take(o *Object) []Reply[observe.Inspection] {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.waiting, o)
	return t.waiting[o]
}

// answer runs as a handler of o.
func (t *inspections) answer(o *Object) {
	replies := t.take(o)
	found := o.inspection()
	for p := range o.properties {
		if p.secret || p.name == subprotocolsProperty {
			continue
		}
		shown := observe.Property{Name: kqml.Symbol(p.name), Writable: p.writable}
		if pair, err := p.read(); err != nil {
			shown.Value = kqml.String("[" + observe.RedactText(err.Error()) + "]")
			shown.Redacted = true
		} else {
			shown.Value = observe.RedactValue(p.name, pair.At(1), shape.SecretNames(p.variable.Type())...)
			shown.Redacted = shown.Value != pair.At(1)
		}
		found.Properties = append(found.Properties, shown)
	}
	for _, reply := range replies {
		_ = reply.Send(found) // The asker is told of any failure.
	}
}

func (t *inspections) giveUp(o *Object, reply Reply[observe.Inspection]) {
	t.mu.Lock()
	if i := slices.Index(t.waiting[o], reply); i >= 0 {
		t.waiting[o] = slices.Delete(t.waiting[o], i, i+1)
	}
	t.mu.Unlock()
	if !reply.request.IsAnswered() {
		found := o.inspection()
		found.Busy = true
		_ = reply.Send(found)
	}
}

// inspection returns what can be said without touching the state.
func (o *Object) inspection() observe.Inspection {
	found := observe.Inspection{Object: o.core().Summary()}
	for _, d := range o.class().descriptions() {
		spoken := observe.Subprotocol{Name: d.Name}
		for _, m := range d.Operations {
			spoken.Operations = append(spoken.Operations, observe.Operation{Name: m.Name, Verb: m.Verb})
		}
		found.Subprotocols = append(found.Subprotocols, spoken)
	}
	return found
}
