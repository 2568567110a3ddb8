package object_test

import (
	"context"
	"testing"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func TestAMessageThatGoesInACircleIsRefused(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		passes := 0
		passTo := func(exe *object.Executable, name string) func(context.Context, *object.Request) error {
			return func(_ context.Context, r *object.Request) error {
				if exe == w.alpha {
					passes++
				}
				return r.Forward(find(exe, name), kqml.Message{})
			}
		}
		addListener(w.alpha, "ping", passTo(w.alpha, "pong@beta"))
		addListener(w.beta, "pong", passTo(w.beta, "ping@alpha"))
		ann := w.Dial("ann", w.alpha.URLs()[0])
		ann.Send("(ask-one :receiver ping :reply-with q :content (anything))")
		fails(t, object.ErrorOf(ann.Receive()), object.ErrCycle, "circle")
		equal(t, passes, 16)
	})
}
