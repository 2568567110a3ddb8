package supply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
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

// A burst is so many transactions in quick succession, each of which inserts or deletes one row.
type burst struct {
	updates int
	deletes bool
}

// periods has NAVCo's three, of 100 updates each. How continuous they are lies in the size of
// their bursts: a is 0.9, then 0, then a third.
var periods = []struct {
	length int // in multiples of the first's
	bursts []burst
}{
	{1, slices.Repeat([]burst{{10, false}}, 10)},
	{3, slices.Repeat([]burst{{1, false}, {1, true}}, 50)},
	{2, append(slices.Repeat([]burst{{1, true}, {2, true}}, 33), burst{1, true})},
}

// These divide the length of the first period. A source joins the transactions of one poll in one
// update, so it must poll between those of a burst. They are still continuous, because a query takes longer.
const (
	pollsPerPeriod   = 400
	updatesPerPeriod = 500 // at the pace of a burst, which goes from site to site
	queriesPerPeriod = 250
)

// Run takes a new chain through the three periods, of which the first lasts for x. With no
// policy, that is negotiated. It fails unless the view then equals what SQLite computes.
func Run(ctx context.Context, dir string, policy views.Policy, x time.Duration) (o Outcome, err error) {
	c, err := startOn(ctx, distantNetwork{x / queriesPerPeriod}, dir, 200, x/pollsPerPeriod)
	if err != nil {
		return o, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := c.Watch(ctx, policy, x/5); err != nil {
		return o, err
	}
	if err := c.runPeriods(ctx, x); err != nil {
		return o, err
	}
	if _, err := views.Sync.Call(ctx, c.View, struct{}{}); err != nil {
		return o, err
	}
	o.Messages = c.Messages()
	history, err := views.AskHistory.Call(ctx, c.View, struct{}{})
	if err != nil {
		return o, err
	}
	o.Agreements = history.Agreements
	o.Columns, o.Rows, err = c.verified(ctx)
	return o, err
}

func (c *Chain) runPeriods(ctx context.Context, x time.Duration) error {
	deleted := make([]int, len(Sites))
	pace := x / updatesPerPeriod
	turn := 0
	update := func(deletes bool) error {
		turn++
		site := (turn + turn/len(Sites)) % len(Sites) // so that each site has both inserts and deletes
		if deletes {
			deleted[site]++
			return c.Delete(ctx, site, deleted[site], 1)
		}
		_, err := c.Insert(ctx, site, 1)
		return err
	}
	for _, period := range periods {
		spacing := x * time.Duration(period.length) / time.Duration(len(period.bursts))
		for _, b := range period.bursts {
			for range b.updates {
				if err := errors.Join(update(b.deletes), blocking.Sleep(ctx, pace)); err != nil {
					return err
				}
			}
			if err := blocking.Sleep(ctx, spacing-pace*time.Duration(b.updates)); err != nil {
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
