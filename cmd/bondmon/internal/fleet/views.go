package fleet

import (
	"context"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views"
)

const shownViews = 50

// A View is one of an executable's.
type View struct {
	Name  kqml.Symbol `json:"name"`
	Error string      `json:"error,omitempty"` // Error says why nothing is known but its name.
	views.Status
	views.History
}

var askViews = object.Ask[struct{}, []kqml.Symbol](object.NewSubprotocol("view-monitoring"), "views")

func surveyViews(ctx context.Context, w way) (all []View) {
	names, _ := askIfThere(ctx, w, observe.ViewRegistry, askViews)
	ctx, cancel := context.WithTimeout(ctx, pollPeriod)
	defer cancel()
	for _, name := range names[:min(len(names), shownViews)] {
		v := View{Name: name}
		shadow := w.shadow(string(name))
		var err error
		if v.Status, err = views.AskStatus.Call(ctx, shadow, struct{}{}); err == nil {
			v.History, err = views.AskHistory.Call(ctx, shadow, struct{}{})
		}
		if err != nil {
			v.Error = err.Error()
		}
		all = append(all, v)
	}
	return all
}
