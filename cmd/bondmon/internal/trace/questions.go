package trace

import (
	"cmp"
	"strings"
	"time"

	"github.com/bondkqml/bond/kqml"
)

// A question is an entry that asks for a reply.
type question struct {
	seq    int64
	at     time.Time
	copyOf int64
}

// A routing is a question on its way to a facilitator, which gives a copy to each agent
// that subscribes to it or advertises it. The copies keep its asker, label and content.
type routing struct {
	seq     int64
	content uint64 // content is a hash of the content.
}

// questionOf finds what a reply answers. Of several with its label, it prefers the
// one that went to the reply's sender.
func (s *Sequence) questionOf(reply Entry) (question, bool) {
	key := reply.ReplyKey()
	if key == "" {
		return question{}, false
	}
	if q, ok := s.questions.Get(s.hash(key, bareName(reply.From))); ok {
		return q, true
	}
	return s.questions.Get(s.hash(key))
}

// originalOf returns the Seq of the question of which e is a routed copy, or 0.
func (s *Sequence) originalOf(e Entry) int64 {
	key := e.QuestionKey()
	routed, ok := s.routings.Get(s.hash(key))
	if !ok || isFacilitator(e.To) || routed.content != s.hash(e.Message.Content().String()) {
		return 0
	}
	// Only subscriptions give one agent several copies, and those have no :receiver.
	earlier, _ := s.questions.Get(s.hash(key, bareName(e.To)))
	isAskedAgain := earlier.copyOf == routed.seq && !e.Message.Get(kqml.Receiver).IsZero()
	if isAskedAgain || earlier.seq == routed.seq {
		return 0
	}
	return routed.seq
}

// noteQuestion remembers e if it asks for a reply.
func (s *Sequence) noteQuestion(e Entry) {
	key := e.QuestionKey()
	if key == "" {
		return
	}
	q := question{seq: e.Seq, at: e.timestamp(), copyOf: e.CopyOf}
	s.questions.Add(s.hash(key), q)
	s.questions.Add(s.hash(key, bareName(e.To)), q)
}

// noteRouting remembers e if a facilitator may make copies of a question in it.
func (s *Sequence) noteRouting(e Entry) {
	isUnaddressed := e.Message.Get(kqml.Receiver).IsZero() && e.CopyOf == 0
	if !isUnaddressed && !isFacilitator(e.To) {
		return
	}
	key := e.QuestionKey()
	if wrapped, ok := wrappedMessage(e.Message); ok {
		e.Message = wrapped
		key = cmp.Or(e.QuestionKey(), key)
	}
	if key != "" {
		s.routings.Add(s.hash(key), routing{e.Seq, s.hash(e.Message.Content().String())})
	}
}

// wrappedMessage returns the message that m asks a facilitator to pass on.
func wrappedMessage(m kqml.Message) (kqml.Message, bool) {
	if !m.Is(kqml.Broadcast) && !m.Is(kqml.RecruitOne) && !m.Is(kqml.RecruitAll) {
		return kqml.Message{}, false
	}
	wrapped, err := m.Content().Message()
	return wrapped, err == nil
}

// isFacilitator covers the facilitator's helpers, whose names begin with its own.
func isFacilitator(party string) bool {
	name, _, _ := strings.Cut(bareName(party), ".")
	return strings.EqualFold(name, facilitator)
}
