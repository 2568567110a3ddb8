package roles

import (
	"crypto/rand"
	"time"

	"github.com/bondkqml/bond/kqml"
)

// A sender waits while this much of what it has sent is not yet taken.
const (
	windowCount = 256
	windowBytes = 1 << 20

	maxMessage = 1 << 20
)

// A channel is one end of the stream between an initiator and one participant. It
// numbers messages, so that each is taken once and in order. The node's lock guards it.
type channel struct {
	id      string
	heardAt time.Time // This is when the other end last gave a sign.
	retry   backOff
	sent    bool // Something has left on this channel.

	unacknowledged      []kqml.Value // These have been sent, and are not known to be taken.
	unacknowledgedBytes int
	confirmed           int64 // This counts the messages before those.

	received, taken, reported int64
	untakenBytes              int
	unreportedBytes           int
}

// newID returns an id that cannot be guessed, so a message that has one comes from whoever was told
// it.
func newID() string { return rand.Text() }

func (c *channel) full() bool {
	return len(c.unacknowledged) >= windowCount || c.unacknowledgedBytes >= windowBytes
}

func (c *channel) push(m kqml.Value) {
	c.unacknowledged = append(c.unacknowledged, m)
	c.unacknowledgedBytes += len(m.String())
}

// pack returns an envelope with the last n messages that were pushed.
func (c *channel) pack(n int) envelope {
	c.reported = c.taken
	c.unreportedBytes = 0
	e := envelope{Session: c.id, Heard: c.taken}
	if skip := len(c.unacknowledged) - n; n > 0 {
		e.After = c.confirmed + int64(skip)
		e.Messages = c.unacknowledged[skip:]
	}
	return e
}

func (c *channel) packAll() envelope { return c.pack(len(c.unacknowledged)) }

// unpack returns the messages that are next and new, and whether the other end has
// taken more of this one's.
func (c *channel) unpack(e envelope) (fresh []kqml.Value, progress bool) {
	c.heardAt = time.Now()
	for c.confirmed < e.Heard && len(c.unacknowledged) > 0 {
		c.unacknowledgedBytes -= len(c.unacknowledged[0].String())
		c.unacknowledged = c.unacknowledged[1:]
		c.confirmed++
		progress = true
	}
	if progress || len(c.unacknowledged) == 0 {
		c.retry.reset()
	}
	if len(c.unacknowledged) == 0 {
		c.unacknowledged = nil
	}
	if e.After < 0 || e.After > c.received || c.received-e.After >= int64(len(e.Messages)) {
		return nil, progress
	}
	fresh = e.Messages[c.received-e.After:]
	for i, m := range fresh {
		if c.received-c.taken >= windowCount || c.untakenBytes >= windowBytes {
			return fresh[:i], progress
		}
		c.received++
		c.untakenBytes += len(m.String())
	}
	return fresh, progress
}

// take notes that the application has a message, and reports whether the other end
// should hear of that now, lest it have to wait.
func (c *channel) take(m kqml.Value) (urgent bool) {
	c.taken++
	c.untakenBytes -= len(m.String())
	c.unreportedBytes += len(m.String())
	return c.taken-c.reported >= windowCount/2 || c.unreportedBytes >= windowBytes/2
}
