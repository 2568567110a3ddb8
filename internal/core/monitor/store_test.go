package monitor

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/bondkqml/bond/internal/testing/is"
)

func TestAStuckDiskGivesTheLastCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counts := make(chan Overdue, 1)
		s := &Store{
			Count: func() Overdue { return <-counts },
			Go:    func(f func(context.Context)) { go f(t.Context()) },
		}
		counts <- Overdue{Alarms: 1}
		for range 3 { // The second count is stuck, and no third begins.
			is.Equal(t, s.Overdue(), Overdue{Alarms: 1})
		}
		counts <- Overdue{Posts: 2}
		synctest.Wait()
		counts <- Overdue{Posts: 3}
		is.Equal(t, s.Overdue(), Overdue{Posts: 3})
	})
}
