package core

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/clip"
)

// closeGrace is how long Close waits, after draining, for woken handlers to return and then for
// links to flush.
const closeGrace = time.Second

// Close stops the executable.
func (e *Executable) Close() error {
	err := e.closeOnce()
	if e.IsKilled() {
		return nil
	}
	return err
}

// IsClosing reports whether Close has begun.
func (e *Executable) IsClosing() bool { return e.closing.Load() }

func (e *Executable) close() error {
	e.closing.Store(true)
	defer e.connector.refuse()()
	poll(e.limits.Drain, func() bool { return e.IsKilled() || e.isDrained() })

	returned := e.stopWork()
	unsaved := e.storage.close()
	e.conversations.EndAll(&e.conversations.Local)
	e.closeLinks()
	e.closeTracer()

	if stuck := namesOf(e.scheduler.Serving()); !returned && len(stuck) > 0 {
		slices.Sort(stuck)
		return errors.Join(unsaved, fmt.Errorf("%s closed, but a handler of %s has not returned", e.name, clip.Text(strings.Join(stuck, ", "), 200)))
	}
	e.scheduler.Join()
	if !returned && !poll(closeGrace, e.goroutines.usersHaveReturned) {
		return errors.Join(unsaved, fmt.Errorf("%s closed, but a goroutine started with Go has not returned", e.name))
	}
	return unsaved
}

func (e *Executable) isDrained() bool {
	isBusy := func(l *Link) bool { return l.wire.Owes() && !isClosed(l.gone) || l.wire.Queued() > 0 }
	return e.scheduler.IsDrained() && !slices.ContainsFunc(e.Links(), isBusy)
}

// stopWork wakes whatever waits, and reports whether the handlers and goroutines have all returned.
func (e *Executable) stopWork() (returned bool) {
	e.links.Refuse()
	e.stop(e.export(e.closedError()))
	e.slots.Close()
	e.slots.FailSource(&e.slots.Local, e.closedError())
	for _, l := range e.Links() {
		e.slots.FailSource(&l.source, e.closedError())
	}
	e.scheduler.Stop()
	return poll(closeGrace, func() bool { return e.scheduler.IsIdle() && e.goroutines.usersHaveReturned() })
}

// closeLinks sends what is queued, and joins the goroutines that serve and make links.
func (e *Executable) closeLinks() {
	for _, l := range e.Links() {
		l.wire.Finish(e.closedError())
	}
	poll(closeGrace, func() bool { return len(e.Links()) == 0 })
	e.goroutines.refuseMore()
	for _, l := range e.Links() {
		l.wire.Abort(e.closedError())
	}
	e.links.Join()
	e.goroutines.own.Wait()
}

// DelayClose keeps Close draining until done is called.
func (e *Executable) DelayClose() (done func(), err error) {
	e.scheduler.AddHeldWork(1)
	done = sync.OnceFunc(func() { e.scheduler.AddHeldWork(-1) })
	if e.closing.Load() {
		done()
		return nil, e.closedError()
	}
	return done, nil
}
