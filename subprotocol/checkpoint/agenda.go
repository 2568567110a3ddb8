package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An agenda is what a durable object has arranged to do: its alarms and its outbox. It is part of the
// object's record, so it is stored, undone, moved and taken over with the state.
//
// A turn edits a copy, which is never changed once it has been captured. The exported fields are the
// stored form. Times are in milliseconds since 1970.
type agenda struct {
	Life  string // This tells the object's posts from those of an earlier one of its name.
	Notes string // This names the group of its notes.

	// Serial is the last number given to a post or an alarm.
	Serial uint64 `kqml:",omitempty"`

	// Wake is when the store is to look at the agenda again, or 0 for never.
	Wake int64 `kqml:",omitempty"`

	Alarms   []alarm  `kqml:",omitempty"`
	Outboxes []outbox `kqml:",omitempty"`
}

// A letter is a message that waits in an agenda.
type letter struct {
	Number uint64
	Text   string // As a string, it adds no depth to the record.
	Made   int64

	// As is the identity to whose rights it is limited, if there is one.
	As       string `kqml:",omitempty"`
	AsProven bool   `kqml:",omitempty"`
}

// A setback is the record of failed attempts.
type setback struct {
	Failures int    `kqml:",omitempty"`
	Error    string `kqml:",omitempty"`
	TryAt    int64  `kqml:",omitempty"`
}

const (
	// maxAgenda bounds the bytes of an object's alarms and posts together.
	maxAgenda = 4 << 20

	// letterOverhead is roughly what a letter takes beside its text.
	letterOverhead = 100

	// postGrace is how soon a wake follows a post. The post is delivered at once, so the wake matters
	// only if the executable dies. It is late enough for one wake to cover many posts.
	postGrace = 2 * time.Second
)

func now() int64 { return time.Now().UnixMilli() }

func randomName() string { return fold.Case(rand.Text()[:20]) }

// after notes a failure, and when to try again.
func (s setback) after(err error) setback {
	pauses := retry.Backoff{First: 50 * time.Millisecond, Longest: 30 * time.Second, Jitter: true}
	pause := pauses.Next()
	for range min(s.Failures, 16) {
		pause = pauses.Next()
	}
	reason := strings.ToValidUTF8(clip.Text(err.Error(), 200), "?")
	return setback{Failures: s.Failures + 1, Error: reason, TryAt: now() + pause.Milliseconds()}
}

// edit returns the agenda of the open turn, which may be changed.
func (e *entry) edit() *agenda {
	switch {
	case e.draft != nil:
	case e.agenda == nil:
		e.draft = &agenda{Life: randomName(), Notes: randomName()}
	default:
		e.draft = new(*e.agenda)
		e.draft.Alarms = slices.Clone(e.agenda.Alarms)
		e.draft.Outboxes = slices.Clone(e.agenda.Outboxes)
	}
	return e.draft
}

// currentAgenda is edit for a turn that only looks.
func (e *entry) currentAgenda() *agenda { return cmp.Or(e.draft, e.agenda, noAgenda) }

var noAgenda = new(agenda)

// captureAgenda is part of [entry.Capture].
func (e *entry) captureAgenda() {
	if e.draft != nil {
		e.draft.setWake(now())
		e.agenda = e.draft
		e.draft = nil
	}
	e.capturedNotes = append(e.capturedNotes, e.draftNotes...)
	e.draftNotes = nil
}

// setWake sees that the agenda is looked at no later than its first task. A wake that is about to come
// anyway is kept, as replacing one costs a write.
func (a *agenda) setWake(now int64) {
	soon := now + postGrace.Milliseconds()
	needed := int64(math.MaxInt64)
	for _, alarm := range a.Alarms {
		needed = min(needed, alarm.next())
	}
	for _, box := range a.Outboxes {
		if box.TryAt > now {
			needed = min(needed, box.TryAt)
		} else {
			needed = min(needed, soon)
		}
	}
	switch {
	case now < a.Wake && a.Wake <= min(needed, soon):
	case needed == math.MaxInt64:
		a.Wake = 0
	default:
		a.Wake = needed
	}
}

// wake returns 0 for a nil agenda.
func (a *agenda) wake() int64 {
	if a == nil {
		return 0
	}
	return a.Wake
}

