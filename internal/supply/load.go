package supply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views"
)

// An Outcome is what one run of the three periods came to.
type Outcome struct {
	Messages   int
	Columns    []string
	Rows       [][]string
	Agreements []negotiate.Agreement
}

// A statement inserts or deletes so many rows.
type statement struct {
	rows    int
	deletes bool
}

// periods has NAVCo's three, of 100 updates each. How continuous they are lies in how many rows
// a statement changes: a is 0.9, then 0, then a third.
var periods = []struct {
	length     int // in multiples of the first's
	statements []statement
}{
	{1, slices.Repeat([]statement{{10, false}}, 10)},
	{3, slices.Repeat([]statement{{1, false}, {1, true}}, 50)},
	{2, append(slices.Repeat([]statement{{1, true}, {2, true}}, 33), statement{1, true})},
}

// Run takes a new chain through the three periods, of which the first lasts for x. With no
// policy, that is negotiated. It fails unless the view then equals what SQLite computes.
func Run(ctx context.Context, dir string, policy views.Policy, x time.Duration) (o Outcome, err error) {
	c, err := Start(ctx, dir, 200, x/200)
	if err != nil {
		return o, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := c.Watch(ctx, policy, x/5); err != nil {
		return o, err
	} else if err := c.runPeriods(ctx, x); err != nil {
		return o, err
	} else if _, err := views.Sync.Call(ctx, c.View, struct{}{}); err != nil {
		return o, err
	}
	o.Messages = c.Messages()
	history, err := views.AskHistory.Call(ctx, c.View, struct{}{})
	if o.Agreements = history.Agreements; err != nil {
		return o, err
	}
	o.Columns, o.Rows, err = c.verified(ctx)
	return o, err
}

func (c *Chain) runPeriods(ctx context.Context, x time.Duration) (err error) {
	deleted, turn := make([]int, len(Sites)), 0
	for _, period := range periods {
		for _, s := range period.statements {
			turn++
			if site := turn / 2 % len(Sites); s.deletes {
				err = c.Delete(ctx, site, deleted[site]+1, s.rows)
				deleted[site] += s.rows
			} else {
				_, err = c.Insert(ctx, site, s.rows)
			}
			if err = errors.Join(err, blocking.Sleep(ctx, x*time.Duration(period.length)/time.Duration(len(period.statements)))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Chain) verified(ctx context.Context) (columns []string, rows [][]string, err error) {
	contents, err := views.Read.Call(ctx, c.View, struct{}{})
	if err != nil {
		return nil, nil, err
	}
	for _, row := range contents.Rows {
		var cells []string
		for _, cell := range row.Params() {
			cells = append(cells, cell.Text())
		}
		rows = append(rows, cells)
	}
	var wanted [][]string
	if err := c.Recompute(ctx, func(cells []string) { wanted = append(wanted, slices.Clone(cells)) }); err != nil {
		return nil, nil, err
	}
	slices.SortFunc(wanted, slices.Compare)
	if !slices.EqualFunc(slices.SortedFunc(slices.Values(rows), slices.Compare), wanted, slices.Equal) {
		return nil, nil, fmt.Errorf("the view's %d rows are not the %d that SQLite computes", len(rows), len(wanted))
	}
	return contents.Columns, rows, nil
}
