package link

import (
	"context"
	"time"

	"github.com/bondkqml/bond/internal/core/failure"
)

// This file has the ways to put text on a link, which differ in what happens when its queue is full.

// SendGreeting queues a greeting or a heartbeat, whatever the limits. It does not count as a message.
func (l *Link) SendGreeting(text []byte) { l.out.putUncounted(text) }

// Force queues a short message whatever the limits. It fails only if the link takes no more.
func (l *Link) Force(text []byte) error {
	_, err := l.out.put(text, unlimited)
	return err
}

// SendAlone writes a message from the caller's goroutine if the link is idle, and reports whether
// it did. That saves waking the writer, and suits a lone question. Anything busier gains more from
// sharing writes.
func (l *Link) SendAlone(text []byte) bool { return l.out.writeNow(text) }

// TrySend queues a message unless the queue is full.
func (l *Link) TrySend(text []byte) (full bool, err error) {
	room, err := l.out.put(text, l.table.config.Queue)
	return room != nil, err
}

// Send queues a message, and waits while the queue is full.
func (l *Link) Send(ctx context.Context, text []byte) error {
	return l.out.putWhenRoom(ctx, text, l.table.config.Queue)
}

// IsFull reports whether Send would wait.
func (l *Link) IsFull() bool { return l.out.full(l.table.config.Queue) }

// AwaitRoom waits while limit bytes or more are queued.
func (l *Link) AwaitRoom(ctx context.Context, limit int) error { return l.out.awaitRoom(ctx, limit) }

// Queued returns the bytes that are not yet written.
func (l *Link) Queued() int64 { return l.out.size.Load() }

const (
	// replyTimeout is how long an object waits for a link that is far behind with its replies.
	// After that they fail at once until the link catches up, so that a client that does not read
	// cannot hold up an object that others use.
	replyTimeout = 50 * time.Millisecond
	// hurryPeriod is how long nobody then waits for any link, so that a thousand such clients
	// cannot hold it up either.
	hurryPeriod = time.Second
)

// Reply queues the answer to a request that has requestSize bytes in the link's backlog. Answers may
// fill the queue to twice its limit, since their questions were accepted before it was full. If
// Reply has to wait, it calls beforeWait first.
func (l *Link) Reply(text []byte, requestSize int, beforeWait func()) error {
	isOnlyRequest := l.owed.Load() == 1 && l.backlog.Load() == int64(requestSize)
	if isOnlyRequest && l.out.writeNow(text) {
		return nil
	}
	t := l.table
	limit := 2 * t.config.Queue
	room, err := l.out.put(text, limit)
	if room == nil {
		return err
	}
	inHurry := int64(time.Since(t.started)) < t.hurryUntil.Load()
	if !inHurry && !l.out.lagging.Load() {
		beforeWait()
		ctx, cancel := context.WithTimeout(context.Background(), replyTimeout)
		defer cancel()
		err := l.out.putWhenRoom(ctx, text, limit)
		if !failure.Is(err, failure.Timeout) {
			return err
		}
		t.hurryUntil.Store(int64(time.Since(t.started) + hurryPeriod))
	}
	l.out.lagging.Store(true)
	return failure.Busy.Errorf("replies are not being read: the link's queue limit is %d bytes", t.config.Queue)
}
