package views

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/background"
	"github.com/bondkqml/bond/internal/maintain"
	"github.com/bondkqml/bond/internal/relation"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A session is a view from one load until anything goes wrong with any feed. Once it has loaded,
// only the view's handlers touch it; once it has ended, it no longer changes.
type session struct {
	view       *view
	bound      *relation.View
	inlets     []*inlet
	roundTrip  time.Duration // the shortest of the survey
	maintainer *maintain.Maintainer

	lastMark int64

	life    context.Context
	end     context.CancelCauseFunc
	handler context.Context // of the step that the maintainer is taking
}

// survey finds the sources, and checks the query against what they hold.
func (v *view) survey(ctx context.Context) (*session, error) {
	s := &session{view: v, roundTrip: time.Hour}
	var schemas []relation.Schema
	v.surveys++
	for i, name := range v.query.Sources() {
		in := &inlet{session: s, number: i, name: name, feed: feedArgs{v.surveys}}
		var schema relation.Schema
		var err error
		if in.source, err = v.exe.Find(ctx, name); err == nil {
			asked := time.Now()
			schema, err = askSchema.Call(ctx, in.source, struct{}{})
			s.roundTrip = min(s.roundTrip, time.Since(asked))
		}
		if errors.Is(err, object.ErrUnknownOperation) {
			return nil, object.ErrUnknownOperation.Errorf("%s is not a source", name)
		} else if err != nil {
			return nil, in.blame(err)
		}
		s.inlets, schemas = append(s.inlets, in), append(schemas, schema)
	}
	var err error
	if s.bound, err = v.query.Bind(schemas); err != nil {
		return nil, object.ErrBadArgument.Errorf("%v", err)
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

func (s *session) load() (err error) {
	v := s.view
	if err := v.joinNegotiation(s.life); err != nil {
		return err
	}
	for _, in := range s.inlets {
		if err := in.open(); err != nil {
			return in.blame(err)
		}
	}
	snapshots := make([][]*relation.Row, len(s.inlets))
	for i, in := range s.inlets {
		if snapshots[i], err = in.snapshot(); err != nil {
			return in.blame(err)
		}
	}
	if s.maintainer, err = maintain.New(s.bound, snapshots, v.config.MaxRows, s); err != nil {
		return err
	}
	removed, added := difference(v.session.project(v.session.tuples()), s.project(s.tuples()))
	return background.Insist(s.life, v.object, func(ctx context.Context) error {
		v.session, v.stale, v.loads = s, "", v.loads+1
		v.meter.setStale(time.Now(), false)
		v.meter.roundTrip = s.roundTrip
		v.announce(ctx, removed, added)
		for _, in := range s.inlets {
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
		if surplus[row]--; surplus[row] < 0 {
			added = append(added, row)
		}
	}
	for _, row := range before {
		if surplus[row]--; surplus[row] >= 0 {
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

func (s *session) update(source int, row *relation.Row, deleted bool) {
	v := s.view
	if s.maintainer.Pending() >= v.config.MaxPending {
		s.check(fmt.Errorf("too many updates are pending: the limit is %d", v.config.MaxPending))
		return
	}
	v.meter.arrived(time.Now(), deleted)
	v.reportLoad()
	s.check(s.maintainer.Update(source, row, deleted))
}

// Ask is for the maintainer.
func (s *session) Ask(q maintain.Query) {
	if in := s.inlets[q.Source]; s.life.Err() == nil {
		if err := in.ask(s.handler, q); err != nil {
			s.end(in.blame(err))
		}
	}
}

// Committed is for the maintainer.
func (s *session) Committed(c maintain.Commit) {
	s.view.meter.committed(time.Now(), c.Updates)
	if removed, added := difference(s.project(c.Removed), s.project(c.Added)); len(removed)+len(added) > 0 {
		s.view.announce(s.handler, removed, added)
	}
}
