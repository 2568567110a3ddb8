package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/object"
)

const (
	// eventLossKey is where the bucket of clients has the latest loss. No client's key has a dot.
	eventLossKey = "log.loss"

	// checkLife is how long a check of the log is relied on, while the connection lasts. A stream
	// can be deleted and restored without a reconnect.
	checkLife = 100 * time.Millisecond
)

// An eventLoss tells all members, and clients that come back later, that events may have been lost.
// It lives as long as the record of a client that left just before.
type eventLoss struct {
	Format int
	Time   int64 // Time is that of the seam that was written when the loss was found.

	// Kept is a sequence that the log had reached before whatever was lost, or 0 if none is known.
	Kept uint64 `kqml:",omitempty"`
}

// An epoch is a time in which a member has no reason to think that the log has been replaced.
type epoch struct {
	connection uint64    // This is how often the member had reconnected.
	loss       eventLoss // This is the latest loss that it knew of.
}

// A logChecker remembers how far one member has seen the log reach. If the log proves to have lost
// that, the checker records the loss, for nothing in a restored JetStream shows it.
type logChecker struct {
	log *eventLog
	// turn is a lock that is held during a check, and can be waited for with a deadline.
	turn chan struct{}

	mu      sync.Mutex
	epoch   epoch
	read    mark
	written mark
	// checked is when the last good check began. It is zero if there is doubt.
	checked time.Time
	missed  bool            // A stream has been found missing.
	seamed  bool            // A seam has been written in this epoch.
	ended   blocking.Signal // This is raised when an epoch gives way to another.
}

// current reports whether an epoch still lasts.
func (w *logChecker) current(e epoch) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lasts(e)
}

func (w *logChecker) lasts(e epoch) bool { return e == w.epoch && e.connection == w.connection() }

func (w *logChecker) connection() uint64 { return w.log.c.nats.Stats().Reconnects }

// sawRead notes a message that was read in an epoch.
func (w *logChecker) sawRead(e epoch, m mark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lasts(e) {
		w.read.advance(m)
	}
}

// sawWritten notes a message that was acknowledged in an epoch.
func (w *logChecker) sawWritten(e epoch, m mark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lasts(e) {
		w.written.advance(m)
	}
}

// furthest returns the last message that has been read.
func (w *logChecker) furthest() mark {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.read
}

// lastLoss returns the zero record if there has been none.
func (w *logChecker) lastLoss() eventLoss {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.epoch.loss
}

// nextEpoch returns a channel that is closed when the next epoch begins.
func (w *logChecker) nextEpoch() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ended.Next()
}

// doubt makes the next use of the log check it first.
func (w *logChecker) doubt() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checked = time.Time{}
}

// standing returns the epoch, whether it has a recent check, and whether it has a seam.
func (w *logChecker) standing() (e epoch, checked, seamed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.epoch, w.lasts(w.epoch) && time.Since(w.checked) < checkLife, w.seamed
}

func (w *logChecker) exclusively(ctx context.Context, f func() error) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// prepare comes before each use of the log. It sees that the streams exist, that any loss which
// this member can know of is recorded, and that a seam parts new events from restored ones. It
// makes one attempt.
func (w *logChecker) prepare(ctx context.Context) (epoch, error) {
	e, checked, seamed := w.standing()
	if checked && seamed {
		return e, nil
	}
	err := w.exclusively(ctx, func() error {
		_, checked, _ := w.standing()
		if !checked {
			if err := w.check(ctx, true); err != nil {
				return err
			}
		}
		e, _, seamed = w.standing()
		if seamed {
			return nil
		}
		seam, err := w.seamFor(ctx, e)
		if err != nil {
			return err
		}
		w.sawRead(e, seam)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.seamed = true
		return nil
	})
	return e, err
}

// seamFor writes a seam, unless another member has written one since this one started, and nothing
// has happened since. Fewer seams leave less room to take a client's mistake for a restore.
func (w *logChecker) seamFor(ctx context.Context, e epoch) (mark, error) {
	w.mu.Lock()
	undisturbed := e == epoch{} && !w.missed
	w.mu.Unlock()
	if !undisturbed {
		return w.addSeam(ctx)
	}
	running := time.Since(w.log.started)
	seam, err := w.log.lastSeam(ctx)
	if err != nil {
		return mark{}, err
	}
	info, err := w.log.info(ctx)
	if err != nil {
		return mark{}, err
	}
	if seam.Time != 0 && info.TimeStamp.Sub(time.Unix(0, seam.Time)) < running {
		return seam, nil
	}
	return w.addSeam(ctx)
}

