package objecttest_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

var (
	timing = object.NewSubprotocol("timing")
	wind   = object.Achieve[struct{}, struct{}](timing, "wind")
	ring   = object.Achieve[struct{}, int](timing, "ring")
	doze   = object.Achieve[struct{}, int](timing, "doze")

	clocks    = checkpoint.NewFamily("clock")
	clockKind = is.Must(object.NewKind("clock",
		object.Handle(wind, (*clock).wind), object.Handle(ring, (*clock).ring), object.Handle(doze, (*clock).doze)))
)

type clock struct {
	Rings int `kqml:"rings"`
}

func (*clock) wind(ctx context.Context, _ struct{}) (struct{}, error) {
	return struct{}{}, checkpoint.SetAlarm(ctx, "morning", 8*time.Hour, ring, struct{}{})
}

func (c *clock) ring(context.Context, struct{}) (int, error) {
	c.Rings++
	return c.Rings, nil
}

// doze succeeds as soon as its executable ends.
func (c *clock) doze(ctx context.Context, _ struct{}) (int, error) {
	<-ctx.Done()
	return c.ring(ctx, struct{}{})
}

func storeIn(dir string, kind checkpoint.Of[clock]) func(*object.Executable) error {
	kind.Kind = clockKind
	kind.Family = clocks
	return func(exe *object.Executable) error {
		_, err := checkpoint.Open(exe, checkpoint.Config{Dir: dir, Kinds: []checkpoint.Kind{kind}})
		return err
	}
}

func ringsOf(exe *object.Executable) int {
	return is.Must(object.Get[int](context.Background(), clocks.Get(exe, "hall"), "rings"))
}

func TestAnAlarmSurvivesAKillAndRingsOnTheFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		net := objecttest.NewNetwork(t, 1)
		exe := net.Start(object.Config{Name: "alpha"}, storeIn(t.TempDir(), checkpoint.Of[clock]{Durable: true}))
		is.Must(wind.Call(t.Context(), clocks.Get(exe, "hall"), struct{}{}))

		exe = net.Restart(exe)
		time.Sleep(8*time.Hour - time.Second)
		is.Equal(t, ringsOf(exe), 0)
		time.Sleep(2 * time.Second)
		is.Equal(t, ringsOf(exe), 1)

		exe = net.Restart(exe)
		time.Sleep(time.Hour)
		is.Equal(t, ringsOf(exe), 1)
	})
}

func TestAKillSavesNothingAndRunsNoHook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hooks atomic.Int32
		passivate := func(*clock, context.Context, string) error {
			hooks.Add(1)
			return nil
		}
		net := objecttest.NewNetwork(t, 1)
		exe := net.Start(object.Config{Name: "alpha"}, storeIn(t.TempDir(), checkpoint.Of[clock]{Passivate: passivate}))
		is.Must(ring.Call(t.Context(), clocks.Get(exe, "hall"), struct{}{}))
		is.OK(t, exe.Close())
		is.Equal(t, hooks.Load(), 1)

		exe = net.Restart(exe)
		is.Equal(t, is.Must(ring.Call(t.Context(), clocks.Get(exe, "hall"), struct{}{})), 2)
		exe = net.Restart(exe)
		is.Equal(t, hooks.Load(), 1)
		is.Equal(t, ringsOf(exe), 1)
	})
}

func TestAHandlerThatOutlivesAKillNeitherStoresNorAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		net := objecttest.NewNetwork(t, 1)
		exe := net.Start(object.Config{Name: "alpha"}, storeIn(t.TempDir(), checkpoint.Of[clock]{Durable: true}))
		ann := net.Dial("ann", exe.URLs()[0])
		ann.Send("(achieve :receiver clock/hall :reply-with a :content (doze))")
		time.Sleep(time.Second)

		began := time.Now()
		net.Kill(exe)
		is.Equal(t, time.Since(began) < time.Second, true)
		messages, open := ann.Drain(time.Minute)
		is.Equal(t, len(messages), 0)
		is.Equal(t, open, false)
		is.Equal(t, ringsOf(net.Restart(exe)), 0)
	})
}
