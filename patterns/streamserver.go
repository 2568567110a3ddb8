package patterns

import (
	"cmp"
	"context"
	"iter"
	"math"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// HandleStream binds a stream to a method. The method runs as a handler. The
// sequence that it returns runs on a goroutine of its own, no faster than the
// asker takes the answers, so it must reach the object's state only through
// [object.Object.Do]. The context ends when the asker is gone. An error from the
// sequence ends the stream.
func HandleStream[S, A, R any](s Stream[A, R], method func(S, context.Context, A) iter.Seq2[R, error]) object.Option {
	return object.HandleRequest(s.op, func(state S, handler context.Context, args A, r *object.Request) error {
		ctx, err := r.Keep()
		if err != nil {
			return err
		}
		answers := method(state, ctx, args)
		out := &answerSender{batcher: newBatcher(ctx, r), granted: make(chan struct{}, 1)}
		if err := out.begin(); err != nil {
			return err
		}
		exe := object.Self(handler).Executable()
		exe.Go(func(context.Context) {
			defer func() {
				if cause := recover(); cause != nil {
					exe.Logger().Error("stream panicked", "panic", cause, "stack", string(debug.Stack()))
					out.fail(fault.Errorf(object.ErrPanic, "the stream panicked: %v", cause))
				}
			}()
			deliver := sendEach[R]
			if strings.EqualFold(r.Verb(), kqml.Request) {
				deliver = sendList[R]
			}
			if err := deliver(answers, out); err != nil {
				out.fail(err)
			}
		})
		return nil
	})
}

// sendEach sends each answer as the asker allows, and then eos.
func sendEach[R any](answers iter.Seq2[R, error], out *answerSender) error {
	for answer, err := range answers {
		content, written := any(answer).(kqml.Value)
		if err == nil && (!written || content.IsZero()) {
			content, err = kqml.Marshal(new(answer))
		}
		if err == nil {
			err = out.tell(content)
		}
		if err != nil {
			return err
		}
	}
	if _, err := out.spend(0); err != nil {
		return err
	}
	return out.send(kqml.NewMessage(kqml.EOS, kqml.Value{}))
}

// sendList answers a request, which gets one reply, with a list.
func sendList[R any](answers iter.Seq2[R, error], out *answerSender) error {
	var all []kqml.Value
	limit := object.Self(out.ctx).Executable().Limits().MessageSize
	size := 0
	for answer, err := range answers {
		content, unwritable := kqml.Marshal(&answer)
		if err := cmp.Or(err, unwritable, context.Cause(out.ctx)); err != nil {
			return err
		}
		size += len(content.String()) + len(" ")
		if size > limit {
			return fault.Errorf(object.ErrLimit, "the answers would not fit in a message of %d bytes; use stream-all", limit)
		}
		all = append(all, content)
	}
	defer out.request.Release()
	return out.send(kqml.NewMessage(kqml.Reply, kqml.List(all...)))
}

// A credit is how much more may be sent. The last answer may overdraw bytes.
type credit struct{ count, bytes int64 }

const unlimited = math.MaxInt64 / 2

// An answerSender sends one stream's answers as its asker allows.
type answerSender struct {
	*batcher
	granted chan struct{}

	mu sync.Mutex
	credit
	batches bool
}

// begin answers a standby with ready. Any other asker gets the answers without asking for them.
func (o *answerSender) begin() error {
	m := o.request.Message()
	if !m.Is(kqml.Standby) && !m.Is(kqml.Generator) {
		o.credit = credit{unlimited, unlimited}
		return nil
	}
	inside.Request(o.request).OnSteer(o.grant)
	ready := kqml.NewMessage(kqml.Ready, kqml.Value{})
	ready = ready.With(kqml.ReplyWith, o.request.Label())
	ready = ready.With(windowKey, kqml.Word("t"))
	return o.request.Reply(ready)
}

// grant takes a next or a rest.
func (o *answerSender) grant(m kqml.Message) {
	more := credit{1, unlimited}
	if n, ok := m.Get(countKey).Int(); ok {
		more.count = n
	}
	if n, ok := m.Get(bytesKey).Int(); ok {
		more.bytes = n
	}
	if m.Is(kqml.Rest) {
		more = credit{unlimited, unlimited}
	}
	add := func(have, more int64) int64 { return min(have+min(max(more, 0), unlimited), unlimited) }
	o.mu.Lock()
	o.credit = credit{add(o.count, more.count), add(o.bytes, more.bytes)}
	o.batches = m.Get(batchKey).Is("t")
	o.mu.Unlock()
	blocking.Nudge(o.granted)
}

// spend waits until one more message is allowed, and reports whether it may join a batch.
func (o *answerSender) spend(bytes int) (batches bool, _ error) {
	for {
		o.mu.Lock()
		allowed := o.count > 0 && o.bytes > 0
		batches := o.batches
		if allowed {
			o.count--
			o.bytes -= int64(bytes)
		}
		o.mu.Unlock()
		if allowed {
			return batches, nil
		}
		select {
		case <-o.granted:
		case <-o.ctx.Done():
			return false, context.Cause(o.ctx)
		}
	}
}

func (o *answerSender) tell(content kqml.Value) error {
	batches, err := o.spend(len(content.String()))
	if err != nil {
		return err
	}
	if batches {
		return cmp.Or(o.add(content), context.Cause(o.ctx))
	}
	return o.send(kqml.NewMessage(kqml.Tell, content))
}

// fail lets the answers that came before the error go first.
func (o *answerSender) fail(err error) {
	_ = o.send(kqml.Message{}) // The error that is being reported says more than this one would.
	o.request.Fail(err)
}
