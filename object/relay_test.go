package object_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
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

func TestARelayedQuestionEndsOnceIfTheLinkBreaksUnderItsAnswer(t *testing.T) {
	moments := map[string]core.TrafficKind{"as it is read": core.Received, "as it is passed on": core.Sent}
	for name, moment := range moments {
		t.Run(name, func(t *testing.T) {
			inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
				broken := make(chan struct{})
				inside.Executable(w.beta).Monitor().Tap(func(traffic core.Traffic) {
					if traffic.Kind == moment && traffic.Message.Is(kqml.Tell) {
						<-broken
					}
				})
				ann := w.Dial("ann", w.beta.URLs()[0])
				ann.Send("(ask-one :receiver counter@alpha :reply-with q :content (get unit))")
				synctest.Wait()
				w.beta.Peer("alpha").Close()
				close(broken)
				if answers, _ := ann.Drain(time.Minute); len(answers) != 1 {
					t.Errorf("the question got %d answers: %v", len(answers), answers)
				}
			})
		})
	}
}
