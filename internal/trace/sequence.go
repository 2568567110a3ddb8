// Package trace turns sightings of messages into one sequence, with each message
// once and each reply joined to its question, and keeps sequences in files.
package trace

import (
	"hash/maphash"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

// An Entry is a message in a sequence, or a note about the sequence.
type Entry struct {
	Seq     int64         `json:"seq" kqml:"-"` // from 1
	At      time.Time     `json:"at,omitzero" kqml:",omitempty"`
	From    string        `json:"from,omitempty" kqml:",omitempty"`
	To      string        `json:"to,omitempty" kqml:",omitempty"`
	Message kqml.Message  `json:"message,omitzero" kqml:",omitempty"`
	Note    string        `json:"note,omitempty" kqml:",omitempty"`
	Answers int64         `json:"answers,omitempty" kqml:"-"` // the Seq of its question
	Took    time.Duration `json:"took_ns,omitempty" kqml:"-"` // since that
}

// Mentions reports whether a message or one of its ends holds the text, ignoring case.
func (e Entry) Mentions(text string) bool {
	return text == "" || strings.Contains(strings.ToLower(e.From+" "+e.To+" "+e.Message.String()), strings.ToLower(text))
}

// remembered is how many recent messages a Sequence can match others to.
const remembered = 50_000

// A Sequence collects entries in the order given. It is not safe for concurrent use.
type Sequence struct {
	entries   []Entry // since the last Take
	last      int64
	seed      maphash.Seed
	copies    *simplelru.LRU[uint64, *copies]
	questions *simplelru.LRU[uint64, question]
}

type question struct {
	seq int64
	at  time.Time
}

// copies counts the sightings of messages that look alike. A message passes each
// place once, so there were as many as the busiest place saw.
type copies struct {
	byPlace map[string]int
	shown   int
	last    int64 // Seq
}

// NewSequence returns an empty sequence.
func NewSequence() *Sequence {
	s := &Sequence{seed: maphash.MakeSeed()}
	s.copies, _ = simplelru.NewLRU[uint64, *copies](remembered, nil) // the size is valid
	s.questions, _ = simplelru.NewLRU[uint64, question](remembered, nil)
	return s
}

// Add appends e, and joins it to its question.
func (s *Sequence) Add(e Entry) {
	s.last++
	e.Seq = s.last
	if label := e.Message.Get(kqml.InReplyTo); !label.IsZero() {
		if q, ok := s.questions.Get(s.hash(bareName(e.To), label.Text())); ok {
			e.Answers, e.Took = q.seq, max(0, e.At.Sub(q.at))
		}
	}
	if label := e.Message.Get(kqml.ReplyWith); !label.IsZero() && !label.Is("nil") {
		s.questions.Add(s.hash(bareName(e.From), label.Text()), question{e.Seq, e.At})
	}
	s.entries = append(s.entries, e)
}

// Sight adds a message that was seen at a place, unless it is one that another
// place has reported.
func (s *Sequence) Sight(place string, t observe.Traced) {
	if t.Way != observe.Local {
		key := s.likeness(t)
		c, ok := s.copies.Get(key)
		if !ok {
			c = &copies{byPlace: map[string]int{}}
			s.copies.Add(key, c)
		}
		place += " " + string(t.Way)
		if c.byPlace[place]++; c.byPlace[place] <= c.shown {
			if i := len(s.entries) - 1 - int(s.last-c.last); i >= 0 && c.byPlace[place] == c.shown {
				s.entries[i].To = t.To // a later hop knows better where the name is
			}
			return
		}
		c.shown, c.last = c.shown+1, s.last+1
	}
	s.Add(Entry{At: t.At, From: t.From, To: t.To, Message: t.Message})
}

// likeness covers what stays the same from hop to hop.
func (s *Sequence) likeness(t observe.Traced) uint64 {
	m, content := t.Message, t.Message.Content()
	if content.At(0).Is("set") { // only some hops show the value
		content = content.At(1)
	}
	return s.hash(t.From, bareName(t.To), m.Verb(), m.Get(kqml.ReplyWith).String(), m.Get(kqml.InReplyTo).String(), content.String())
}

func (s *Sequence) hash(parts ...string) uint64 {
	return maphash.String(s.seed, strings.ToLower(strings.Join(parts, "\x00")))
}

func bareName(party string) string {
	name, _, _ := strings.Cut(party, "@")
	return name
}

// Take returns the entries added since it was last called.
func (s *Sequence) Take() []Entry {
	entries := s.entries
	s.entries = nil
	return entries
}
