package views

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views/internal/maintain"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// A session is a view from one load until anything goes wrong with any feed. Once it has loaded,
// only the view's handlers touch it; once it has ended, it no longer changes.
type session struct {
	view       *view
	bound      *relation.View
	readers    []*feedReader
	roundTrip  time.Duration // roundTrip is the shortest that was measured when the sources were found.
	maintainer *maintain.Maintainer

	lastMark int64

	life    context.Context
	end     context.CancelCauseFunc
	handler context.Context // handler is the context of the step that the maintainer is taking.
}

// resolveSources finds the sources, and checks the query against what they hold.
func (v *view) resolveSources(ctx context.Context) (*session, error) {
	s := &session{view: v, roundTrip: time.Hour}
	var schemas []relation.Schema
	v.lastFeed++
	for i, name := range v.query.Sources() {
		in := &feedReader{session: s, number: i, name: name, feed: feedArgs{v.lastFeed}}
		var schema relation.Schema
		var err error
		if in.source, err = v.exe.Find(ctx, name); err == nil {
			asked := time.Now()
			schema, err = askSchema.Call(ctx, in.source, struct{}{})
			s.roundTrip = min(s.roundTrip, time.Since(asked))
		}
		if errors.Is(err, object.ErrUnknownOperation) {
			return nil, fault.Errorf(object.ErrUnknownOperation, "%s is not a source", name)
		}
		if err != nil {
			return nil, in.wrapError(err)
		}
		s.readers = append(s.readers, in)
		schemas = append(schemas, schema)
	}
	var err error
	if s.bound, err = v.query.Bind(schemas); err != nil {
		return nil, fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	return s, nil
}

// run loads, and returns why the session ended.
func (s *session) run(life context.Context) error {
	s.life, s.end = context.WithCancelCause(life)
	s.check(s.load())
	<-s.life.Done()
	return context.Cause(s.life)
}

// check ends the session if there is an error.
func (s *session) check(err error) {
	if err != nil {
		s.end(err)
	}
}

// load opens the feeds, joins their snapshots, and makes this the view's session.
func (s *session) load() (err error) {
	v := s.view
	if err := v.joinNegotiation(s.life); err != nil {
		return err
	}
	for _, in := range s.readers {
		if err := in.open(); err != nil {
			return in.wrapError(err)
		}
	}
	snapshots := make([][]*relation.Row, len(s.readers))
	for i, in := range s.readers {
		if snapshots[i], err = in.snapshot(); err != nil {
			return in.wrapError(err)
		}
	}
	if s.maintainer, err = maintain.New(s.bound, snapshots, v.config.MaxRows, s); err != nil {
		return err
	}
	before := v.session.project(v.session.tuples())
	removed, added := difference(before, s.project(s.tuples()))
	return background.DoWithRetry(s.life, v.object, func(ctx context.Context) error {
		v.session = s
		v.stale = ""
		v.loads++
		v.meter.setStale(time.Now(), false)
		v.meter.roundTrip = s.roundTrip
		v.announce(ctx, removed, added)
		for _, in := range s.readers {
			in.slot.Then(in.receive)
		}
		s.step(ctx, func() error { return s.sendMarks(ctx, v.syncs...) })
		s.usePolicy(ctx)
		return nil
	})
}

// difference returns the rows to remove from one list, and to add, to have the other.
func difference(before, after []kqml.Value) (removed, added []kqml.Value) {
	if len(before) == 0 || len(after) == 0 {
		return before, after
	}
	surplus := make(map[kqml.Value]int, len(before))
	for _, row := range before {
		surplus[row]++
	}
	for _, row := range after {
		surplus[row]--
		if surplus[row] < 0 {
			added = append(added, row)
		}
	}
	for _, row := range before {
		surplus[row]--
		if surplus[row] >= 0 {
			removed = append(removed, row)
		}
	}
	return removed, added
}

// step does something to a live session, as a handler of the view. An error ends the session.
func (s *session) step(ctx context.Context, f func() error) {
	if s == nil || s.life.Err() != nil {
		return
	}
	s.handler = ctx
	s.check(f())
	if s.life.Err() != nil {
		s.view.goStale(ctx, context.Cause(s.life))
	} else if len(s.view.syncs) > 0 {
		s.settleSyncs()
	}
}

func (s *session) usePolicy(ctx context.Context) {
	s.step(ctx, func() error {
		if start := algorithms[s.view.meter.policy]; start != nil {
			return s.maintainer.Switch(start())
		}
		return nil
	})
}

func (s *session) update(u maintain.Update) {
	v := s.view
	if s.maintainer.Pending() >= v.config.MaxPending {
		s.check(fmt.Errorf("too many updates are pending: the limit is %d", v.config.MaxPending))
		return
	}
	v.meter.arrived(time.Now(), len(u.Inserted) > 0)
	v.reportLoad()
	s.check(s.maintainer.Update(u))
}

// Ask sends a query to a source. The maintainer calls it.
func (s *session) Ask(q maintain.Query) {
	if in := s.readers[q.Source]; s.life.Err() == nil {
		if err := in.ask(s.handler, q); err != nil {
			s.end(in.wrapError(err))
		}
	}
}

// Committed tells subscribers what a commit has changed. The maintainer calls it.
func (s *session) Committed(c maintain.Commit) {
	s.view.meter.committed(time.Now(), c.Updates)
	if removed, added := difference(s.project(c.Removed), s.project(c.Added)); len(removed)+len(added) > 0 {
		s.view.announce(s.handler, removed, added)
	}
}
