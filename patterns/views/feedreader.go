package views

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views/internal/maintain"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// A feedReader is a view's end of one feed.
type feedReader struct {
	session *session
	number  int // number is the source's place in the join order.
	name    string
	source  *object.Shadow
	feed    feedArgs
	slot    *object.Slot[kqml.Message]

	taken    int64 // taken is the number of the last item.
	asked    []pendingQuery
	answer   []*relation.Row // answer holds the parts of an answer that have come so far.
	update   maintain.Update // update holds the parts of an update that have come so far.
	lastMark int64
}

type pendingQuery struct {
	id    int64
	at    time.Time
	alone bool
}

func (in *feedReader) wrapError(err error) error { return fmt.Errorf("source %s: %w", in.name, err) }

// open returns once the source has taken its snapshot. The slot fails if a beat is long overdue.
func (in *feedReader) open() error {
	s := in.session
	v := in.session.view
	args := followArgs{
		feedArgs:     in.feed,
		Columns:      s.bound.Needs[in.number],
		Beat:         v.exe.Limits().Wait / 3,
		Bytes:        partSize(v.exe),
		Transactions: true,
		Window:       v.exe.Limits().Queue / 4,
	}
	if v.config.Policy == "" {
		args.Party = in.name
	}
	question, err := follow.Message(args)
	if err != nil {
		return err
	}
	if in.slot, err = in.source.Open(s.life, question); err != nil {
		return err
	}
	first, err := in.slot.Next(s.life)
	if err == nil && !first.Content().At(0).Is(quiet) {
		return fault.Errorf(object.ErrGap, "the start of its feed was lost")
	}
	if err != nil {
		return err
	}
	return in.take(first.Content())
}

func (in *feedReader) snapshot() (rows []*relation.Row, err error) {
	for p := (page{More: true}); p.More && err == nil; {
		if p, err = askPage.Call(in.session.life, in.source, in.feed); err == nil {
			rows, err = in.readRows(rows, p.Rows)
		}
	}
	return rows, err
}

// maxSourceRows bounds a snapshot or an answer.
const maxSourceRows = 50_000_000

func (in *feedReader) readRows(rows []*relation.Row, written []kqml.Value) ([]*relation.Row, error) {
	if len(rows)+len(written) > maxSourceRows {
		return nil, fault.Errorf(object.ErrLimit, "it has too many rows: the limit is %d", maxSourceRows)
	}
	for _, v := range written {
		row, err := readRow(v, len(in.session.bound.Needs[in.number]))
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// ask sends a query to the source. It asks for the whole table rather than send keys that might not
// fit in a message.
func (in *feedReader) ask(ctx context.Context, q maintain.Query) error {
	v := in.session.view
	now := time.Now()
	v.meter.asked(now)
	in.asked = append(in.asked, pendingQuery{id: q.ID, at: now, alone: len(in.asked) == 0})
	room := partSize(v.exe)
	for _, key := range q.Keys {
		room -= len(key) + len("() ")
	}
	if room < 0 || len(q.Columns) > maxKeyColumns {
		q.Columns = nil
		q.Keys = nil
	}
	return lookUp.Send(ctx, in.source, lookUpArgs{feedArgs: in.feed, ID: q.ID, Columns: q.Columns, Keys: q.Keys})
}

func (in *feedReader) receive(ctx context.Context, m kqml.Message, err error) {
	in.session.step(ctx, func() error {
		if errors.Is(err, io.EOF) {
			err = fault.Errorf(object.ErrGap, "it has ended its feed")
		} else if err == nil {
			err = in.take(m.Content())
		}
		if err != nil {
			return in.wrapError(err)
		}
		return nil
	})
}

// take acts on the next item of the feed. A repeated item is ignored, and a missing one is an error.
func (in *feedReader) take(content kqml.Value) error {
	items := slices.AppendSeq(make([]kqml.Value, 0, 8), content.Items())
	number, numbered := content.At(1).Int()
	switch {
	case !numbered:
		return fault.Errorf(object.ErrFailed, "%.80s is no item of a feed", content)
	case number <= in.taken:
		return nil
	case number > in.taken+1:
		return fault.Errorf(object.ErrGap, "item %d of its feed was lost", in.taken+1)
	case in.isAnswerOverdue(items[0]):
		return fault.Errorf(object.ErrTimeout, "it has not answered a query")
	}
	in.taken = number
	switch kind, rest := items[0], items[2:]; {
	case kind.Is(checking):
		return taken.Send(in.session.handler, in.source, takenArgs{in.feed, number})
	case len(rest) == 0:
	case kind.Is(updated) || kind.Is(updating):
		if len(rest) != 2 {
			return fault.Errorf(object.ErrFailed, "%.80s does not have the rows that went and those that came", content)
		}
		return in.takeUpdate(slices.Collect(rest[0].Items()), slices.Collect(rest[1].Items()), kind.Is(updated))
	case len(in.update.Deleted)+len(in.update.Inserted) > 0:
		return fault.Errorf(object.ErrFailed, "%.80s has come in the middle of an update", content)
	case kind.Is(inserted):
		return in.takeUpdate(nil, rest[:1], true)
	case kind.Is(deleted):
		return in.takeUpdate(rest[:1], nil, true)
	case kind.Is(found) || kind.Is(finding):
		return in.answered(rest[0], rest[1:], kind.Is(found))
	case kind.Is(marked):
		in.lastMark, _ = rest[0].Int() // Anything but a number is no mark of this view's.
	}
	return nil
}

// isAnswerOverdue reports whether the oldest query has waited too long, as an item of some kind
// comes. A source that says that it has nothing to send gets less time.
func (in *feedReader) isAnswerOverdue(kind kqml.Value) bool {
	if len(in.asked) == 0 {
		return false
	}
	waited := time.Since(in.asked[0].at)
	limit := in.session.view.exe.Limits().Wait
	return waited > 2*limit || kind.Is(quiet) && waited > limit/2
}

// maxPendingRows bounds the rows that a view's pending updates delete and insert.
const maxPendingRows = 10_000_000

// takeUpdate keeps the parts of an update from the maintainer until the last has come.
func (in *feedReader) takeUpdate(deletes, inserts []kqml.Value, last bool) (err error) {
	u := &in.update
	if u.Deleted, err = in.readRows(u.Deleted, deletes); err != nil {
		return err
	}
	if u.Inserted, err = in.readRows(u.Inserted, inserts); err != nil {
		return err
	}
	if in.session.maintainer.PendingRows()+len(u.Deleted)+len(u.Inserted) > maxPendingRows {
		return fault.Errorf(object.ErrLimit, "the pending updates have too many rows: the limit is %d", maxPendingRows)
	}
	if last {
		u.Source = in.number
		in.session.update(*u)
		*u = maintain.Update{}
	}
	return nil
}

// answered collects the parts of an answer, and gives it to the maintainer when the last has come.
func (in *feedReader) answered(label kqml.Value, written []kqml.Value, last bool) (err error) {
	if id, _ := label.Int(); len(in.asked) == 0 || in.asked[0].id != id {
		return fault.Errorf(object.ErrGap, "a query to it was lost")
	}
	if in.answer, err = in.readRows(in.answer, written); err != nil || !last {
		return err
	}
	q := in.asked[0]
	rows := in.answer
	in.asked = in.asked[1:]
	in.answer = nil
	if q.alone {
		in.session.view.meter.timed(time.Since(q.at))
	}
	if len(in.asked) > 0 && !in.asked[0].alone {
		in.asked[0].at = time.Now() // The next query has only now reached the head of the line.
	}
	in.session.check(in.session.maintainer.Answer(q.id, rows))
	return nil
}
