package roles

import (
	"crypto/rand"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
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
	heardAt time.Time // when the other end last gave a sign
	retry   backOff
	sent    bool // whether anything has left

	unheard      []kqml.Value // sent, and not known to be taken
	unheardBytes int
	confirmed    int64 // the messages before those

	received, taken, reported int64
	untakenBytes              int
	unreportedBytes           int
}

// newID cannot be guessed, so a message that has one comes from whoever was told it.
func newID() string { return rand.Text() }

func (c *channel) full() bool { return len(c.unheard) >= windowCount || c.unheardBytes >= windowBytes }

func (c *channel) push(m kqml.Value) {
	c.unheard = append(c.unheard, m)
	c.unheardBytes += len(m.String())
}

// pack returns an envelope with the last n messages that were pushed.
func (c *channel) pack(n int) envelope {
	c.reported, c.unreportedBytes = c.taken, 0
	e := envelope{Session: c.id, Heard: c.taken}
	if skip := len(c.unheard) - n; n > 0 {
		e.After, e.Messages = c.confirmed+int64(skip), c.unheard[skip:]
	}
	return e
}

func (c *channel) packAll() envelope { return c.pack(len(c.unheard)) }

// unpack returns the messages that are next and new, and whether the other end has
// taken more of this one's.
func (c *channel) unpack(e envelope) (fresh []kqml.Value, progress bool) {
	c.heardAt = time.Now()
	for c.confirmed < e.Heard && len(c.unheard) > 0 {
		c.unheardBytes -= len(c.unheard[0].String())
		c.unheard, c.confirmed, progress = c.unheard[1:], c.confirmed+1, true
	}
	if progress || len(c.unheard) == 0 {
		c.retry = 0
	}
	if len(c.unheard) == 0 {
		c.unheard = nil
	}
	if e.After < 0 || e.After > c.received || c.received-e.After >= int64(len(e.Messages)) {
		return nil, progress
	}
	fresh = e.Messages[c.received-e.After:]
	for i, m := range fresh {
		if c.received-c.taken >= windowCount || c.untakenBytes >= windowBytes {
			return fresh[:i], progress
		}
		c.received, c.untakenBytes = c.received+1, c.untakenBytes+len(m.String())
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

func encode[T any](m T) (kqml.Value, error) {
	v, err := kqml.Marshal(m)
	if err != nil {
		return v, object.ErrBadArgument.Errorf("cannot send a %T: %v", m, err)
	} else if size := len(v.String()); size > maxMessage {
		return v, object.ErrLimit.Errorf("a message of %d bytes is too large: the limit is %d", size, maxMessage)
	}
	return v, checkDepth(v)
}

// maxDepth leaves room for what a message or a location is wrapped in.
const maxDepth = 64

func checkDepth(v kqml.Value) error {
	if len(v.String()) > maxDepth && !fits(v, maxDepth) {
		return object.ErrLimit.Errorf("the value is nested too deeply: the limit is %d levels", maxDepth)
	}
	return nil
}

func fits(v kqml.Value, levels int) bool {
	if quoted, ok := v.Quoted(); ok {
		return levels > 0 && fits(quoted, levels-1)
	}
	for item := range v.Items() {
		if levels == 0 || !fits(item, levels-1) {
			return false
		}
	}
	return true
}
