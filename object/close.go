package object

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// closeGrace is how long Close waits, after draining, for woken handlers to
// return and then for links to flush.
const closeGrace = time.Second

// Close stops the executable. It refuses new messages, lets the accepted ones
// finish for up to [Limits].Drain, then cancels the handlers' contexts, fails
// every wait with [ErrClosed], flushes the links and joins its goroutines. The
// error names any object whose handler still did not return, or says what a
// [Storage] could not save.
//
// A handler that wants to close its own executable calls go exe.Close().
func (e *Executable) Close() error {
	e.closeOnce.Do(func() { e.closeErr = e.close() })
	return e.closeErr
}

func (e *Executable) close() (err error) {
	e.closing.Store(true)
	for _, l := range e.listeners {
		_ = l.Close() // nothing to do about it
	}
	if c := e.currentCarrier(); c != nil {
		c.Refuse()
		defer c.Close()
	}
	await(e.limits.Drain, e.drained)

	e.stop(e.closedError())
	e.waiting.failAll()
	e.scheduler.stop()
	returned := await(closeGrace, func() bool { return e.scheduler.idle() && e.workers.Load() == 0 })
	if s := e.Storage(); s != nil {
		stored := s.Close()
		defer func() { err = errors.Join(stored, err) }()
	}
	e.conversations.endAll(nil)

	for _, l := range e.currentLinks() {
		l.finish()
	}
	await(closeGrace, func() bool { return len(e.currentLinks()) == 0 })
	e.mu.Lock()
	e.joining = true
	e.mu.Unlock()
	for _, l := range e.currentLinks() {
		l.abort(e.closedError())
	}
	e.goroutines.Wait()

	if stuck := e.busyObjects(); !returned && len(stuck) > 0 {
		return fmt.Errorf("%s closed, but a handler of %s has not returned", e.name, clip(strings.Join(stuck, ", "), 200))
	}
	e.scheduler.workers.Wait()
	if !returned && !await(closeGrace, func() bool { return e.workers.Load() == 0 }) {
		return fmt.Errorf("%s closed, but a goroutine started with Go has not returned", e.name)
	}
	return nil
}

// await polls until done holds, for at most d. Polling keeps the cost of
// closing off the paths that messages take.
func await(d time.Duration, done func() bool) bool {
	deadline := time.Now().Add(d)
	for pause := 100 * time.Microsecond; !done(); pause = min(2*pause, 10*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func (e *Executable) drained() bool {
	return e.scheduler.idle() && !slices.ContainsFunc(e.currentLinks(), func(l *Link) bool {
		return l.owed.Load() > 0 && !isClosed(l.gone) || !l.out.empty()
	})
}

func (e *Executable) currentLinks() []*Link {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Keys(e.links))
}

func (e *Executable) busyObjects() (names []string) {
	e.scheduler.mu.Lock()
	defer e.scheduler.mu.Unlock()
	for w := range e.scheduler.running {
		if w.serving != nil {
			names = append(names, w.serving.name)
		}
	}
	slices.Sort(names)
	return names
}

func (e *Executable) closedError() *Error { return ErrClosed.errorf("%s is closed", e.name) }
