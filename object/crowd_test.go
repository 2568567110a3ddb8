package object_test

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

func TestACrowdLeavesRoomForAModestLink(t *testing.T) {
	inWorld(t, object.Limits{Queue: 256 << 10}, func(t *testing.T, w *world) {
		release := make(chan struct{})
		stuck := addListener(w.alpha, "stuck", func(_ context.Context, r *object.Request) error {
			<-release
			return r.Reply(message("(tell :content done)"))
		})
		var crowd []*objecttest.Agent
		for i := range 40 {
			crowd = append(crowd, w.Dial(fmt.Sprint("greedy", i), w.alpha.URLs()[0]))
		}
		synctest.Wait()
		for _, greedy := range crowd {
			greedy.Send(strings.Repeat(`(tell :receiver stuck :content "`+strings.Repeat("x", 1000)+`")`, 14))
			synctest.Wait()
		}
		refusals, _ := crowd[39].Drain(time.Second)
		fails(t, object.ErrorOf(refusals[0]), object.ErrBusy, stuck.Name())

		modest := w.Dial("modest", w.alpha.URLs()[0])
		modest.Send("(ask-one :receiver stuck :reply-with q :content (anything))")
		synctest.Wait()
		close(release)
		check(t, object.ErrorOf(modest.Receive()))
	})
}

func TestARefusedFloodIsSlowedOnlyInACrowd(t *testing.T) {
	timeToRefuse := func(bystanders int) (took time.Duration) {
		inWorld(t, object.Limits{Queue: 256 << 10}, func(t *testing.T, w *world) {
			release := make(chan struct{})
			defer close(release)
			addListener(w.alpha, "stuck", func(context.Context, *object.Request) error {
				<-release
				return nil
			})
			for i := range bystanders {
				w.Dial(fmt.Sprint("bystander", i), w.alpha.URLs()[0])
			}
			flooder := w.Dial("flooder", w.alpha.URLs()[0])
			synctest.Wait()
			began := time.Now()
			flooder.Send(strings.Repeat(`(tell :receiver stuck :content "`+strings.Repeat("x", 100)+`")`, 2000) + getValue)
			for answer := flooder.Receive(); object.ErrorOf(answer) != nil; answer = flooder.Receive() {
				fails(t, object.ErrorOf(answer), object.ErrBusy)
			}
			took = time.Since(began)
		})
		return took
	}
	if alone, crowded := timeToRefuse(0), timeToRefuse(200); alone > 300*time.Millisecond || crowded < time.Second {
		t.Errorf("the flood took %v alone, and %v in a crowd", alone, crowded)
	}
}

func TestLargeBuffersAreCollectedOnlyUnderPressure(t *testing.T) {
	inWorld(t, object.Limits{Memory: 16 << 20}, func(t *testing.T, w *world) {
		begin := func(size int) io.Closer {
			hog := w.Dial("hog", w.alpha.URLs()[0])
			hog.Send(`(tell :content "` + strings.Repeat("x", size))
			synctest.Wait()
			return hog
		}
		collections := func() uint32 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range 20 {
				check(t, begin(2<<20).Close())
				synctest.Wait()
			}
			runtime.ReadMemStats(&after)
			return after.NumForcedGC - before.NumForcedGC
		}
		equal(t, collections(), 0)
		begin(7 << 20)
		if collections() == 0 {
			t.Error("nothing was collected with half of the memory in use")
		}
	})
}
