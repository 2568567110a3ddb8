// Package trace turns sightings of messages into one sequence, with each message
// once and each reply joined to its question, gathers steps into the requests that they
// belong to, and keeps both in files.
package trace

import (
	"hash/maphash"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// remembered is how many recent messages a Sequence can match others to.
const remembered = 50_000

// A Sequence collects entries in the order given. It is not safe for concurrent use.
type Sequence struct {
	entries []Entry // entries holds what has been added since the last Take.
	last    int64
	seed    maphash.Seed
	copies  *simplelru.LRU[uint64, *copies]

	// questions has the latest question with each key, and the latest with each key and receiver.
	questions *simplelru.LRU[uint64, question]

	routings *simplelru.LRU[uint64, routing] // routings has the latest routing with each key.
}

// copies counts the sightings of messages that look alike. A message passes each
// place once, so there were as many as the busiest place saw.
type copies struct {
	byPlace map[string]int
	shown   int
	latest  []shownMessage
}

// rememberedAlike is how many messages that look alike may be on their way at once, and still get their own steps.
const rememberedAlike = 64

type shownMessage struct {
	seq     int64
	firstID string // firstID is the first in its HandledBy.
}

// NewSequence returns an empty sequence.
func NewSequence() *Sequence {
	s := &Sequence{seed: maphash.MakeSeed()}
	s.copies, _ = simplelru.NewLRU[uint64, *copies](remembered, nil) // This fails only for an invalid size.
	s.questions, _ = simplelru.NewLRU[uint64, question](2*remembered, nil)
	s.routings, _ = simplelru.NewLRU[uint64, routing](remembered, nil)
	return s
}

// Add appends e, and joins it to its question.
func (s *Sequence) Add(e Entry) {
	s.last++
	e.Seq = s.last
	if q, ok := s.questionOf(e); ok {
		e.Answers = q.seq
		e.Took = max(0, e.timestamp().Sub(q.at))
	}
	e.CopyOf = s.originalOf(e)
	s.noteQuestion(e)
	s.noteRouting(e)
	s.entries = append(s.entries, e)
}

// Sight adds a message that was seen at a place, unless it is one that another
// place has reported.
func (s *Sequence) Sight(place string, t observe.Traced) {
	if !s.isNew(place, t) {
		return
	}
	e := Entry{At: t.At, From: t.From, To: t.To, Message: t.Message}
	if t.Step != "" {
		e.HandledBy = []string{t.Step}
	}
	s.Add(e)
}

// isNew counts a sighting. If it is of a new message, the caller must add that next.
func (s *Sequence) isNew(place string, t observe.Traced) bool {
	if t.Way == observe.Local {
		return true
	}
	key := s.fingerprint(t)
	c, ok := s.copies.Get(key)
	if !ok {
		c = &copies{byPlace: map[string]int{}}
		s.copies.Add(key, c)
	}
	place += " " + string(t.Way)
	c.byPlace[place]++
	later := c.shown - c.byPlace[place] // This many of its like have been shown since.
	if later < 0 {
		c.shown++
		c.latest = append(c.latest, shownMessage{seq: s.last + 1, firstID: t.Step})
		c.latest = c.latest[max(0, len(c.latest)-rememberedAlike):]
		return true
	}
	if later < len(c.latest) {
		s.merge(c.latest[len(c.latest)-1-later], t)
	}
	return false
}

// merge adds what another sighting tells of a message.
func (s *Sequence) merge(m shownMessage, t observe.Traced) {
	mayBeHandled := t.Way == observe.In && t.Step != ""
	i := len(s.entries) - 1 - int(s.last-m.seq)
	if i < 0 { // The message has been taken.
		if mayBeHandled && m.firstID != "" {
			s.Add(Entry{HandledBy: []string{m.firstID, t.Step}})
		}
		return
	}
	e := &s.entries[i]
	e.To = t.To // A later hop knows better where the name is.
	if mayBeHandled {
		e.HandledBy = append(e.HandledBy, t.Step)
	}
}

// fingerprint covers what stays the same from hop to hop.
func (s *Sequence) fingerprint(t observe.Traced) uint64 {
	m := t.Message
	content := t.Message.Content()
	// Only some hops show the value.
	if content.At(0).Is("set") {
		content = content.At(1)
	}
	return s.hash(t.From, bareName(t.To), m.Verb(), m.Get(kqml.ReplyWith).String(), m.Get(kqml.InReplyTo).String(), content.String())
}

func (s *Sequence) hash(parts ...string) uint64 {
	return maphash.String(s.seed, fold.Case(strings.Join(parts, "\x00")))
}

// Take returns the entries added since it was last called.
func (s *Sequence) Take() []Entry {
	entries := s.entries
	s.entries = nil
	return entries
}
