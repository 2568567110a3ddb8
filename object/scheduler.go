package object

import (
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/observe"
)

const (
	// tickPeriod is how often the messaging goroutine is checked on while it has
	// work. A wholly busy tick with fewer than briskTick handlers is too slow.
	tickPeriod = 2 * time.Millisecond
	briskTick  = 40
	// spillPeriod is how long every busy object gets a goroutine of its own
	// after a slow handler kept others waiting. Taking over from one handler at
	// a time would run a thousand slow objects at one a tick.
	spillPeriod = 100 * time.Millisecond
	// turnBytes is how much of its queue an object works off before the next
	// object has its turn, and before senders get the room back.
	turnBytes = 32 << 10
)

// The scheduler runs the jobs queued for objects.
//
// An object with jobs is busy: it is either in the ready list or being served
// by exactly one worker. One worker, the messaging goroutine, serves the ready
// list. Taking over from it is just naming another worker; the old one keeps
// the object that it was serving and ends when that object is idle. All of this
// is decided under mu, which is never held while a handler runs.
//
// While there is nothing to do the role is vacant, and one spare worker sleeps.
// A link's reader may then take the role itself for what it has just read,
// which saves waking a thread.
type scheduler struct {
	exe       *Executable
	workers   sync.WaitGroup
	stopped   atomic.Bool
	stopwatch stopwatch
	_         [64]byte // every job reads stopped, and every sender writes mu

	mu                   sync.Mutex
	readyHead, readyTail *Object
	busy                 int
	messaging            *worker // nil while there is nothing to do
	spare                *worker
	running              map[*worker]struct{}

	timer      *time.Timer
	armed      bool
	rested     bool // there was nothing to do at some time in this tick
	handled    int  // in this tick, by messaging goroutines since replaced
	spilling   bool
	spillUntil time.Duration
	takeOvers  int64
	total      int64 // jobs handled

	queued, reserved int                          // bytes in all queues, and taken from the budget for them
	room             map[*Object]*blocking.Signal // for local senders that wait
	idlers           map[*Object]*blocking.Signal // for those who wait in Idle
	waits            map[*Object][]*wait          // by the object whose handler waits
}

type worker struct {
	wake    chan struct{}
	serving *Object      // guarded by scheduler.mu
	handled atomic.Int32 // since the last tick

	// relieve is set while a link's reader has the role. If it loses the role it
	// is stuck in a handler, and relieve starts another reader.
	relieve func()
}

func (s *scheduler) init(e *Executable) {
	s.exe, s.stopwatch.exe = e, e
	s.running = map[*worker]struct{}{}
	s.room = map[*Object]*blocking.Signal{}
	s.waits = map[*Object][]*wait{}
	s.timer = time.AfterFunc(time.Hour, s.tick)
	s.timer.Stop()
}

// activate finds a worker for an object that has just become busy.
func (s *scheduler) activate(o *Object) {
	if s.spilling || o.class.kind.ownGoroutine {
		s.spawn(o)
		return
	}
	s.pushReady(o)
	s.fillRole()
	if !s.armed {
		s.armed, s.rested = true, false
		s.timer.Reset(tickPeriod)
	}
}

// fillRole names a messaging goroutine, if one is needed.
func (s *scheduler) fillRole() {
	switch {
	case s.messaging != nil:
	case s.readyHead == nil:
		s.rested = true
	case s.spare != nil:
		s.messaging, s.spare = s.spare, nil
		s.messaging.wake <- struct{}{}
	default:
		s.messaging = s.spawn(nil)
	}
}

// vacateRole takes the role from the messaging goroutine.
func (s *scheduler) vacateRole() {
	w := s.messaging
	if w.relieve != nil {
		w.relieve()
		w.relieve = nil
	}
	s.handled += int(w.handled.Swap(0))
	s.messaging = nil
	s.fillRole()
}

func (s *scheduler) spawn(o *Object) *worker {
	w := &worker{wake: make(chan struct{}, 1), serving: o}
	s.running[w] = struct{}{}
	s.workers.Add(1)
	go func() {
		s.mu.Lock()
		defer s.retire(w)
		s.work(w)
	}()
	return w
}

func (s *scheduler) pushReady(o *Object) {
	if s.readyHead == nil {
		s.readyHead = o
	} else {
		s.readyTail.nextReady = o
	}
	s.readyTail = o
}

func (s *scheduler) popReady() *Object {
	o := s.readyHead
	if o != nil {
		s.readyHead, o.nextReady = o.nextReady, nil
	}
	return o
}

// work serves objects, or waits as the spare, until w is not needed.
func (s *scheduler) work(w *worker) {
	for {
		s.serve(w, math.MaxInt)
		if s.spare != nil || s.stopped.Load() {
			return
		}
		s.spare = w
		s.mu.Unlock()
		<-w.wake
		s.mu.Lock()
	}
}

// serve runs turns until w has neither an object nor the role. It gives up the
// role when nothing is ready, or after the given number of turns. It reports
// whether it did so freely.
func (s *scheduler) serve(w *worker, turns int) (freely bool) {
	for {
		if w.serving == nil && s.messaging == w && turns > 0 {
			w.serving = s.popReady()
			turns--
		}
		if w.serving == nil {
			break
		}
		s.turn(w)
	}
	if freely = s.messaging == w; freely {
		w.relieve = nil
		s.vacateRole()
	}
	return freely
}

