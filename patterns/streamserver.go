package patterns

import (
	"context"
	"iter"
	"math"
	"runtime/debug"
	"sync"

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
		out := &outflow{request: r, granted: make(chan struct{}, 1)}
		if err := out.begin(); err != nil {
			return err
		}
		exe := object.Self(handler).Executable()
		exe.Go(func(context.Context) {
			defer func() {
				if cause := recover(); cause != nil {
					exe.Logger().Error("stream panicked", "panic", cause, "stack", string(debug.Stack()))
					r.Fail(object.ErrPanic.Errorf("the stream panicked: %v", cause))
				}
			}()
			if err := pour(ctx, answers, out); err != nil {
				r.Fail(err)
			}
		})
		return nil
	})
}

func pour[R any](ctx context.Context, answers iter.Seq2[R, error], out *outflow) error {
	for answer, err := range answers {
		var content kqml.Value
		if err == nil {
			content, err = kqml.Marshal(&answer)
		}
		if err == nil {
			err = out.send(ctx, kqml.Tell, content)
		}
		if err != nil {
			return err
		}
	}
	return out.send(ctx, kqml.EOS, kqml.Value{})
}

// A credit is how much more may be sent. The last answer may overdraw bytes.
type credit struct{ count, bytes int64 }

const boundless = math.MaxInt64 / 2

// An outflow sends one stream's answers as its asker allows.
type outflow struct {
	request *object.Request
	label   kqml.Value // of the query inside a standby
	granted chan struct{}

	mu sync.Mutex
	credit
}

func (o *outflow) begin() error {
	m := o.request.Message()
	if !m.Is(kqml.Standby) && !m.Is(kqml.Generator) {
		o.credit = credit{boundless, boundless}
		return nil
	}
	if m.Is(kqml.Standby) {
		o.label = m.Content().Get(kqml.ReplyWith)
	}
	o.request.OnSteer(o.grant)
	return o.request.Reply(kqml.NewMessage(kqml.Ready, kqml.Value{}).With(kqml.ReplyWith, o.request.Label()).With(windowKey, kqml.Word("t")))
}

// grant takes a next or a rest.
func (o *outflow) grant(m kqml.Message) {
	more := credit{1, boundless}
	if n, ok := m.Get(countKey).Int(); ok {
		more.count = n
	}
	if n, ok := m.Get(bytesKey).Int(); ok {
		more.bytes = n
	}
	if m.Is(kqml.Rest) {
		more = credit{boundless, boundless}
	}
	add := func(have, more int64) int64 { return min(have+min(max(more, 0), boundless), boundless) }
	o.mu.Lock()
	o.credit = credit{add(o.count, more.count), add(o.bytes, more.bytes)}
	o.mu.Unlock()
	select {
	case o.granted <- struct{}{}:
	default:
	}
}

func (o *outflow) spend(bytes int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	allowed := o.count > 0 && o.bytes > 0
	if allowed {
		o.credit = credit{o.count - 1, o.bytes - int64(bytes)}
	}
	return allowed
}

func (o *outflow) send(ctx context.Context, verb string, content kqml.Value) error {
	for !o.spend(len(content.String())) {
		select {
		case <-o.granted:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	m := kqml.NewMessage(verb, content)
	if !o.label.IsZero() && o.label != o.request.Label() {
		m = m.With(kqml.InReplyTo, o.label)
	}
	return o.request.Stream(ctx, m)
}