// nextNumber goes by the clock where it can, so that the posts of an object that has been restored from
// a backup do not look like ones that it has sent before.
func (a *agenda) nextNumber() uint64 {
	a.Serial = max(a.Serial+1, uint64(max(0, time.Now().UnixMicro())))
	return a.Serial
}

func (a *agenda) size() (bytes int) {
	for _, alarm := range a.Alarms {
		bytes += len(alarm.Name) + len(alarm.Text) + letterOverhead
	}
	for _, box := range a.Outboxes {
		bytes += len(box.Receiver) + box.size()
	}
	return bytes
}

func (a *agenda) checkRoom(owner string, more int) error {
	if a.size()+more+letterOverhead > maxAgenda {
		return fault.Errorf(object.ErrLimit, "%s has too much pending: the limit for its alarms and posts together is %d bytes", owner, maxAgenda)
	}
	return nil
}

func (a *agenda) text() string {
	text, _ := kqml.Append(make([]byte, 0, 2*letterOverhead+a.size()*5/4), a) // All its strings have been checked.
	return string(text)
}

func parseAgenda(text string) (*agenda, error) {
	v, err := kqml.Parse(text)
	if err != nil {
		return nil, err
	}
	a := new(agenda)
	if err := kqml.UnmarshalStrict(v, a); err != nil {
		return nil, withoutValues(err)
	}
	if slices.ContainsFunc(a.Outboxes, func(b outbox) bool { return len(b.Posts) == 0 }) || a.Notes == "" {
		return nil, errors.New("it is incomplete")
	}
	return a, nil
}

// runningEntry returns the durable object whose handler is running with ctx. What says what that wants to do.
func runningEntry(ctx context.Context, what string) (*entry, error) {
	o := core.RunningObject(ctx)
	if o == nil {
		return nil, fault.Errorf(object.ErrFailed, "only a running handler can %s, with its own context", what)
	}
	e := entryOf((*object.Object)(o))
	if e == nil || !e.kind.durable {
		return nil, fault.Errorf(object.ErrFailed, "%s cannot %s, because it is not durable", o.Name(), what)
	}
	return e, nil
}

// newLetter checks that a message can wait in the agenda, and notes whose rights it has. It has no number yet.
func (e *entry) newLetter(ctx context.Context, m kqml.Message) (letter, error) {
	if trace := inside.Executable(e.store.exe).TraceOf(ctx); !trace.IsZero() && !m.IsZero() {
		m = trace.Into(m)
	}
	l := letter{Text: m.String(), Made: now()}
	var env envelope.Envelope
	env.Open(m)
	switch {
	case m.IsZero():
		return l, fault.Errorf(object.ErrBadArgument, "cannot send the zero Message")
	case env.IsReply() || env.Verb == envelope.Subscribe || env.Verb.IsStream():
		return l, fault.Errorf(object.ErrBadArgument, "a post or an alarm must be a message with one answer, which this %.40s is not", m.Verb())
	case !utf8.ValidString(l.Text):
		return l, fault.Errorf(object.ErrBadArgument, "a post or an alarm must be valid UTF-8")
	}
	p, isLimited := inside.Executable(e.store.exe).BehalfOf(ctx)
	if isLimited && p == nil {
		return l, fault.Errorf(object.ErrDenied, "the sender is false")
	}
	if isLimited {
		l.As = p.Name()
		l.AsProven = p.Proven()
	}
	return l, nil
}

// open returns the letter's message, and a context that has the rights and the trace which go with it.
func (l letter) open(ctx context.Context, exe *object.Executable) (context.Context, kqml.Message, error) {
	m, err := kqml.ParseMessage(l.Text)
	if err != nil {
		return ctx, m, fault.Errorf(ErrDamaged, "a stored message cannot be read: %v", err)
	}
	if trace := tracing.Of(m); !trace.IsZero() {
		ctx = inside.Executable(exe).Resume(ctx, trace)
	}
	if l.As == "" || exe.Guard() == nil {
		return ctx, m, nil
	}
	guard, ok := exe.Guard().(interface {
		Principal(name string, proven bool) object.Principal
	})
	if !ok {
		return ctx, m, fault.Errorf(object.ErrFailed, "the guard of %s cannot tell what rights %s has", exe.Name(), l.As)
	}
	return inside.Executable(exe).OnBehalf(ctx, guard.Principal(l.As, l.AsProven)), m, nil
}
