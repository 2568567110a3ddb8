package monitor

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/kqml"
)

// This file remembers the questions that came by links and have no answer yet.
//
// While a question is queued or its handler runs, its link's Asker holds the request itself. One that
// outlasts its handler, or is passed on, may never be answered. So it is reduced to a short note, in
// a table of bounded size.

const (
	maxNotes    = 10_000 // The oldest note gives way.
	maxNoteText = 255
)

// A Request is a question in an object's queue.
type Request interface {
	comparable

	// AsArrived returns the question and the name of its object. A handler may be running meanwhile.
	AsArrived() (env *envelope.Envelope, object string)
}

// Owed is the table of notes. Its type parameters are those of links and of requests.
type Owed[L any, R Request] struct {
	started time.Time

	mu    sync.Mutex
	notes *simplelru.LRU[noteKey[L, R], Note[L]]
}

// An Asker stands for one link, and is meant to be a field of that. Set Link before it is used.
type Asker[L any, R Request] struct {
	Link L

	notes  atomic.Int32 // This counts the link's notes, and so spares most answers a lock.
	closed bool         // The table's mutex guards this.

	mu      sync.Mutex
	arrived map[R]time.Duration
}

type noteKey[L any, R Request] struct {
	asker *Asker[L, R]
	label string // This is folded.
}

// A Note describes an unanswered question. It keeps no message alive.
type Note[L any] struct {
	Link                    L
	Label, Sender, Question string
	Arrived                 time.Duration // This is by the clock of [Owed.Now].

	// These say who owes the answer. The link is none for an object here.
	TargetLink L
	Target     string
}

// NewOwed returns an empty table.
func NewOwed[L any, R Request]() *Owed[L, R] {
	t := &Owed[L, R]{started: time.Now()}
	forget := func(key noteKey[L, R], _ Note[L]) { key.asker.notes.Add(-1) }
	t.notes, _ = simplelru.NewLRU(maxNotes, forget) // The size is valid.
	return t
}

// Now reads the table's clock.
func (t *Owed[L, R]) Now() time.Duration { return time.Since(t.started) }

func shortCopy(text string) string { return strings.Clone(clip.Text(text, maxNoteText)) }

func (a *Asker[L, R]) noteOf(env *envelope.Envelope, target string, arrived time.Duration) Note[L] {
	return Note[L]{
		Link:     a.Link,
		Label:    shortCopy(env.Label.String()),
		Sender:   shortCopy(env.Sender.Text()),
		Question: shortCopy(envelope.Outline(env.Message.Verb(), env.Content)),
		Arrived:  arrived,
		Target:   shortCopy(target),
	}
}

func (t *Owed[L, R]) add(a *Asker[L, R], note Note[L]) {
	key := noteKey[L, R]{a, fold.Case(note.Label)}
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.closed {
		return
	}
	if !t.notes.Contains(key) {
		a.notes.Add(1)
	}
	t.notes.Add(key, note)
}

// PassedOn is called before a message goes to a target that will answer by name, if at all. A
// subscription is left out, because many agents never answer one.
func (t *Owed[L, R]) PassedOn(a *Asker[L, R], env *envelope.Envelope, targetLink L, target string) {
	switch {
	case env.Verb == envelope.Discard:
		t.Answered(a, env.InReplyTo)
	case env.Verb.IsDemand() && env.Verb != envelope.Subscribe && !env.Label.IsZero():
		note := a.noteOf(env, target, t.Now())
		note.TargetLink = targetLink
		t.add(a, note)
	}
}

// Answered drops the note of the question that was asked with that label.
func (t *Owed[L, R]) Answered(a *Asker[L, R], label kqml.Value) {
	if a.notes.Load() == 0 {
		return
	}
	key := noteKey[L, R]{a, fold.Case(clip.Text(label.String(), maxNoteText))}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notes.Remove(key)
}

// Closed drops the notes of a link that has closed.
func (t *Owed[L, R]) Closed(a *Asker[L, R]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a.closed = true
	if a.notes.Load() == 0 {
		return
	}
	for _, key := range t.notes.Keys() {
		if key.asker == a {
			t.notes.Remove(key)
		}
	}
}

// Queued is called when a question is put into an object's queue.
func (t *Owed[L, R]) Queued(a *Asker[L, R], request R, label kqml.Value) {
	t.Answered(a, label) // A router may have had it first.
	now := t.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.arrived == nil {
		a.arrived = map[R]time.Duration{}
	}
	a.arrived[request] = now
}

// Deferred is called when a handler of the object has returned and its question is still open.
func (t *Owed[L, R]) Deferred(a *Asker[L, R], request R, env *envelope.Envelope, object string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if arrived, open := a.arrived[request]; open {
		delete(a.arrived, request)
		t.add(a, a.noteOf(env, object, arrived))
	}
}

// Settled is called when a request's object owes nothing more. It reports whether the request was
// still queued or being handled. If not, it may have a note.
func (a *Asker[L, R]) Settled(request R) (held bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, held = a.arrived[request]
	delete(a.arrived, request)
	return held
}

// Count returns how many of the link's questions are unanswered. It is cheaper than listing them.
func (a *Asker[L, R]) Count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.arrived) + int(a.notes.Load())
}

// InQueues describes the link's questions that are queued or being handled.
func (a *Asker[L, R]) InQueues() (notes []Note[L]) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for request, arrived := range a.arrived {
		env, object := request.AsArrived()
		notes = append(notes, a.noteOf(env, object, arrived))
	}
	return notes
}

// Notes returns those of all links.
func (t *Owed[L, R]) Notes() []Note[L] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.notes.Values()
}