// lend makes a link's reader, as worker w, the messaging goroutine if the role
// is vacant. The caller queues its jobs and then calls serveAsReader.
func (s *scheduler) lend(w *worker, relieve func()) bool {
	if s.messaging != nil || s.stopped.Load() {
		return false
	}
	s.messaging, w.relieve = w, relieve
	s.running[w] = struct{}{}
	s.workers.Add(1)
	return true
}

// serveAsReader unlocks mu, and reports whether the caller is still the reader.
func (s *scheduler) serveAsReader(w *worker, turns int) bool {
	defer s.retire(w)
	return s.serve(w, turns)
}

// retire ends a worker, which may have been cut short by runtime.Goexit.
func (s *scheduler) retire(w *worker) {
	delete(s.running, w)
	if s.messaging == w {
		s.vacateRole()
	}
	if w.serving != nil {
		s.spawn(w.serving)
	}
	s.mu.Unlock()
	s.workers.Done()
}

// turn runs some of the jobs of w's object. It unlocks mu meanwhile.
func (s *scheduler) turn(w *worker) {
	o := w.serving
	rest, last := o.head, o.tail
	o.head, o.tail = nil, nil
	s.mu.Unlock()

	var current *job
	var handled int64
	done, most := 0, min(turnBytes, s.exe.limits.Queue/16)
	began, timed := s.stopwatch.start(o)
	now := began
	defer func() {
		if current != nil {
			s.exe.handlerDied(current, recover())
		}
		s.mu.Lock()
		o.handled, o.handlerTime, s.total = o.handled+handled, o.handlerTime+now-began, s.total+handled
		s.endTurn(w, rest, last, done)
	}()
	for rest != nil && done <= most {
		current, rest = rest, rest.next
		current.next = nil
		done += int(current.size)
		o.run(current)
		if w.handled.Add(1); current.is(jobUncounted) {
			continue
		}
		if handled++; timed {
			now += s.stopwatch.lap(now)
		}
	}
	current = nil
}

func (e *Executable) handlerDied(j *job, cause any) {
	if cause == nil {
		cause = "runtime.Goexit"
	}
	j.work.abandon(e.reportPanic(j.object, cause))
	j.flags.Or(jobFinished)
	j.object.announceChanges()
}

func (e *Executable) reportPanic(o *Object, cause any) *Error {
	e.log.Error("handler panicked", "object", o.name, "panic", cause, "stack", string(debug.Stack()))
	e.announce(observe.Panicked, o.name, "")
	return ErrPanic.errorf("the handler of %s panicked: %v", o.name, cause)
}

// endTurn puts back the jobs from rest to last and decides who runs them.
func (s *scheduler) endTurn(w *worker, rest, last *job, done int) {
	o := w.serving
	if rest != nil {
		if last.next = o.head; o.tail == nil {
			o.tail = last
		}
		o.head = rest
	}
	s.release(o, done)
	switch {
	case o.head == nil:
		o.busy, w.serving = false, nil
		if s.busy--; len(s.idlers) > 0 && s.idlers[o] != nil {
			s.idlers[o].Raise()
			delete(s.idlers, o)
		}
	case s.messaging == w:
		s.pushReady(o)
		w.serving = nil
	}
}

// handOverAny is handOver for a caller that cannot tell whether it is a handler.
// If it is not, some handler merely finishes beside the next.
func (s *scheduler) handOverAny() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.messaging != nil && s.messaging.serving != nil {
		s.vacateRole()
	}
}

// handOver frees the messaging goroutine's role if it is serving o.
func (s *scheduler) handOver(o *Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.messaging != nil && s.messaging.serving == o {
		s.vacateRole()
	}
}

// tick takes over from a slow handler. The timer lapses after an idle tick.
func (s *scheduler) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	handled, w := s.handled, s.messaging
	if w != nil {
		handled += int(w.handled.Swap(0))
		if w.serving != nil && !s.rested && handled < briskTick {
			s.takeOver()
		}
	}
	s.handled, s.rested = 0, s.messaging == nil
	s.spilling = s.spilling && s.exe.now() < s.spillUntil
	if s.armed = !s.rested || !s.stopped.Load() && (handled > 0 || s.spilling); s.armed {
		s.timer.Reset(tickPeriod)
	}
}

func (s *scheduler) takeOver() {
	s.takeOvers++
	s.messaging.serving.takeOvers++
	s.exe.announce(observe.TakenOver, s.messaging.serving.name, "")
	if s.readyHead != nil {
		s.spilling, s.spillUntil = true, s.exe.now()+spillPeriod
	}
	for o := s.popReady(); o != nil; o = s.popReady() {
		s.spawn(o)
	}
	s.vacateRole()
}

func (s *scheduler) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busy == 0
}

// stop refuses further jobs, and has the queued messages abandoned. Workers end
// once they have nothing to do.
func (s *scheduler) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped.Store(true)
	if s.spare != nil {
		s.spare.wake <- struct{}{}
		s.spare = nil
	}
	if s.busy == 0 {
		s.timer.Stop()
	}
}
