package checkpoint

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/monitor"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file shows what durable objects have yet to do.

var (
	durable = object.NewSubprotocol(core.DurableSubprotocol, object.Doc("The object stores idempotency keys, alarms and an outbox."))

	// AskPending asks a durable object for its alarms and its outbox.
	AskPending = object.Ask[struct{}, Pending](durable, "pending", object.Doc("Lists its alarms, and the posts that it has yet to deliver."))

	// DropPosts gives up the posts to a receiver that will never come back, and counts them. Each is
	// treated as refused, with [ErrUndecided], as one may have been carried out.
	DropPosts = object.Achieve[PostsTo, int](durable, "drop-posts", object.Doc("Gives up its posts to one receiver."))
)

// PostsTo names one of an object's outboxes.
type PostsTo struct {
	Receiver string `kqml:",required"`
}

// Pending is what a durable object has yet to do. Secrets in its messages are hidden.
type Pending struct {
	Alarms   []PendingAlarm  `json:"alarms"`
	Outboxes []PendingOutbox `json:"outboxes"`
}

// A PendingAlarm is one alarm. One with no name is a [Refused] on its way.
type PendingAlarm struct {
	Name    string        `json:"name"`
	Due     time.Time     `json:"due"`
	Every   time.Duration `json:"every_ns,omitempty" kqml:",omitempty"`
	Content string        `json:"content"`
	Attempts
}

// A PendingOutbox describes the posts that wait for one receiver.
type PendingOutbox struct {
	Receiver string    `json:"receiver"`
	Posts    int       `json:"posts"`
	Since    time.Time `json:"since"`   // This is when the oldest was posted.
	Content  string    `json:"content"` // This is the oldest one's.
	Attempts
}

// Attempts says how often something has failed in a row, why it last did, and when it is tried next.
type Attempts struct {
	Failures int       `json:"failures,omitempty" kqml:",omitempty"`
	Error    string    `json:"error,omitempty" kqml:",omitempty"`
	Next     time.Time `json:"next,omitzero" kqml:",omitempty"`
}

func pending(ctx context.Context, _ struct{}) (Pending, error) {
	e := entryOf(object.Self(ctx))
	a := e.currentAgenda()
	p := Pending{Alarms: []PendingAlarm{}, Outboxes: []PendingOutbox{}}
	for _, alarm := range a.dueAlarms(math.MaxInt64) {
		p.Alarms = append(p.Alarms, PendingAlarm{
			Name:     alarm.Name,
			Due:      time.UnixMilli(alarm.Due).UTC(),
			Every:    time.Duration(alarm.Every) * time.Millisecond,
			Content:  e.shownContent(alarm.letter),
			Attempts: alarm.attempts(),
		})
	}
	for _, box := range a.Outboxes {
		p.Outboxes = append(p.Outboxes, PendingOutbox{
			Receiver: box.Receiver,
			Posts:    len(box.Posts),
			Since:    time.UnixMilli(box.Posts[0].Made).UTC(),
			Content:  e.shownContent(box.Posts[0]),
			Attempts: box.attempts(),
		})
	}
	return p, nil
}

func (e *entry) shownContent(l letter) string {
	m, _ := kqml.ParseMessage(l.Text) // One that cannot be read shows as empty, with its error.
	secrets := inside.Object(e.object).Class().Behavior.SecretNames()
	return monitor.ShownText(observe.Redact(m, false, secrets...).Content().String())
}

func (s setback) attempts() Attempts {
	if s.Failures == 0 {
		return Attempts{}
	}
	return Attempts{Failures: s.Failures, Error: monitor.ShownText(s.Error), Next: time.UnixMilli(s.TryAt).UTC()}
}

func dropPosts(ctx context.Context, args PostsTo) (int, error) {
	e := entryOf(object.Self(ctx))
	box := e.currentAgenda().outbox(args.Receiver)
	if box == nil {
		return 0, nil
	}
	dropped := *box
	e.edit().removePosts(dropped.Receiver, math.MaxUint64)
	for _, post := range dropped.Posts {
		e.noteRefusal(dropped.Receiver, post, fault.Errorf(ErrUndecided, "the post has been given up, and may or may not have been carried out"))
	}
	return len(dropped.Posts), nil
}

// Overdue counts what should have been done by now.
type Overdue struct {
	// Alarms have failed and wait to be tried again. An object that is over ten seconds late in being
	// woken counts as one more.
	Alarms int `json:"alarms"`

	// Posts are in outboxes whose last attempt has failed.
	Posts int `json:"posts"`
}

const (
	lateness       = 10 * time.Second
	maxLateCounted = 10_000
)

// overdueObjects holds the counts of each object that has any. After a start, an object is counted once
// it has been tried again.
type overdueObjects struct {
	mu     sync.Mutex
	byName map[string]Overdue
	total  Overdue
}

// note is told of an object's agenda, which is nil if that has none or has gone.
func (o *overdueObjects) note(name string, a *agenda) {
	var count Overdue
	for _, alarm := range cmp.Or(a, noAgenda).Alarms {
		count.Alarms += min(alarm.Failures, 1)
	}
	for _, box := range cmp.Or(a, noAgenda).Outboxes {
		count.Posts += min(box.Failures, 1) * len(box.Posts)
	}
	key := fold.Case(name)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.total.Alarms += count.Alarms - o.byName[key].Alarms
	o.total.Posts += count.Posts - o.byName[key].Posts
	if count == (Overdue{}) {
		delete(o.byName, key)
	} else {
		o.byName[key] = count
	}
}

// Overdue returns the counts for all the store's objects, passive ones too. It may wait for the disk.
func (s *Store) Overdue() Overdue {
	s.overdue.mu.Lock()
	total := s.overdue.total
	s.overdue.mu.Unlock()
	total.Alarms += s.countLateWakes(time.Now().Add(-lateness))
	return total
}

func (s *Store) countLateWakes(before time.Time) (count int) {
	if s.shared != nil {
		return s.sharedWakes.OverdueWakes(before)
	}
	for after, page := "", 1; count < maxLateCounted; page = sweepPage {
		keys, _ := s.db.KeysAfter(wakesBucket, after, page) // The waker reports a failure.
		for _, key := range keys {
			if at, _ := parseWakeKey(key); at >= before.UnixMilli() {
				return count
			}
			count++
			after = key
		}
		if len(keys) < page {
			break
		}
	}
	return count
}
