package object

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/internal/page"
	"github.com/bondkqml/bond/kqml"
)

// This file lists an executable's objects, links and slots for the resident.

// pageOf returns the part of rows that r asks for, in the given order.
func pageOf[T, U any](rows []T, r observe.Range, compare func(a, b T) int, describe func(T) U) (observe.Page[U], error) {
	if r.Limit > observe.MaxPage {
		return observe.Page[U]{}, ErrLimit.errorf("a page has at most %d items, not %d", observe.MaxPage, r.Limit)
	}
	skip := int(min(int64(r.Offset), int64(len(rows))))
	p := observe.Page[U]{Total: len(rows), Items: []U{}}
	for _, row := range page.First(slices.Values(rows), skip+int(cmp.Or(r.Limit, 100)), compare)[skip:] {
		p.Items = append(p.Items, describe(row))
	}
	return p, nil
}

type objectRow struct {
	key    string // the folded name
	object *Object
	figure int64 // the one to sort by
}

// objectFigures are read under scheduler.mu.
var objectFigures = map[string]func(*Object) int64{
	"queued":       func(o *Object) int64 { return int64(o.queued) },
	"handled":      func(o *Object) int64 { return o.handled },
	"handler-time": func(o *Object) int64 { return int64(o.handlerTime) },
	"take-overs":   func(o *Object) int64 { return int64(o.takeOvers) },
}

func (r *resident) objects(ctx context.Context, q observe.ObjectQuery) (observe.Page[observe.Object], error) {
	by := fold(string(cmp.Or(q.Sort, "name")))
	figure := objectFigures[by]
	if figure == nil && by != "name" && by != "kind" {
		return observe.Page[observe.Object]{}, ErrBadArgument.errorf(
			"cannot sort by %s; choose name, kind, queued, handled, handler-time or take-overs", clip(by, 80))
	}
	handOver(ctx) // there may be millions
	rows := r.exe.objectsMatching(fold(q.Match))
	for few := range slices.Chunk(rows, 1024) {
		if figure == nil {
			break
		}
		r.exe.scheduler.mu.Lock()
		for i := range few {
			few[i].figure = figure(few[i].object)
		}
		r.exe.scheduler.mu.Unlock()
	}
	return pageOf(rows, q.Range, func(a, b objectRow) (order int) {
		switch by {
		case "name":
			order = strings.Compare(a.key, b.key)
		case "kind":
			order = strings.Compare(a.object.class.kind.name, b.object.class.kind.name)
		default:
			order = cmp.Compare(a.figure, b.figure)
		}
		if order == 0 {
			return strings.Compare(a.key, b.key)
		} else if q.Descending {
			return -order
		}
		return order
	}, func(row objectRow) observe.Object { return row.object.summary() })
}

func (e *Executable) objectsMatching(part string) []objectRow {
	e.names.mu.RLock()
	rows := make([]objectRow, 0, e.names.objects.Len())
	for key, o := range e.names.objects.All() {
		rows = append(rows, objectRow{key: key, object: o})
	}
	e.names.mu.RUnlock()
	if part == "" {
		return rows
	}
	return slices.DeleteFunc(rows, func(row objectRow) bool {
		return !strings.Contains(row.key, part) && !strings.Contains(fold(row.object.class.kind.name), part)
	})
}

func (o *Object) summary() observe.Object {
	o.exe.scheduler.mu.Lock()
	defer o.exe.scheduler.mu.Unlock()
	return observe.Object{
		Name: kqml.Symbol(o.name), Kind: o.class.kind.name,
		Queued: o.queued, Handled: o.handled, HandlerTime: o.handlerTime, TakeOvers: int64(o.takeOvers),
	}
}

func (r *resident) links(_ context.Context, q observe.Range) (observe.Page[observe.Link], error) {
	return pageOf(r.exe.currentLinks(), q, func(a, b *Link) int { return cmp.Compare(a.id, b.id) }, func(l *Link) observe.Link {
		var t traffic
		t.add(l)
		names := l.Names()
		return observe.Link{
			ID: l.id, Address: observe.RedactText(l.address), Peer: l.Peer(), Names: names[:min(len(names), 8)], Dialled: l.dialled,
			Age: r.exe.now() - l.peer.since, Queued: l.out.size.Load(),
			MessagesIn: t.messagesIn, MessagesOut: t.messagesOut, BytesIn: t.bytesIn, BytesOut: t.bytesOut,
		}
	})
}

// A slotRow is a copy of what describes a waiter, as waiters are recycled.
type slotRow struct {
	id      uint64
	since   time.Duration
	owner   *Object
	route   *route
	about   outgoing
	blocks  bool
	ongoing bool // a subscription
}

// urgency puts first what may explain why an executable is stuck.
func (s *slotRow) urgency() int {
	switch {
	case s.blocks:
		return 0
	case s.ongoing:
		return 2
	}
	return 1
}

func (r *resident) slots(ctx context.Context, q observe.Range) (observe.Page[observe.Slot], error) {
	e := r.exe
	handOver(ctx)
	var rows []slotRow
	for _, l := range append(e.currentLinks(), nil) {
		e.waiting.mu.Lock()
		for _, w := range *e.waiting.table(l) {
			rows = append(rows, slotRow{
				w.id, w.since, w.owner, w.route, w.about,
				w.handler != nil && w.handler.running(), w.slot != nil && w.slot.mode == subscription,
			})
		}
		e.waiting.mu.Unlock()
	}
	now := e.now()
	return pageOf(rows, q, func(a, b slotRow) int {
		return cmp.Or(cmp.Compare(a.urgency(), b.urgency()), cmp.Compare(a.id, b.id))
	}, func(s slotRow) observe.Slot {
		return observe.Slot{
			Label: kqml.Symbol(appendLabel(nil, s.id)), Asker: e.party(nil, s.owner.nameOrNone()), Target: e.party(s.route.link, s.route.name()),
			Question: s.about.outline(), Age: now - s.since, Blocking: s.blocks, Events: s.ongoing,
		}
	})
}

func (o *Object) nameOrNone() string {
	if o == nil {
		return ""
	}
	return o.name
}
