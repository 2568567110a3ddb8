package views

import (
	"context"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

const (
	maxFeeds = 256

	// A feed may fall behind by this many items and rows, and twice its table's rows besides. Its
	// largest item does not count, so that one transaction of any size passes.
	maxBehind = 250_000

	// With this many queued, queries wait for their answers, which may each be the whole table.
	busyQueue = 10_000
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

	taken    atomic.Int64 // taken is the number of the last check that its follower has answered.
	tookMore chan struct{}

	snapshot []*relation.Row // snapshot holds the rows that its follower has yet to ask for.
	queue    []feedItem
	behind   int // behind is the sum of the sizes of the items in the queue.
	largest  int // largest is the largest of those sizes.
	waiting  []lookUpArgs
	keys     int   // keys counts the keys of the queries that wait.
	markDue  int64 // markDue is the mark to send after the next poll.
	agent    *negotiate.Agent
}

// A feedItem goes to the follower in one message or several, with nothing of another item between them.
type feedItem struct {
	kind    string
	id      int64
	rows    []*relation.Row // rows holds those that an update inserts, or that a query has found.
	deleted []*relation.Row
}

func (i feedItem) size() int { return 1 + len(i.rows) + len(i.deleted) }

// follow opens a feed for a view. It takes the snapshot and lists the feed in one step, so that no
// update falls between them.
func (s *source) follow(ctx context.Context, a followArgs, r *object.Request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.failure != nil:
		return s.failure
	case len(s.feeds) >= maxFeeds:
		return fault.Errorf(object.ErrLimit, "too many views follow it: the limit is %d", maxFeeds)
	case len(a.Columns) > len(s.schema.Columns):
		return fault.Errorf(object.ErrBadArgument, "%s has only %d columns", s.schema.Table, len(s.schema.Columns))
	}
	f := &feed{
		source:   s,
		request:  r,
		partSize: partSize(s.exe),
		wake:     make(chan struct{}, 1),
		tookMore: make(chan struct{}, 1),
	}
	for _, c := range a.Columns {
		f.columns = append(f.columns, slices.Index(s.schema.Columns, c))
		if slices.Contains(f.columns, -1) {
			return fault.Errorf(object.ErrBadArgument, "%s has no column %.80s of the form %.20s", s.schema.Table, c.Name, c.Form)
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
		earlier.end(fault.Errorf(object.ErrNameTaken, "another feed has taken its number"))
	}
	f.end = end
	f.snapshot = s.table.Rows()
	s.feeds[key] = f
	f.put(feedItem{kind: quiet})
	s.exe.Go(func(context.Context) {
		defer context.AfterFunc(wanted, func() { end(nil) })()
		p := feedWriter{
			feed:         f,
			beat:         max(a.Beat, 10*time.Millisecond),
			window:       a.Window,
			wholeUpdates: a.Transactions,
		}
		end(p.run(life))
		s.mu.Lock()
		maps.DeleteFunc(s.feeds, func(_ feedKey, other *feed) bool { return other == f })
		s.mu.Unlock()
		if s.life.Err() != nil {
			r.Fail(fault.Errorf(object.ErrClosed, "it has stopped"))
		} else if wanted.Err() == nil {
			r.Fail(context.Cause(life))
		}
		r.Release()
	})
	if view := object.Caller(ctx); a.Party != "" {
		s.exe.Go(func(context.Context) { f.negotiate(background.AsUpkeep(life, s.exe), view, a.Party) })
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
	agent, err := negotiate.Join(ctx, s.exe, inside.Beside(view, space), negotiate.Party{
		Topic:     topic,
		Name:      party,
		Condition: condition,
	})
	if err != nil {
		if ctx.Err() == nil {
			s.exe.Logger().Warn("a source has no say in a view's policy", "source", s.config.Name, "error", err)
		}
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f.agent = agent
	if !reflect.DeepEqual(s.condition(), condition) {
		_ = agent.Revise(s.condition()) // This cannot fail, as the condition has been checked.
	}
}

// put queues an item, or ends a feed whose follower is too far behind.
func (f *feed) put(next feedItem) {
	f.behind += next.size()
	f.largest = max(f.largest, next.size())
	if f.behind-f.largest > maxBehind+2*f.source.table.Len() {
		f.end(fault.Errorf(object.ErrGap, "the view fell too far behind"))
		f.queue = nil
		f.behind = math.MaxInt32 // Nothing may follow a gap.
		return
	}
	f.queue = append(f.queue, next)
	blocking.Nudge(f.wake)
}

func (f *feed) ask(query lookUpArgs) {
	f.keys += 1 + len(query.Keys)
	if f.keys > maxWaitingKeys {
		f.end(fault.Errorf(object.ErrLimit, "too many queries wait for answers: the limit is %d keys", maxWaitingKeys))
		return
	}
	f.waiting = append(f.waiting, query)
	f.answer()
}

// answer queues the answers to the waiting queries, as far as there is room. An answer may come at any
// time after its query: its place in the queue says which updates it includes.
func (f *feed) answer() {
	for len(f.waiting) > 0 && f.behind < busyQueue {
		query := f.waiting[0]
		f.waiting[0] = lookUpArgs{}
		f.waiting = f.waiting[1:]
		f.keys -= 1 + len(query.Keys)
		if len(query.Columns) == 0 {
			f.put(feedItem{kind: found, id: query.ID, rows: f.source.table.Rows()})
		} else {
			f.put(feedItem{kind: found, id: query.ID, rows: f.source.table.Find(query.Columns, query.Keys)})
		}
	}
}

// takeQueue empties the queue, which makes room for the answers that have waited.
func (f *feed) takeQueue(ctx context.Context) []feedItem {
	f.source.mu.Lock()
	defer f.source.mu.Unlock()
	items := f.queue
	f.queue = nil
	if ctx.Err() == nil {
		f.behind = 0
		f.largest = 0
		f.answer()
	}
	return items
}
