package cluster_test

import (
	"testing"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func TestOverviewListsClientsThatAreBehind(t *testing.T) {
	t.Parallel()
	member := newWorld(t, 1).member("alpha")
	overview := func() dispatch.Overview {
		return is.Must(dispatch.AskOverview.Call(ctx, member.Local(dispatch.Name), struct{}{}))
	}
	isBehindBy := func(events int64) func() bool {
		return func() bool {
			waiting := overview().Waiting
			return len(waiting) == 1 && waiting[0].Backlog == events
		}
	}
	frozen := clientAt(t, member, anyTick)
	publisher := clientAt(t, member)
	for range 5 {
		is.OK(t, publisher.Publish(ctx, kqml.MustParse("(tick :n 1)")))
	}
	is.Eventually(t, "the backlog is listed", isBehindBy(5))
	o := overview()
	is.Equal(t, o.PresentOnly, true)
	is.Equal(t, o.Waiting[0].Client, frozen.Ticket().Client)
	is.Equal(t, o.Waiting[0].Filters, []string{anyTick})

	for range 4 {
		is.Must(frozen.Next(ctx))
	}
	is.Eventually(t, "the event in hand and the last are left", isBehindBy(2))
}
