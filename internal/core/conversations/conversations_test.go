package conversations_test

import (
	"sync/atomic"
	"testing"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/conversations"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// A scene has one link and one object. Its requests are their labels.
type scene struct {
	*conversations.Table[string]
	link   conversations.Asker[string]
	object conversations.Group[string]
	memory *budget.Budget
	ended  []string
}

func newScene() *scene {
	s := &scene{memory: budget.New(1 << 20)}
	s.Table = conversations.NewTable[string](2, s.memory)
	return s
}

func (s *scene) ends(sender, label string) conversations.Ends[string] {
	ends := conversations.Ends[string]{Asker: &s.link, Object: &s.object, Label: kqml.Word(label)}
	if sender != "" {
		ends.Sender = kqml.Word(sender)
	}
	return ends
}

func (s *scene) begin(sender, label string) (*conversations.Conversation[string], error) {
	var kept atomic.Pointer[conversations.Conversation[string]]
	err := s.Begin(conversations.Opening[string]{
		Ends:    s.ends(sender, label),
		Request: label,
		Size:    100,
		Kept:    &kept,
		Check:   func() error { return nil },
		OnEnd:   func() { s.ended = append(s.ended, sender+" "+label) },
	})
	return kept.Load(), err
}

func TestAskingAgainReplacesAndTheLimitHolds(t *testing.T) {
	s := newScene()
	is.Must(s.begin("ann", "a"))
	is.Must(s.begin("bob", "a"))
	is.Must(s.begin("ANN", "A"))
	is.Equal(t, s.ended, []string{"ann a"})
	is.Failure(t, is.Err(s.begin("ann", "b")), nil, "the limit for one link is 2")

	s.EndAll(&s.link)
	is.Equal(t, len(s.ended), 3)
	is.Equal(t, s.Count(&s.object), 0)
	is.Equal(t, s.memory.Used(), 0)
}

func TestADiscardEndsOnlyItsSendersConversation(t *testing.T) {
	s := newScene()
	is.Must(s.begin("ann", "a"))
	bobs := is.Must(s.begin("bob", "a"))
	is.Equal(t, s.Discard(s.ends("eve", "a")), false)
	is.Equal(t, s.Discard(s.ends("ann", "a")), true)
	is.Equal(t, bobs.HasEnded(), false)
	is.Equal(t, s.Discard(s.ends("", "a")), true)
	is.Equal(t, s.ended, []string{"ann a", "bob a"})
}

func TestAfterEndIsCalledOnceWhicheverComesFirst(t *testing.T) {
	s := newScene()
	calls := 0
	early := is.Must(s.begin("ann", "a"))
	s.AfterEnd(early, func() { calls++ })
	is.Equal(t, calls, 0)
	s.End(early)
	s.End(early)
	is.Equal(t, calls, 1)

	late := is.Must(s.begin("ann", "b"))
	s.End(late)
	s.AfterEnd(late, func() { calls++ })
	is.Equal(t, calls, 2)
}
