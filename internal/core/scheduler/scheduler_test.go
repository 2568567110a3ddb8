package scheduler_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/scheduler"
	"github.com/bondkqml/bond/internal/testing/is"
)

// In these tests an object is a name, and work is a function.
type (
	queue = scheduler.Queue[string, func()]
	job   = scheduler.Job[func()]
	wait  = scheduler.Wait[string, func()]
)

type bench struct {
	*scheduler.Scheduler[string, func()]

	mu     sync.Mutex
	events []string
}

func (*bench) Run(_ string, work func())               { work() }
func (*bench) IsRemoved(name string) bool              { return name == "removed" }
func (b *bench) TookOver(name string)                  { b.note("took over from " + name) }
func (b *bench) Died(name string, _ func(), cause any) { b.note(name + " died of " + cause.(string)) }

func (b *bench) note(event string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = append(b.events, event)
}

func (b *bench) noted() []string {
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.events
}

func (b *bench) noting(event string) *job { return &job{Work: func() { b.note(event) }, Size: 100} }

func onBench(t *testing.T, test func(*testing.T, *bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := new(bench)
		b.Scheduler = scheduler.New(b, 1000, budget.New(1<<20))
		defer b.Join()
		defer b.Stop()
		test(t, b)
	})
}

func newQueue(name string) *queue {
	q := new(queue)
	q.Init(name, false)
	return q
}

func TestJobsRunInOrderAndOutliveAPanic(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		q := newQueue("a")
		b.Post(q, b.noting("first"))
		b.Post(q, &job{Work: func() { panic("a bug") }})
		b.Post(q, b.noting("last"))
		is.Equal(t, b.noted(), []string{"first", "a died of a bug", "last"})
		is.Equal(t, b.Figures(q), scheduler.Figures{Handled: 2})
	})
}

func TestABlockedJobHoldsUpOnlyItsOwnQueue(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		slow := newQueue("slow")
		b.Post(slow, &job{Work: func() { time.Sleep(time.Second) }})
		b.Post(slow, b.noting("slow goes on"))
		b.Post(newQueue("other"), b.noting("other runs"))
		time.Sleep(2 * time.Millisecond)
		is.Equal(t, b.noted(), []string{"took over from slow", "other runs"})
		<-b.Idle(slow)
		is.Equal(t, b.noted()[2], "slow goes on")
	})
}

func TestAFullQueueTakesOnlyUrgentJobs(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		q := newQueue("a")
		is.Equal(t, b.Post(q, &job{Work: func() { time.Sleep(time.Second) }, Size: 1000}), scheduler.Queued)
		is.Equal(t, b.Post(q, b.noting("refused")), scheduler.QueueFull)
		is.Equal(t, b.Post(newQueue("removed"), b.noting("refused")), scheduler.Removed)

		urgent := b.noting("urgent")
		urgent.Urgent = true
		var refused []scheduler.Outcome
		b.Offer(scheduler.Batch[string, func()]{
			Entries:   []scheduler.Entry[string, func()]{{Queue: q, Job: b.noting("refused")}, {Queue: q, Job: urgent}},
			FairShare: 1000,
			Refuse:    func(_ string, _ func(), why scheduler.Outcome) { refused = append(refused, why) },
		})
		is.Equal(t, refused, []scheduler.Outcome{scheduler.QueueFull})

		<-b.Room(q)
		is.Equal(t, b.noted(), []string{"took over from a", "urgent"})
		b.Stop()
		is.Equal(t, b.Push(q, b.noting("refused")), scheduler.Stopped)
	})
}

type blocked bool

func (b blocked) Blocked() bool { return bool(b) }

func TestAWaitThatClosesACycleIsRefused(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		x, y, z := newQueue("x"), newQueue("y"), newQueue("z")
		first := &wait{From: x, On: y, State: blocked(true)}
		is.Equal(t, b.BeginWait(first), nil)
		is.Equal(t, b.BeginWait(&wait{From: y, On: z, State: blocked(true)}), nil)
		is.Equal(t, b.BeginWait(&wait{From: z, On: x, State: blocked(false)}), nil)
		is.Equal(t, b.BeginWait(&wait{From: z, On: x, State: blocked(true)}), []string{"x", "y", "z"})
		b.EndWait(first)
		is.Equal(t, b.BeginWait(&wait{From: z, On: x, State: blocked(true)}), nil)
	})
}