// inspect checks the log now. Only with remake does it make streams that are missing.
func (w *logChecker) inspect(ctx context.Context, remake bool) error {
	return w.exclusively(ctx, func() error { return w.check(ctx, remake) })
}

// suspect is called when a client knows of more than JetStream does, whose record of it ends at a
// time. That is a loss for all clients if the log has a later seam, and no later loss is recorded.
// Without a seam nothing has been restored, and the client is mistaken.
func (w *logChecker) suspect(ctx context.Context, since int64) error {
	return w.exclusively(ctx, func() error {
		loss, revision, err := w.readLoss(ctx)
		if err != nil {
			return err
		}
		seam, err := w.log.lastSeam(ctx)
		if err == nil && seam.Time > since && loss.Time <= since {
			_, _, err = w.recordLoss(ctx, 0, revision)
		}
		if err != nil {
			return err
		}
		return w.check(ctx, true)
	})
}

// check compares the log with what has been seen of it, and with remake makes streams that are
// missing. The caller holds the turn.
func (w *logChecker) check(ctx context.Context, remake bool) error {
	err := w.compare(ctx)
	if err == nil {
		return nil
	}
	w.doubt()
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	w.mu.Lock()
	w.seamed = false
	w.missed = true
	w.mu.Unlock()
	if !remake {
		return err
	}
	if _, _, err := w.log.openStreams(ctx); errors.Is(err, object.ErrUnreachable) {
		return errAgain // The caller may be able to wait for longer than one attempt.
	} else if err != nil {
		return err
	}
	return w.compare(ctx)
}

// compare holds the log against what this member has seen of it.
func (w *logChecker) compare(ctx context.Context) error {
	began := time.Now()
	w.mu.Lock()
	next := epoch{connection: w.connection(), loss: w.epoch.loss}
	read := w.read
	written := w.written
	w.mu.Unlock()

	loss, revision, err := w.readLoss(ctx)
	if err != nil {
		return err
	}
	info, err := w.log.info(ctx)
	if err != nil {
		return err
	}
	end := endOf(info.State)
	if loss.Time > next.loss.Time { // Another member was first.
		next.loss = loss
		w.begin(next, end, began)
		return nil
	}
	held, err := w.log.holds(ctx, info, read)
	if err == nil && held {
		held, err = w.log.holds(ctx, info, written)
	}
	if err != nil {
		return err
	}
	if !held {
		kept, err := w.log.lastBefore(ctx, info.State, read.Time)
		if err != nil {
			return err
		}
		if next.loss, end, err = w.recordLoss(ctx, kept, revision); err != nil {
			return err
		}
	}
	w.begin(next, end, began)
	return nil
}

// begin takes on the outcome of a check.
func (w *logChecker) begin(e epoch, end mark, checked time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e.loss != w.epoch.loss {
		w.read = mark{}
		w.written = mark{}
	}
	w.read.advance(end)
	if w.written.Sequence <= end.Sequence { // The mark of the end vouches for it from here on.
		w.written = mark{}
	}
	if e != w.epoch {
		w.seamed = false
		w.ended.Raise()
	}
	w.epoch = e
	w.checked = checked
}

func (w *logChecker) readLoss(ctx context.Context) (loss eventLoss, revision uint64, err error) {
	found, err := w.log.clients.read(ctx, eventLossKey)
	if err != nil || found.value == nil {
		return loss, found.revision, err
	}
	if err := decode(found.value, &loss); err != nil {
		return loss, 0, err
	}
	return loss, found.revision, checkFormat("the record of lost events", loss.Format, eventLossFormat)
}

// recordLoss returns the record, and the seam that dates it.
func (w *logChecker) recordLoss(ctx context.Context, kept, revision uint64) (eventLoss, mark, error) {
	seam, err := w.addSeam(ctx)
	if err != nil {
		return eventLoss{}, mark{}, err
	}
	loss := eventLoss{Format: eventLossFormat, Time: seam.Time, Kept: kept}
	if _, err := w.log.clients.write(ctx, eventLossKey, encode(loss), revision); err != nil {
		return eventLoss{}, mark{}, err
	}
	w.log.c.log.Warn("JetStream has lost events, or was restored from a backup; subscribers get a gap", "stream", w.log.name)
	return loss, seam, nil
}

// addSeam writes a seam, and reads it back for its time.
func (w *logChecker) addSeam(ctx context.Context) (mark, error) {
	sequence, err := w.log.writeSeam(ctx)
	if err != nil {
		return mark{}, err
	}
	seam, err := w.log.lastSeam(ctx)
	if err == nil && seam.Sequence < sequence {
		err = errAgain
	}
	return seam, err
}
