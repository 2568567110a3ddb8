package core

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/page"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/monitor"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/scheduler"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// This file lists an executable's objects, links, slots and unanswered questions. Each exported method
// is the handler of one monitoring question.

// pageOf returns the part of rows that r asks for, in the given order.
func pageOf[T, U any](rows []T, r observe.Range, compare func(a, b T) int, describe func(T) U) (observe.Page[U], error) {
	if r.Limit > observe.MaxPage {
		return observe.Page[U]{}, failure.Limit.Errorf("a page has at most %d items, not %d", observe.MaxPage, r.Limit)
	}
	skip := int(min(int64(r.Offset), int64(len(rows))))
	p := observe.Page[U]{Total: len(rows), Items: []U{}}
	for _, row := range page.First(slices.Values(rows), skip+int(cmp.Or(r.Limit, 100)), compare)[skip:] {
		p.Items = append(p.Items, describe(row))
	}
	return p, nil
}

type objectRow struct {
	key    string // This is the folded name.
	object *Object
	figure int64 // The list is sorted by this.
}

// objectFigures are those that a list of objects can be sorted by.
var objectFigures = map[string]func(scheduler.Figures) int64{
	"queued":       func(f scheduler.Figures) int64 { return int64(f.Queued) },
	"handled":      func(f scheduler.Figures) int64 { return f.Handled },
	"handler-time": func(f scheduler.Figures) int64 { return int64(f.HandlerTime) },
	"take-overs":   func(f scheduler.Figures) int64 { return f.TakeOvers },
}

// Objects lists the active objects.
func (m *Monitor) Objects(ctx context.Context, q observe.ObjectQuery) (observe.Page[observe.Object], error) {
	by := fold.Case(string(cmp.Or(q.Sort, "name")))
	figure := objectFigures[by]
	if figure == nil && by != "name" && by != "kind" {
		return observe.Page[observe.Object]{}, failure.BadArgument.Errorf(
			"cannot sort by %s; choose name, kind, queued, handled, handler-time or take-overs", clip.Text(by, 80))
	}
	handOver(ctx) // There may be millions.
	rows := m.objectsMatching(fold.Case(q.Match))
	if figure != nil {
		for i := range rows {
			rows[i].figure = figure(rows[i].object.figures())
		}
	}
	compare := func(a, b objectRow) (order int) {
		switch by {
		case "name":
			order = strings.Compare(a.key, b.key)
		case "kind":
			order = strings.Compare(a.object.class.Kind, b.object.class.Kind)
		default:
			order = cmp.Compare(a.figure, b.figure)
		}
		if order == 0 {
			return strings.Compare(a.key, b.key)
		}
		if q.Descending {
			return -order
		}
		return order
	}
	return pageOf(rows, q.Range, compare, func(row objectRow) observe.Object { return row.object.Summary() })
}

func (m *Monitor) objectsMatching(part string) []objectRow {
	objects := m.exe.names.Objects()
	rows := make([]objectRow, len(objects))
	for i, o := range objects {
		rows[i] = objectRow{key: fold.Case(o.name), object: o}
	}
	if part == "" {
		return rows
	}
	return slices.DeleteFunc(rows, func(row objectRow) bool {
		return !strings.Contains(row.key, part) && !strings.Contains(fold.Case(row.object.class.Kind), part)
	})
}

// Summary returns the object's row in that list.
func (o *Object) Summary() observe.Object {
	figures := o.figures()
	return observe.Object{
		Name:        kqml.Symbol(o.name),
		Kind:        o.class.Kind,
		Queued:      figures.Queued,
		Handled:     figures.Handled,
		HandlerTime: figures.HandlerTime,
		TakeOvers:   figures.TakeOvers,
	}
}

// ObjectToInspect is [Executable.Object], but finds the executable's procedures too. It finds no
// object of a family that has yet to be made, since looking must make nothing.
func (m *Monitor) ObjectToInspect(name string) *Object {
	e := m.exe
	o := e.lookup(e.names.Pinned(name))
	if o == nil || o.Keeper() == nil || o.Backlog() > 0 { // One with a message in hand is being made.
		return o
	}
	if !o.Keeper().Ready() {
		e.scheduler.HandOverAny() // The store may have to be read.
	}
	if o.Keeper().IsUnmade() {
		return nil
	}
	return o
}

