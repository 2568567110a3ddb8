package roles

import (
	"time"

	"github.com/bondkqml/bond/internal/base/retry"
)

// A pace derives every interval from one timeout.
type pace time.Duration

func (p pace) timeout() time.Duration { return time.Duration(p) }

func (p pace) idle() time.Duration { return time.Duration(p) / 5 }

func (p pace) slow() time.Duration { return time.Duration(p) / 10 }

func (p pace) quick() time.Duration { return time.Duration(p) / 50 }

// linkLost leaves time to find another path before a participant gives up.
func (p pace) linkLost() time.Duration { return time.Duration(p) * 7 / 20 }

// A backOff spaces out the repeats of a message. The zero value starts afresh.
//
// Its pauses grow by only a quarter, so that
// more repeats fit in a timeout and a lossy link is not taken for a silent node.
type backOff struct{ pauses retry.Backoff }

// next returns the pause before the next repeat. That is longer while answers are slow.
func (b *backOff) next(p pace, l roundTrip) time.Duration {
	b.pauses.First = p.quick()
	b.pauses.Longest = p.slow()
	b.pauses.Growth = 1.25
	untilAnswer := min(2*time.Duration(l), 2*p.idle())
	return max(b.pauses.Next(), untilAnswer)
}

func (b *backOff) reset() { *b = backOff{} }

// A roundTrip is how long answers take. It holds back repeats, which would add to an overload.
// It falls at once, for among answers that were slow only through loss, some are quick.
type roundTrip time.Duration

func (l *roundTrip) note(asked time.Time) {
	took := roundTrip(time.Since(asked))
	*l = min(took, (*l+took)/2)
}

// noteUnanswered notes a question that was given up. Under overload no answer comes in time,
// so the repeats would otherwise stay as quick as they were before it.
func (l *roundTrip) noteUnanswered(asked time.Time) {
	*l = max(*l, roundTrip(time.Since(asked)))
}
