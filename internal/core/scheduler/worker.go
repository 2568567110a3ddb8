package scheduler

import (
	"math"
	"sync/atomic"
)

// This file has the goroutines that run jobs. Its unexported methods are called with the mutex held.

// turnBytes is how much of a queue is worked off before the next one has its turn, and before
// senders get the room back.
const turnBytes = 32 << 10

// A Worker is a goroutine that serves queues. A link's reader uses a zero one.
type Worker[O, W any] struct {
	wake    chan struct{}
	serving *Queue[O, W]
	handled atomic.Int32 // This counts jobs since the watchdog's last tick.

	// relieve is set while a link's reader has the role. If it loses the role it is stuck in a
	// job, and relieve starts another reader.
	relieve func()
}

// activate finds a worker for a queue that has just become busy.
func (s *Scheduler[O, W]) activate(q *Queue[O, W]) {
	if s.watchdog.spilling || q.ownGoroutine {
		s.spawn(q)
		return
	}
	s.pushReady(q)
	s.fillRole()
	s.watchdog.arm()
}

// fillRole names a messaging goroutine, if one is needed.
func (s *Scheduler[O, W]) fillRole() {
	switch {
	case s.messaging != nil:
	case s.readyHead == nil:
		s.watchdog.rested = true
	case s.spare != nil:
		s.messaging = s.spare
		s.spare = nil
		s.messaging.wake <- struct{}{}
	default:
		s.messaging = s.spawn(nil)
	}
}

// vacateRole takes the role from the messaging goroutine.
func (s *Scheduler[O, W]) vacateRole() {
	w := s.messaging
	if w.relieve != nil {
		w.relieve()
		w.relieve = nil
	}
	s.watchdog.handled += int(w.handled.Swap(0))
	s.messaging = nil
	s.fillRole()
}

// lendRole makes a link's reader the messaging goroutine, if the role is vacant.
func (s *Scheduler[O, W]) lendRole(w *Worker[O, W], relieve func()) bool {
	if s.messaging != nil || s.stopped.Load() {
		return false
	}
	s.messaging = w
	w.relieve = relieve
	s.workers[w] = struct{}{}
	s.goroutines.Add(1)
	return true
}

// spawn starts a worker that serves q first, unless that is nil.
func (s *Scheduler[O, W]) spawn(q *Queue[O, W]) *Worker[O, W] {
	w := &Worker[O, W]{wake: make(chan struct{}, 1), serving: q}
	s.workers[w] = struct{}{}
	s.goroutines.Add(1)
	go func() {
		s.mu.Lock()
		defer s.retire(w)
		s.work(w)
	}()
	return w
}

// retire ends a worker, which may have been cut short by runtime.Goexit. It unlocks the mutex.
func (s *Scheduler[O, W]) retire(w *Worker[O, W]) {
	delete(s.workers, w)
	if s.messaging == w {
		s.vacateRole()
	}
	if w.serving != nil {
		s.spawn(w.serving)
	}
	s.mu.Unlock()
	s.goroutines.Done()
}

func (s *Scheduler[O, W]) pushReady(q *Queue[O, W]) {
	if s.readyHead == nil {
		s.readyHead = q
	} else {
		s.readyTail.nextReady = q
	}
	s.readyTail = q
}

func (s *Scheduler[O, W]) popReady() *Queue[O, W] {
	q := s.readyHead
	if q != nil {
		s.readyHead = q.nextReady
		q.nextReady = nil
	}
	return q
}

// work serves queues, or waits as the spare, until w is not needed.
func (s *Scheduler[O, W]) work(w *Worker[O, W]) {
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

// serve runs turns until w has neither a queue nor the role. It gives up the role when nothing is
// ready, or after the given number of turns. It reports whether it did so of its own accord.
func (s *Scheduler[O, W]) serve(w *Worker[O, W], turns int) bool {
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
	if s.messaging != w {
		return false
	}
	w.relieve = nil
	s.vacateRole()
	return true
}

// turn runs some of the jobs of w's queue. It unlocks the mutex meanwhile.
func (s *Scheduler[O, W]) turn(w *Worker[O, W]) {
	q := w.serving
	owner := q.owner
	untimed := q.untimed
	rest, last := q.head, q.tail
	q.head, q.tail = nil, nil
	s.mu.Unlock()

	var current *Job[W]
	var handled int64
	var bytes int
	mostBytes := min(turnBytes, s.queueLimit/16)
	began, timed := s.stopwatch.start(untimed)
	now := began
	defer func() {
		if current != nil {
			s.host.Died(owner, current.Work, recover())
		}
		s.mu.Lock()
		q.handled += handled
		q.handlerTime += now - began
		s.handled += handled
		s.endTurn(w, rest, last, bytes)
	}()
	for rest != nil && bytes <= mostBytes {
		current = rest
		rest = current.next
		current.next = nil
		bytes += int(current.Size)
		s.host.Run(owner, current.Work)
		w.handled.Add(1)
		if current.Uncounted {
			continue
		}
		handled++
		if timed {
			now += s.stopwatch.lap(now)
		}
	}
	current = nil
}

// endTurn puts back the jobs from rest to last, and decides who runs them.
func (s *Scheduler[O, W]) endTurn(w *Worker[O, W], rest, last *Job[W], bytesDone int) {
	q := w.serving
	if rest != nil {
		last.next = q.head
		if q.tail == nil {
			q.tail = last
		}
		q.head = rest
	}
	s.release(q, bytesDone)
	switch {
	case q.head == nil:
		q.busy = false
		w.serving = nil
		s.busyQueues--
		if len(s.idleSignals) > 0 {
			raiseSignal(s.idleSignals, q)
		}
	case s.messaging == w:
		s.pushReady(q)
		w.serving = nil
	}
}
