package link

import (
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
)

// This file keeps account of the work that a link has caused, so that its reader does not run far
// ahead of the handlers, and so that it stays open for the answers that it is owed.

const (
	// A reader that is more than paceBytes ahead of the handlers waits for them, so that a burst
	// is slowed down rather than refused. It stops waiting when they make little progress in
	// paceTimeout. A slow object must not hold up the link's other messages, so its queue fills,
	// and then it is busy.
	paceBytes   = 256 << 10
	paceTimeout = 10 * time.Millisecond

	refusalsPerPause = 64
	pausePerLink     = 500 * time.Microsecond
	longestPause     = 2 * time.Second
)

// PaceMark is the backlog above which Pace waits.
func (l *Link) PaceMark() int { return min(paceBytes, l.table.config.Queue/4) }

// AddBacklog notes bytes that the link is putting into objects' queues. It returns what the link
// had there before.
func (l *Link) AddBacklog(bytes int) int { return int(l.backlog.Add(int64(bytes))) - bytes }

// RemoveBacklog notes that bytes have left an object's queue.
func (l *Link) RemoveBacklog(bytes int) {
	left := int(l.backlog.Add(int64(-bytes)))
	low := l.PaceMark() / 2
	fellBelowLow := left < low && left+bytes >= low
	if fellBelowLow || left == 0 && l.IsBroken() {
		blocking.Nudge(l.caughtUp)
	}
}

// Pace waits while the backlog is above the mark and the handlers are working it off.
func (l *Link) Pace() {
	mark := int64(l.PaceMark())
	for before := l.backlog.Load(); before > mark; {
		select {
		case <-l.caughtUp:
			before = l.backlog.Load()
		case <-time.After(paceTimeout):
			now := l.backlog.Load()
			if before-now < mark/16 {
				return
			}
			before = now
		}
	}
}

// Owe notes a question whose answer the link should stay open for.
func (l *Link) Owe() { l.owed.Add(1) }

// Settle undoes one Owe.
func (l *Link) Settle() {
	if l.owed.Add(-1) == 0 {
		blocking.Nudge(l.caughtUp)
	}
}

// Owes reports whether any answer is owed.
func (l *Link) Owes() bool { return l.owed.Load() > 0 }

// NoteRefusal counts a request for which there was no room.
func (l *Link) NoteRefusal() { l.refusals.Add(1) }

// pauseAfterRefusals slows down one of a crowd that is refused again and again. Otherwise refusals
// would take all the time.
func (l *Link) pauseAfterRefusals() {
	l.refusals.Store(0)
	links := l.table.Places()
	if links < Crowd {
		return
	}
	select {
	case <-time.After(min(time.Duration(links)*pausePerLink, longestPause)):
	case <-l.broken:
	}
}
