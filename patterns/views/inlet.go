package views

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/maintain"
	"github.com/bondkqml/bond/internal/relation"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An inlet is a view's end of one feed.
type inlet struct {
	session *session
	number  int // in the join order
	name    string
	source  *object.Shadow
	feed    feedArgs
	slot    *object.Slot[kqml.Message]

	taken    int64 // the number of the last item
	asked    []question
	answer   []*relation.Row // the parts so far
	lastMark int64
}

type question struct {
	id    int64
	at    time.Time
	alone bool
}

func (in *inlet) blame(err error) error { return fmt.Errorf("source %s: %w", in.name, err) }

// open returns once the source has taken its snapshot. The slot fails if a beat is long overdue.
func (in *inlet) open() error {
	s, v := in.session, in.session.view
	args := followArgs{feedArgs: in.feed, Columns: s.bound.Needs[in.number], Beat: v.exe.Limits().Wait / 3, Bytes: partSize(v.exe)}
	if v.config.Policy == "" {
		args.Party = in.name
	}
	question, err := follow.Message(args)
	if err != nil {
		return err
	} else if in.slot, err = in.source.Open(s.life, question); err != nil {
		return err
	}
	first, err := in.slot.Next(s.life)
	if err == nil && !first.Content().At(0).Is(quiet) {
		return object.ErrGap.Errorf("the start of its feed was lost")
	} else if err != nil {
		return err
	}
	return in.take(first.Content())
}

func (in *inlet) snapshot() (rows []*relation.Row, err error) {
	for p := (page{More: true}); p.More && err == nil; {
		if p, err = askPage.Call(in.session.life, in.source, in.feed); err == nil {
			rows, err = in.readRows(rows, p.Rows)
		}
	}
	return rows, err
}

// maxSourceRows bounds a snapshot or an answer.
const maxSourceRows = 50_000_000

func (in *inlet) readRows(rows []*relation.Row, written []kqml.Value) ([]*relation.Row, error) {
	if len(rows)+len(written) > maxSourceRows {
		return nil, object.ErrLimit.Errorf("it has too many rows: the limit is %d", maxSourceRows)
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

// ask wants the whole table rather than send keys that might not fit in a message.
func (in *inlet) ask(ctx context.Context, q maintain.Query) error {
	v, now := in.session.view, time.Now()
	v.meter.asked(now)
	in.asked = append(in.asked, question{q.ID, now, len(in.asked) == 0})
	room := partSize(v.exe)
	for _, key := range q.Keys {
		room -= len(key) + len("() ")
	}
	if room < 0 || len(q.Columns) > maxKeyColumns {
		q.Columns, q.Keys = nil, nil
	}
	return lookUp.Send(ctx, in.source, lookUpArgs{in.feed, q.ID, q.Columns, q.Keys})
}

func (in *inlet) receive(ctx context.Context, m kqml.Message, err error) {
	in.session.step(ctx, func() error {
		if errors.Is(err, io.EOF) {
			err = object.ErrGap.Errorf("it has ended its feed")
		} else if err == nil {
			err = in.take(m.Content())
		}
		if err != nil {
			return in.blame(err)
		}
		return nil
	})
}

func (in *inlet) take(content kqml.Value) error {
	items := slices.AppendSeq(make([]kqml.Value, 0, 8), content.Items())
	number, numbered := content.At(1).Int()
	switch {
	case !numbered:
		return object.ErrFailed.Errorf("%.80s is no item of a feed", content)
	case number <= in.taken:
		return nil
	case number > in.taken+1:
		return object.ErrGap.Errorf("item %d of its feed was lost", in.taken+1)
	case len(in.asked) > 0 && items[0].Is(quiet) && time.Since(in.asked[0].at) > in.session.view.exe.Limits().Wait/2,
		len(in.asked) > 0 && time.Since(in.asked[0].at) > 2*in.session.view.exe.Limits().Wait:
		return object.ErrTimeout.Errorf("it has not answered a query")
	}
	in.taken = number
	switch kind, rest := items[0], items[2:]; {
	case len(rest) == 0:
	case kind.Is(inserted) || kind.Is(deleted):
		rows, err := in.readRows(nil, rest[:1])
		if err != nil {
			return err
		}
		in.session.update(in.number, rows[0], kind.Is(deleted))
	case kind.Is(found) || kind.Is(finding):
		return in.answered(rest[0], rest[1:], kind.Is(found))
	case kind.Is(marked):
		in.lastMark, _ = rest[0].Int() // any other is no mark of ours
	}
	return nil
}

func (in *inlet) answered(label kqml.Value, written []kqml.Value, last bool) (err error) {
	if id, _ := label.Int(); len(in.asked) == 0 || in.asked[0].id != id {
		return object.ErrGap.Errorf("a query to it was lost")
	} else if in.answer, err = in.readRows(in.answer, written); err != nil || !last {
		return err
	}
	q, rows := in.asked[0], in.answer
	if in.asked, in.answer = in.asked[1:], nil; q.alone {
		in.session.view.meter.timed(time.Since(q.at))
	}
	if len(in.asked) > 0 && !in.asked[0].alone {
		in.asked[0].at = time.Now() // it has only now reached the head of the line
	}
	in.session.check(in.session.maintainer.Answer(q.id, rows))
	return nil
}
