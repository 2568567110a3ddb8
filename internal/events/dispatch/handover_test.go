package dispatch_test

import (
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Either end crashes at each message of a hand-over that has several pieces.
func TestAHandOverSurvivesACrashAtAnyStep(t *testing.T) {
	for step, crashed := 0, true; crashed; step++ {
		for _, victim := range []string{"a", "b"} {
			s := newScene(t, 3, dispatch.Limits{})
			sub, pub := s.client("a", ticks), s.client("c")
			sub.moveOut()
			s.pad = 200 << 10
			s.tick(pub, 7)
			s.pad, crashed = 0, false
			left := step
			s.sent = func(string, string, dispatch.Message) {
				left--
				if left == -1 {
					crashed = true
					s.after(0, s.byName[victim].crash)
					s.after(time.Second, s.byName[victim].start)
				}
			}
			sub.moveIn(s.byName["b"])
			s.run(time.Second)
			s.sent = nil
			s.tick(pub, 1)
			s.run(3 * time.Second)
			sub.moveIn(s.byName["c"])
			s.run(3 * time.Second)
			s.expect(sub, 1, 8)
			is.Equal(t, s.tree(), "c")
			is.Equal(t, s.byName["a"].Overview().Backlogs+s.byName["b"].Overview().Backlogs, 0)
		}
		is.Equal(t, crashed || step > 10, true)
	}
}

func TestASessionComesBackFromADispatcherThatLostItsData(t *testing.T) {
	s := newScene(t, 3, dispatch.Limits{})
	sub, pub, b := s.client("a", ticks), s.client("c"), s.byName["b"]
	sub.moveOut()
	s.tick(pub, 2)
	s.sent = func(_, _ string, m dispatch.Message) {
		if m.Piece != nil && b.process != nil {
			b.crash()
		}
	}
	sub.moveIn(b)
	s.tick(pub, 1)
	sub.moveIn(s.byName["c"])
	s.run(15 * time.Second)
	is.Failure(t, sub.refusal, object.ErrUnreachable, "still handing")

	s.sent, b.disk = nil, disk{}
	b.start()
	s.run(3 * time.Second)
	sub.moveIn(s.byName["c"])
	s.run(3 * time.Second)
	s.expect(sub, 1, 3)
}

func TestAnAnswerWaitsForItsQuestionOnlySoLong(t *testing.T) {
	s := newScene(t, 3, dispatch.Limits{Hold: 20 * time.Second})
	asker, answerer, witness := s.client("a"), s.client("b", "(question . *)"), s.client("c", "(question . *)", ticks)
	s.partition(s.byName["c"])
	s.run(5 * time.Second)
	asker.publish(kqml.MustParse("(question)"))
	s.run(time.Second)
	s.tick(answerer, 1)
	s.byName["a"].crash()
	s.partition()
	s.run(5 * time.Second)
	s.expect(witness, 1, 0)

	s.run(20 * time.Second)
	s.expect(witness, 1, 1)
	is.Equal(t, witness.lost, 1)
	s.byName["a"].start()
	s.run(5 * time.Second)
	s.expect(witness, 1, 1)
}

func TestWhatHasGoneLeavesNoRecords(t *testing.T) {
	s := newScene(t, 3, dispatch.Limits{Age: time.Minute, Away: 2 * time.Minute})
	sub := s.client("a", ticks)
	sub.deaf = true
	s.tick(s.client("c"), 3)
	sub.moveIn(s.byName["b"])
	s.tick(sub, 3)
	sub.moveOut()
	s.byName["c"].crash()
	s.run(5 * time.Minute)
	for _, m := range s.machines[:2] {
		for bucket, records := range m.disk {
			is.Equal(t, len(records), map[string]int{"dispatcher": 1, "peers": 1}[bucket])
		}
	}
}
