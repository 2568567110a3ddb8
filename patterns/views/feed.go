package views

import (
	"context"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/relation"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/negotiate"
)

const (
	maxFeeds = 256

	// A feed may fall behind by this many items and rows, and its table's rows besides.
	maxBehind = 250_000

	// With this many queued, queries wait for their answers, which may each be the whole table.
	busy = 10_000
	// Those that wait may have this many keys.
	maxWaitingKeys = 1_000_000
)

// A feed is a source's one stream to one view. The source's mutex guards what changes.
type feed struct {
	source   *source
	request  *object.Request
	columns  []int
	partSize int
	wake     chan struct{}
	end      context.CancelCauseFunc

	snapshot []*relation.Row // what its follower has yet to ask for
	queue    []item
	behind   int
	waiting  []lookUpArgs
	keys     int   // of those
	markDue  int64 // after the next poll
	agent    *negotiate.Agent
}

type item struct {
	kind string
	id   int64
	rows []*relation.Row
}

func (s *source) follow(ctx context.Context, a followArgs, r *object.Request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.failure != nil:
		return s.failure
	case len(s.feeds) >= maxFeeds:
		return object.ErrLimit.Errorf("too many views follow it: the limit is %d", maxFeeds)
	case len(a.Columns) > len(s.schema.Columns):
		return object.ErrBadArgument.Errorf("%s has only %d columns", s.schema.Table, len(s.schema.Columns))
	}
	f := &feed{source: s, request: r, partSize: partSize(s.exe), wake: make(chan struct{}, 1)}
	for _, c := range a.Columns {
		if f.columns = append(f.columns, slices.Index(s.schema.Columns, c)); slices.Contains(f.columns, -1) {
			return object.ErrBadArgument.Errorf("%s has no column %.80s of the form %.20s", s.schema.Table, c.Name, c.Form)
		}
	}
	if a.Bytes > 0 {
		f.partSize = min(f.partSize, a.Bytes)
	}
	if a.Beat <= 0 {
		a.Beat = s.exe.Limits().Wait / 3
	}
	wanted, err := r.KeepEndless()
	if err != nil {
		return err
	}
	life, end := context.WithCancelCause(s.life)
	key := keyOf(ctx, a.feedArgs)
	if earlier := s.feeds[key]; earlier != nil {
		earlier.end(object.ErrNameTaken.Errorf("another feed has taken its number"))
	}
	f.end, f.snapshot, s.feeds[key] = end, s.table.Rows(), f
	f.put(item{kind: quiet})
	s.exe.Go(func(context.Context) {
		defer context.AfterFunc(wanted, func() { end(nil) })()
		end(f.pump(life, max(a.Beat, 10*time.Millisecond)))
		s.mu.Lock()
		maps.DeleteFunc(s.feeds, func(_ feedKey, other *feed) bool { return other == f })
		s.mu.Unlock()
		if s.life.Err() != nil {
			r.Fail(object.ErrClosed.Errorf("it has stopped"))
		} else if wanted.Err() == nil {
			r.Fail(context.Cause(life))
		}
		r.Release()
	})
	if view := object.Caller(ctx); a.Party != "" {
		s.exe.Go(func(context.Context) { f.negotiate(life, view, a.Party) })
	}
	return nil
}

// negotiate joins only the follower's own negotiation, so that nobody can have a source write
// to another's space. The source's condition outlasts the feed, as the view will be back.
func (f *feed) negotiate(ctx context.Context, view *object.Shadow, party string) {
	s := f.source
	topic, host, remote := strings.Cut(view.Name(), "@")
	space := spaceOf(topic)
	if remote {
		space += "@" + host
	}
	s.mu.Lock()
	condition := s.condition()
	s.mu.Unlock()
	agent, err := negotiate.Join(ctx, s.exe, view.Beside(space), negotiate.Party{Topic: topic, Name: party, Condition: condition})
	if err != nil {
		if ctx.Err() == nil {
			s.exe.Logger().Warn("a source has no say in a view's policy", "source", s.config.Name, "error", err)
		}
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.agent = agent; !reflect.DeepEqual(s.condition(), condition) {
		_ = agent.Revise(s.condition()) // it has been checked
	}
}

func (f *feed) put(next item) {
	if f.behind += 1 + len(next.rows); f.behind > maxBehind+2*f.source.table.Len() {
		f.end(object.ErrGap.Errorf("the view fell too far behind"))
		f.queue, f.behind = nil, math.MaxInt32 // nothing may follow a gap
		return
	}
	f.queue = append(f.queue, next)
	blocking.Nudge(f.wake)
}

func (f *feed) ask(query lookUpArgs) {
	if f.keys += 1 + len(query.Keys); f.keys > maxWaitingKeys {
		f.end(object.ErrLimit.Errorf("too many queries wait for answers: the limit is %d keys", maxWaitingKeys))
		return
	}
	f.waiting = append(f.waiting, query)
	f.answer()
}

// answer may come at any time after the query: its place in the queue says which updates it includes.
func (f *feed) answer() {
	for ; len(f.waiting) > 0 && f.behind < busy; f.waiting = f.waiting[1:] {
		query := f.waiting[0]
		if f.keys, f.waiting[0] = f.keys-1-len(query.Keys), (lookUpArgs{}); len(query.Columns) == 0 {
			f.put(item{found, query.ID, f.source.table.Rows()})
		} else {
			f.put(item{found, query.ID, f.source.table.Find(query.Columns, query.Keys)})
		}
	}
}

// pump sends the queue, no faster than the link takes it. Where nothing else has gone for a beat,
// it says so: the numbers then show a lost update, and silence shows a dead source.
func (f *feed) pump(ctx context.Context, beat time.Duration) error {
	silence := time.NewTimer(beat)
	defer silence.Stop()
	var number int64
	for {
		var items []item
		select {
		case <-ctx.Done():
			return nil
		case <-silence.C:
			items = []item{{kind: quiet}}
		case <-f.wake:
			f.source.mu.Lock()
			if items, f.queue = f.queue, nil; ctx.Err() == nil {
				f.behind = 0
				f.answer()
			}
			f.source.mu.Unlock()
		}
		for _, next := range items {
			for more := true; more && ctx.Err() == nil; more = len(next.rows) > 0 {
				number++
				if err := f.request.Stream(ctx, kqml.NewMessage(kqml.Tell, f.writePart(&next, number))); err != nil {
					return err
				}
			}
		}
		silence.Reset(beat)
	}
}

// writePart takes the rows that it writes from the item.
func (f *feed) writePart(from *item, number int64) kqml.Value {
	head := []kqml.Value{kqml.Word(from.kind), kqml.Int(number), kqml.Int(from.id)}
	var rows []kqml.Value
	if rows, from.rows = writeRows(from.rows, f.columns, f.partSize); len(from.rows) > 0 {
		head[0] = kqml.Word(finding)
	} else if from.kind != found && from.kind != marked {
		head = head[:2]
	}
	return kqml.List(append(head, rows...)...)
}
