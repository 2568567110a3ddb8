package agvent_test

import (
	"fmt"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
)

func TestAnAgventKeepsItsTrace(t *testing.T) {
	inWorld(t, "abc", agvent.Limits{}, func(w *world) {
		pub := w.publisher("pub", "a", lotType)
		sub := w.subscriber("sub", "c", lots)
		sub.heard()
		talker := behavior("def on_subscriber(agvent, subscriber):\n    subscriber.deliver()\n")
		for i, b := range []*agvent.Behavior{nil, talker} {
			for _, want := range []string{fmt.Sprintf("00-%032x-00f067aa0ba902b7-01", i+1), ""} {
				is.OK(w, pub.Send(object.WithTrace(ctx, want, ""), agvent.Agvent{Content: Lot{i}, Behavior: b}))
				is.OK(w, pub.Flush(ctx))
				is.Equal(w, sub.heard(), fmt.Sprintf("(lot :price %d)", i))
				got, _ := object.TraceOf(sub.last().Context(ctx))
				is.Equal(w, got, want)
			}
		}
	})
}
