package wrapper

import (
	"context"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/internal/ownership"
)

// This file keeps each run to the identity that began it.

// find returns a run on which the handler's caller may use an operation.
func (w *wrapper) find(ctx context.Context, ref Ref, operation string) (*process, error) {
	p := w.runs[kqml.Symbol(fold.Case(ref.Run))]
	if p == nil {
		return nil, fault.Errorf(object.ErrSorry, "%s has no run %.40s; of those that have ended it keeps the last %d", w.config.Name, ref.Run, keptRuns)
	}
	if asker := object.PrincipalOf(ctx); !p.owner.Allows(asker, w.config.Name, subprotocol.Name(), operation) {
		return nil, ownership.Deny(ctx, w.config.Name, subprotocol.Name(), operation, string(p.Run))
	}
	return p, nil
}

// mayHear says who may hear an event of a run.
func (w *wrapper) mayHear(p *process, event string) func(object.Principal) bool {
	return func(subscriber object.Principal) bool {
		return p.owner.Allows(subscriber, w.config.Name, subprotocol.Name(), event)
	}
}

var _ object.PropertyFilter = (*wrapper)(nil)

// FilterProperty leaves the runs of others out of the property running. It does so for a
// local asker too, as the directory is one, and passes on what it reads to whoever searches.
func (w *wrapper) FilterProperty(asker object.Principal, name string, value kqml.Value) kqml.Value {
	if name != "running" || value.Len() == 0 {
		return value
	}
	var shown []kqml.Value
	for _, id := range w.Running {
		owner := w.runs[id].owner
		visible := owner == ""
		if asker != nil {
			visible = owner.Allows(asker, w.config.Name, "property-access", "get")
		}
		if visible {
			shown = append(shown, kqml.Word(string(id)))
		}
	}
	return kqml.List(shown...)
}
