package mutex_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/roles"
)

// slowServer makes the location server take a while over each answer, on the simulated clock.
// What it has yet to answer waits in its queue.
func (w *world) slowServer(each time.Duration) (restore func()) {
	return inside.Executable(w.hub).Monitor().Tap(func(t core.Traffic) {
		operation := t.Message.Content().At(0)
		if operation.Is("members") || operation.Is("placed") {
			time.Sleep(each)
		}
	})
}

// The vehicles want different ground, so only the server holds them up. While it is starved, its
// queue fills with questions that are given up before it gets to them. Afterwards it can work
// the queue off only if the vehicles ask less often than they did.
func TestOverloadPasses(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		var fleet []vehicle
		for i := range 10 {
			fleet = append(fleet, w.vehicle(fmt.Sprint("v", i), byCover))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		defer w.slowServer(100 * time.Millisecond)()
		endStarvation := w.slowServer(10 * time.Second)
		time.AfterFunc(30*time.Second, endStarvation)

		outcomes := make([]error, len(fleet))
		var drivers sync.WaitGroup
		for i, v := range fleet {
			drivers.Go(func() { outcomes[i] = v.Lock(ctx, 0, span{10 * i, 10*i + 5}) })
		}
		drivers.Wait()
		for _, err := range outcomes {
			is.OK(t, err)
		}
	})
}

func TestUnansweredAttemptsSlowDown(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		var attempts atomic.Int64
		counting := byCover
		counting.Cover = func(spans []span) any {
			attempts.Add(1)
			return around(spans)
		}
		a := w.vehicle("a", counting)
		w.puppet("b", everywhere)
		w.Partition("b")
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		is.Failure(t, a.Lock(ctx, 0, ground), roles.ErrSilent)
		// Each attempt takes 5 s, so there is time for 24. The shortest pauses leave time for 9.
		if n := attempts.Load(); n > 9 {
			t.Errorf("there were %d attempts", n)
		}
	})
}
