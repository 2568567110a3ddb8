package patterns

import (
	"context"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An asker whose next carries batchKey takes several answers in one tell, as a list under that
// key. It saves most of what a short answer costs both ends.
const (
	batchKey    = ":batch"
	batchBytes  = 32 << 10
	batchLinger = time.Millisecond // batchLinger is the longest that an answer waits for others.
)

// A batcher sends one stream's messages in order.
type batcher struct {
	ctx     context.Context
	request *object.Request
	label   kqml.Value // label is that of the query inside a standby.
	room    int        // room bounds the bytes in a batch.

	// turn is held to touch the fields below. It is not a mutex, as sending may wait for the link.
	turn    chan struct{}
	answers []kqml.Value
	held    int // held is the size of the answers in bytes.
	linger  *time.Timer
}

func newBatcher(ctx context.Context, r *object.Request) *batcher {
	b := &batcher{
		ctx:     ctx,
		request: r,
		room:    min(batchBytes, object.Self(ctx).Executable().Limits().MessageSize/4),
		turn:    make(chan struct{}, 1),
	}
	if m := r.Message(); m.Is(kqml.Standby) && m.Content().Get(kqml.ReplyWith) != r.Label() {
		b.label = m.Content().Get(kqml.ReplyWith)
	}
	return b
}

// add holds an answer back for a moment.
func (b *batcher) add(answer kqml.Value) (err error) {
	b.turn <- struct{}{}
	defer func() { <-b.turn }()
	if b.held+len(answer.String()) > b.room {
		err = b.flush()
	}
	b.answers = append(b.answers, answer)
	b.held = b.held + len(answer.String()) + len(" ")
	if len(b.answers) == 1 {
		b.linger = time.AfterFunc(batchLinger, func() {
			if err := b.send(kqml.Message{}); err != nil {
				b.request.Fail(err)
			}
		})
	}
	return err
}

// send sends what has been held back, and then m unless that is zero.
func (b *batcher) send(m kqml.Message) error {
	b.turn <- struct{}{}
	defer func() { <-b.turn }()
	if err := b.flush(); err != nil || m.IsZero() {
		return err
	}
	return b.stream(m)
}

func (b *batcher) flush() error {
	if len(b.answers) == 0 {
		return nil
	}
	m := kqml.NewMessage(kqml.Tell, b.answers[0])
	if len(b.answers) > 1 {
		m = kqml.NewMessage(kqml.Tell, kqml.Value{}).With(batchKey, kqml.List(b.answers...))
	}
	b.linger.Stop()
	clear(b.answers)
	b.answers = b.answers[:0]
	b.held = 0
	return b.stream(m)
}

func (b *batcher) stream(m kqml.Message) error {
	if !b.label.IsZero() {
		m = m.With(kqml.InReplyTo, b.label)
	}
	return b.request.Stream(b.ctx, m)
}
