package facilitation

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

var eos = kqml.NewMessage(kqml.EOS, kqml.Value{})

// A question is a message on its way to one provider.
type question struct {
	name    kqml.Value
	to      *object.Shadow
	message kqml.Message
}

// wrap puts an answer for the sender of r into a forward.
func wrap(r *object.Request, from kqml.Value, answer kqml.Message) kqml.Message {
	return kqml.NewMessage(kqml.Forward, kqml.Value{}).With(kqml.From, from).With(kqml.To, r.Sender()).With(kqml.Content, answer.Value())
}

// askFor puts the questions in the facilitator's own name, and relays the
// answers in forward messages. It does not wait for them.
func (f *Facilitator) askFor(r *object.Request, questions []question, endWithEOS bool) error {
	kept, err := r.Keep()
	if err != nil {
		return err
	}
	exe := inside.Executable(f.exe)
	traced := exe.Resume(context.Background(), exe.TraceOf(kept))
	// This is not the facilitator's own context, so that no answer waits in its queue.
	ctx, stop := context.WithCancel(r.OnBehalf(traced))
	r.OnEnd(stop)
	origin := cmp.Or(r.Message().Get(kqml.From), r.Sender())
	// Only :sender has been checked.
	if l := inside.Request(r).Link(); l != nil && l.Principal() != nil {
		origin = r.Sender()
	}
	var open atomic.Int32
	open.Store(int32(len(questions)))
	for _, q := range questions {
		relay := func(answer kqml.Message, last bool) {
			answer = answer.With(kqml.InReplyTo, q.message.Get(kqml.ReplyWith))
			answer = answer.With(kqml.Receiver, r.Sender())
			if trace := tracing.Of(answer); !trace.IsZero() { // No link looks inside a forward.
				answer = inside.Request(r).TraceForAsker(trace).Into(answer)
			}
			_ = r.Reply(wrap(r, q.name, answer)) // A failure ends the request.
			if last && open.Add(-1) == 0 {
				if endWithEOS {
					_ = r.Reply(eos)
				}
				r.Release()
			}
		}
		q.ask(ctx, origin, relay)
	}
	return nil
}

// ask calls relay with each answer, or with the failure.
func (q question) ask(ctx context.Context, origin kqml.Value, relay func(answer kqml.Message, last bool)) {
	m := q.message.With(kqml.Sender, kqml.Word(Name)).With(kqml.From, origin)
	lasting := m.Is(kqml.Subscribe) || m.Is(kqml.StreamAll)
	var slot *object.Slot[kqml.Message]
	var err error
	switch {
	case m.Is(kqml.Subscribe):
		slot, err = q.to.Subscribe(ctx, m.Content())
	case lasting:
		slot, err = q.to.Open(ctx, m)
	default:
		slot, err = q.to.Start(ctx, m)
	}
	if err != nil {
		relay(failure(err), true)
		return
	}
	slot.Then(func(_ context.Context, answer kqml.Message, err error) {
		switch {
		case errors.Is(err, object.ErrGap):
		case errors.Is(err, io.EOF):
			relay(eos, true)
		case err != nil:
			relay(failure(err), true)
		default:
			relay(answer, !lasting)
		}
	})
}

func failure(err error) kqml.Message {
	if known, ok := errors.AsType[*object.Error](err); ok {
		return known.Message()
	}
	return (&object.Error{Code: object.ErrFailed, Comment: err.Error()}).Message()
}

// forward serves (forward :to B :content MESSAGE).
func (f *Facilitator) forward(r *object.Request, addressed bool) error {
	outer := r.Message()
	name := outer.Get(kqml.To)
	if name.IsZero() && !addressed {
		return nil // The message is only published.
	}
	m, err := embedded(r)
	if err != nil {
		return err
	}
	if name.Kind() != kqml.KindWord || name.Is(Name) {
		return fault.Errorf(object.ErrBadArgument, "forward needs the name of another agent as :to")
	}
	to := f.exe.Local(name.String())
	if to == nil {
		ctx, cancel := context.WithTimeout(context.Background(), findTimeout)
		defer cancel()
		if to, err = f.exe.Find(ctx, name.String()); err != nil {
			return err
		}
	}
	if outer.Get(kqml.ReplyWith).IsZero() && m.Get(kqml.ReplyWith).IsZero() {
		sender := cmp.Or(outer.Get(kqml.From), m.Get(kqml.Sender))
		return r.Forward(to, m.With(kqml.Sender, sender).With(kqml.Receiver, name))
	}
	return f.askFor(r, []question{{name, to, m}}, false)
}

// findTimeout is short, as the asker's link is not read meanwhile.
const findTimeout = 3 * time.Second
