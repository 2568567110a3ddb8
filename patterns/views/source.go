package views

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// SourceConfig describes a source. It has either a URL or Columns.
type SourceConfig struct {
	// Name is that of the object. Table is that of its table, and is Name by default.
	Name, Table string

	// URL is postgres://user@host/database, or the path of a SQLite file. The source adds triggers
	// and a change table to the database, and they stay there.
	URL string

	// Columns makes a table in memory, which [Insert] and [Delete] change.
	Columns []string

	// Poll is how often a database is asked for changes: 50 ms. Timeout bounds each time, and the
	// reading of the whole table: 1 minute.
	Poll, Timeout time.Duration

	// MaxBytes bounds the copy of the table that it keeps in memory: 1 GiB.
	MaxBytes int

	// Quality is what it wants of the policy of each view that follows it.
	Quality negotiate.Quality
}

// A source answers from its own copy of the table. Changing that and queueing the notice is one
// step under mu, and so is finding rows and queueing the answer.
type source struct {
	config SourceConfig
	exe    *object.Executable
	poll   chan struct{} // poll is nil for a table in memory.

	mu      sync.Mutex
	life    context.Context
	schema  relation.Schema
	table   relation.Table
	failure error // failure is set while the copy is not known to be right.
	quality negotiate.Quality
	feeds   map[feedKey]*feed
}

var sourceKind = sync.OnceValues(func() (*object.Kind, error) {
	return object.NewKind("source",
		object.Handle(askSchema, (*source).describe),
		object.HandleRequest(follow, (*source).follow),
		object.Handle(askPage, (*source).page),
		object.HandleNotice(lookUp, (*source).lookUp),
		object.HandleNotice(taken, (*source).taken),
		object.HandleNotice(mark, (*source).mark),
		object.Handle(Revise, (*source).revise))
})

// HostSource adds a source to exe. It fails unless it can read the table.
func HostSource(exe *object.Executable, config SourceConfig) (o *object.Object, err error) {
	config.Table = cmp.Or(config.Table, config.Name)
	config.MaxBytes = cmp.Or(config.MaxBytes, 1<<30)
	config.Poll = cmp.Or(config.Poll, 50*time.Millisecond)
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	s := &source{config: config, exe: exe, quality: config.Quality, feeds: map[feedKey]*feed{}}
	err = config.Quality.Check(measures)
	switch {
	case err != nil:
	case config.Poll < 0 || config.Timeout < 0 || config.MaxBytes < 0:
		err = errors.New("a limit cannot be negative")
	case (config.URL == "") == (len(config.Columns) == 0):
		err = errors.New("give it either the URL of a database, or the columns of a table in memory")
	case config.URL == "":
		o, err = s.hostInMemory()
	default:
		o, err = s.hostOverSQL()
	}
	if err != nil {
		return nil, fmt.Errorf("source %s: %w", config.Name, err)
	}
	return o, nil
}

func (s *source) add(kindOf func() (*object.Kind, error)) (*object.Object, error) {
	kind, err := kindOf()
	if err != nil {
		return nil, err
	}
	s.mu.Lock() // A message may come before Add has returned.
	defer s.mu.Unlock()
	o, err := s.exe.Add(s.config.Name, kind, s)
	if err == nil {
		s.life, _ = o.Pin() // The context ends with the object.
	}
	return o, err
}

func (s *source) endFeeds(cause error) {
	for _, f := range s.feeds {
		f.end(cause)
	}
}

func (s *source) describe(context.Context, struct{}) (relation.Schema, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.schema, s.failure
}

// A feedKey keeps each feed to its own follower.
type feedKey struct {
	link     *core.Link
	follower string
	number   int64
}

func keyOf(ctx context.Context, a feedArgs) feedKey {
	return feedKey{link: core.LinkOf(ctx), follower: fold.Case(object.Caller(ctx).Name()), number: a.Feed}
}

// feedOf returns nil for one that has ended, which its follower learns from the feed itself.
func (s *source) feedOf(ctx context.Context, a feedArgs) *feed { return s.feeds[keyOf(ctx, a)] }

func (s *source) page(ctx context.Context, a feedArgs) (p page, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.feedOf(ctx, a)
	if f == nil {
		return p, fault.Errorf(object.ErrSorry, "there is no such feed, or it has ended")
	}
	p.Rows, f.snapshot = writeRows(f.snapshot, f.columns, f.partSize)
	if len(f.snapshot) == 0 {
		f.snapshot = nil
	}
	p.More = f.snapshot != nil
	return p, nil
}

func (s *source) lookUp(ctx context.Context, a lookUpArgs) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.feedOf(ctx, a.feedArgs)
	switch {
	case f == nil:
	case len(a.Columns) == 0:
		f.ask(a)
	case slices.Min(a.Columns) < 0 || slices.Max(a.Columns) >= len(f.columns) || len(a.Columns) > maxKeyColumns:
		f.end(fault.Errorf(object.ErrBadArgument, "the feed has %d columns, and a key up to %d; %.80s will not do", len(f.columns), maxKeyColumns, fmt.Sprint(a.Columns)))
	default:
		for i, place := range a.Columns {
			a.Columns[i] = f.columns[place]
		}
		slices.Sort(a.Keys)
		a.Keys = slices.Compact(a.Keys)
		f.ask(a)
	}
	return nil
}

const maxKeyColumns = 64

func (s *source) taken(ctx context.Context, a takenArgs) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.feedOf(ctx, a.feedArgs); f != nil {
		f.taken.Store(a.Item)
		blocking.Nudge(f.tookMore)
	}
	return nil
}

func (s *source) revise(_ context.Context, q negotiate.Quality) (negotiate.Quality, error) {
	if err := q.Check(measures); err != nil {
		return q, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quality = q
	for _, f := range s.feeds {
		if f.agent != nil {
			_ = f.agent.Revise(s.condition()) // This cannot fail, as the condition has been checked.
		}
	}
	return q, nil
}

func (s *source) condition() negotiate.Condition {
	return negotiate.Condition{Task: negotiate.Task{Role: "source"}, Quality: s.quality}
}
