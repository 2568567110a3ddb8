package envelope

import (
	"context"
	"strconv"
	"time"

	"github.com/bondkqml/bond/kqml"
)

// TimeoutKey gives the time that an asker will wait. It is a span and not an instant, so that the
// two clocks need not agree. The receiver counts from the message's arrival, and so never gives up
// before the asker.
const TimeoutKey = ":timeout-ms"

// longestTimeout keeps the arithmetic on a peer's figure from overflowing.
const longestTimeout = 100 * 365 * 24 * time.Hour

// TimeoutOf returns the time that ctx has left, or 0 if it has no deadline.
func TimeoutOf(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	return min(max(time.Until(deadline), 1), longestTimeout)
}

// AppendTimeout adds the parameter to the text of a message.
func AppendTimeout(dst []byte, timeout time.Duration) []byte {
	roundedUp := (timeout + time.Millisecond - 1).Milliseconds()
	dst = append(dst, " "+TimeoutKey+" "...)
	return strconv.AppendInt(dst, roundedUp, 10)
}

// ReadMilliseconds returns 0 for anything but a positive number of milliseconds.
func ReadMilliseconds(v kqml.Value) time.Duration {
	ms, ok := v.Int()
	if !ok || ms <= 0 {
		return 0
	}
	return time.Duration(min(ms, longestTimeout.Milliseconds())) * time.Millisecond
}
