package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// After a restore from a backup, or the loss of the stream, JetStream gives old sequences to new
// messages. So a sequence alone does not name a place in the log. This file tells whether a place
// is still there, and if it is not, where the log took another course.

// seamSubject follows the log's prefix. A seam is a message that says that the log may have been
// restored just before it. A member sees that there is one between the start of each of its
// connections and its first event on that.
const seamSubject = "seam." + fenceType

// A mark names one message of the log by its sequence, and by what else is known of it.
type mark struct {
	Sequence uint64
	// Time is when the server stored it, in nanoseconds since 1970. It is 0 if that is not known.
	Time int64

	subject string // This is empty if it is not known.
}

func markAt(sequence uint64, stored time.Time) mark {
	if stored.Unix() <= 0 {
		return mark{Sequence: sequence}
	}
	return mark{Sequence: sequence, Time: stored.UnixNano()}
}

// endOf returns the mark of a stream's last message.
func endOf(state jetstream.StreamState) mark { return markAt(state.LastSeq, state.LastTime) }

// advance moves the mark to another, if that is further on.
func (m *mark) advance(to mark) {
	if to.Sequence > m.Sequence {
		*m = to
	}
}

// holds reports whether the marked message is part of the log, or was until it was trimmed. The
// info must have been read after the mark was made.
func (log *eventLog) holds(ctx context.Context, info *jetstream.StreamInfo, m mark) (bool, error) {
	if m.Sequence == 0 || m == endOf(info.State) {
		return true, nil
	}
	if m.Sequence > info.State.LastSeq {
		// A leader that has just been deposed may be behind. Only a write proves where the log ends.
		seam, err := log.writeSeam(ctx)
		if err == nil && seam > m.Sequence {
			err = errAgain
		}
		return false, err
	}
	found, err := log.stream.GetMsg(ctx, m.Sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return m.Time == 0 || m.Time >= info.Created.UnixNano(), nil
	}
	if err != nil {
		return false, err
	}
	sameTime := m.Time == 0 || m.Time == found.Time.UnixNano()
	sameSubject := m.subject == "" || m.subject == found.Subject
	return sameTime && sameSubject, nil
}

// lastBefore returns the sequence after which all that the log has was stored later than a time.
func (log *eventLog) lastBefore(ctx context.Context, state jetstream.StreamState, nanoseconds int64) (uint64, error) {
	low := max(state.FirstSeq, 1) - 1
	high := state.LastSeq
	for low < high {
		middle := low + (high-low+1)/2
		next, err := log.stream.GetMsg(ctx, middle, jetstream.WithGetMsgSubject(log.prefix+">"))
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return 0, err
		}
		if err == nil && next.Time.UnixNano() <= nanoseconds {
			low = middle
		} else {
			high = middle - 1
		}
	}
	return low, nil
}

// writeSeam adds a seam to the log, and returns its sequence.
func (log *eventLog) writeSeam(ctx context.Context) (uint64, error) {
	return sequenceOf(log.c.js.Publish(ctx, log.prefix+seamSubject, nil))
}

// lastSeam returns the zero mark if the log has none.
func (log *eventLog) lastSeam(ctx context.Context) (mark, error) {
	m, err := log.stream.GetLastMsgForSubject(ctx, log.prefix+seamSubject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return mark{}, nil
	}
	if err != nil {
		return mark{}, err
	}
	return markAt(m.Sequence, m.Time), nil
}
