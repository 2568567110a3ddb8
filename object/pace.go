package object

import (
	"runtime"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
)

// This file keeps a link's reader from running far ahead of the handlers, and a
// sender from taking for ever over one message.

const (
	// A reader that is more than paceBytes ahead of the handlers waits for them,
	// so that a burst is slowed down rather than refused. It stops waiting when
	// they make little progress in pacePatience: a slow object must not hold up
	// the link's other messages, so its queue fills and then it is busy.
	paceBytes    = 256 << 10
	pacePatience = 10 * time.Millisecond

	refusalsPerPause = 64
	pausePerLink     = 500 * time.Microsecond
	longestPause     = 2 * time.Second
)

func (l *Link) paceMark() int { return min(paceBytes, l.exe.limits.Queue/4) }

func (r *linkReader) pace() {
	mark := int64(r.paceMark())
	if int64(r.unpaced) < mark/2 {
		return
	}
	r.unpaced = 0
	for before := r.backlog.Load(); before > mark; {
		select {
		case <-r.caughtUp:
			before = r.backlog.Load()
		case <-time.After(pacePatience):
			now := r.backlog.Load()
			if before-now < mark/16 {
				return
			}
			before = now
		}
	}
}

// giveWay lets others run after a link has sent all that could be read at once, as Go would give
// each of a crowd 10 ms in turn.
func (r *linkReader) giveWay() {
	if r.exe.admitted.Load() >= crowd {
		runtime.Gosched()
	}
}

// noteRefusal counts a request for which there was no room. l may be nil.
func (l *Link) noteRefusal() {
	if l != nil {
		l.refused.Add(1)
	}
}

// backOff pauses one of a crowd that is refused again and again, or refusals would take all the time.
func (r *linkReader) backOff() {
	r.flush()
	r.refused.Store(0)
	if links := r.exe.admitted.Load(); links >= crowd {
		_ = blocking.Sleep(r.Context(), min(time.Duration(links)*pausePerLink, longestPause)) // the read sees a closed link
	}
}

// handled notes that one of the link's requests has left its object's queue.
func (l *Link) handled(size int) {
	left := int(l.backlog.Add(int64(-size)))
	if low := l.paceMark() / 2; left < low && left+size >= low || left == 0 && l.broken.Load() {
		blocking.Nudge(l.caughtUp)
	}
}

// A trickle is how a message that has begun is coming along. Without a bound on
// that, a few clients could keep the memory budget to themselves.
type trickle struct {
	arrived int           // bytes, since it last made progress
	waited  time.Duration // for them; time in which this end was not reading does not count
	overdue *time.Timer
}

func (r *linkReader) readBytes(p []byte) (int, error) {
	t, e := &r.trickle, r.exe
	unfinished := r.messages.Unfinished()
	if !unfinished || t.arrived >= allowance {
		t.arrived, t.waited = 0, 0
	}
	if !unfinished || r.host == "" { // a console, a child or a cluster, and not a socket
		return r.in.Read(p)
	}
	if left := e.limits.Unfinished - t.waited; t.overdue == nil {
		t.overdue = time.AfterFunc(left, r.giveUpOnMessage)
	} else {
		t.overdue.Reset(left)
	}
	began := e.now()
	n, err := r.in.Read(p)
	t.overdue.Stop()
	t.arrived, t.waited = t.arrived+n, t.waited+e.now()-began
	return n, err
}

// giveUpOnMessage closes the link, as there is no telling where its next message starts.
func (l *Link) giveUpOnMessage() {
	l.dismissFor(ErrLimit.errorf("a message is unfinished after the limit of %v; close each parenthesis and string", l.exe.limits.Unfinished))
}