// Links lists the open links, oldest first.
func (m *Monitor) Links(_ context.Context, q observe.Range) (observe.Page[observe.Link], error) {
	oldestFirst := func(a, b *Link) int { return cmp.Compare(a.wire.ID(), b.wire.ID()) }
	return pageOf(m.exe.Links(), q, oldestFirst, func(l *Link) observe.Link {
		traffic := l.wire.Traffic()
		registered := l.Names()
		return observe.Link{
			ID:          l.wire.ID(),
			Address:     observe.RedactText(l.address),
			Peer:        l.Peer(),
			Names:       registered[:min(len(registered), 8)],
			Dialled:     l.wasDialled(),
			Age:         m.exe.now() - l.peer.since,
			Queued:      l.wire.Queued(),
			MessagesIn:  traffic.MessagesIn,
			MessagesOut: traffic.MessagesOut,
			BytesIn:     traffic.BytesIn,
			BytesOut:    traffic.BytesOut,
		}
	})
}

// A slotRow describes one that waits.
type slotRow struct {
	slots.Snapshot[question]
	stopsHandler bool
}

// urgency puts first what may explain why an executable is stuck.
func (s *slotRow) urgency() int {
	switch {
	case s.stopsHandler:
		return 0
	case s.Mode == slots.Subscription:
		return 2
	}
	return 1
}

// Slots lists the questions that wait for answers.
func (m *Monitor) Slots(ctx context.Context, q observe.Range) (observe.Page[observe.Slot], error) {
	e := m.exe
	handOver(ctx)
	var rows []slotRow
	add := func(s slots.Snapshot[question]) {
		stopsHandler := s.Blocked != nil && runningJob(s.Blocked) != nil
		rows = append(rows, slotRow{s, stopsHandler})
	}
	e.slots.Each(&e.slots.Local, add)
	for _, l := range e.Links() {
		e.slots.Each(&l.source, add)
	}
	mostUrgentFirst := func(a, b slotRow) int { return cmp.Or(cmp.Compare(a.urgency(), b.urgency()), cmp.Compare(a.ID, b.ID)) }
	return pageOf(rows, q, mostUrgentFirst, func(s slotRow) observe.Slot {
		asked := s.Question
		return observe.Slot{
			Label:    kqml.Symbol(slots.Label(s.ID).String()),
			Asker:    m.party(nil, asked.owner.nameOrNone()),
			Target:   m.party(asked.route.link, asked.route.name()),
			Question: asked.outline(),
			Age:      s.Age,
			Blocking: s.stopsHandler,
			Events:   s.Mode == slots.Subscription,
		}
	})
}

// An owedRow is an unanswered question. Its link is nil if the asker is local.
type owedRow = monitor.Note[*Link]

// eachOwedLocally calls f for the questions that objects here, or the program, have put to objects here.
func (m *Monitor) eachOwedLocally(f func(slots.Snapshot[question])) {
	e := m.exe
	e.slots.Each(&e.slots.Local, func(s slots.Snapshot[question]) {
		answered := s.Mode == slots.Subscription || s.Ready
		if !answered && s.Question.route.object != e.resident {
			f(s)
		}
	})
}

// countOwed is cheaper than listing them.
func (m *Monitor) countOwed() (count int) {
	m.eachOwedLocally(func(slots.Snapshot[question]) { count++ })
	for _, l := range m.exe.Links() {
		count += l.questions.Count()
	}
	return count
}

// Owed lists the questions that the executable has taken and not yet answered, oldest first.
func (m *Monitor) Owed(ctx context.Context, q observe.Range) (observe.Page[observe.Owed], error) {
	handOver(ctx)
	var rows []owedRow
	m.eachOwedLocally(func(s slots.Snapshot[question]) {
		rows = append(rows, owedRow{
			Label:    slots.Label(s.ID).String(),
			Sender:   s.Question.owner.nameOrNone(),
			Question: s.Question.outline(),
			Arrived:  m.owed.Now() - s.Age,
			Target:   s.Question.route.name(),
		})
	})
	for _, l := range m.exe.Links() {
		rows = append(rows, l.questions.InQueues()...)
	}
	rows = append(rows, m.owed.Notes()...)
	rows = slices.DeleteFunc(rows, func(row owedRow) bool { return observe.IsPoller(row.Sender) })

	now := m.owed.Now()
	oldestFirst := func(a, b owedRow) int {
		return cmp.Or(cmp.Compare(a.Arrived, b.Arrived), cmp.Compare(a.Label, b.Label))
	}
	return pageOf(rows, q, oldestFirst, func(row owedRow) observe.Owed {
		target := row.Target
		if target == "" && row.TargetLink != nil {
			if name := row.TargetLink.holder.Signature(); name != nil {
				target = name.Text()
			}
		}
		return observe.Owed{
			Asker:    m.party(row.Link, row.Sender),
			Target:   m.party(row.TargetLink, target),
			Question: monitor.ShownText(row.Question),
			Age:      now - row.Arrived,
			Label:    monitor.ShownText(row.Label),
		}
	})
}
