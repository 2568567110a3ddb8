package patterns

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Stream is a question with arguments A whose answers, each an R, come one by
// one. Agents ask it with stream-all, or hold it back with standby.
type Stream[A, R any] struct{ op object.Operation[A, R] }

// NewStream declares a stream.
func NewStream[A, R any](s *object.Subprotocol, name string, traits ...object.Trait) Stream[A, R] {
	return Stream[A, R]{object.StreamAll[A, R](s, name, traits...)}
}

// All asks the object, and yields the answers until the last, or until an error.
// The object runs ahead of the loop by 4,096 answers or about 4 MiB at most.
// Leaving the loop ends the stream.
func (s Stream[A, R]) All(ctx context.Context, to *object.Shadow, args A) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		var result, none R
		query, err := s.op.Message(args)
		if err == nil {
			err = standby(ctx, to, query, true, func(_ kqml.Message, content kqml.Value) bool {
				result = none
				err := kqml.Unmarshal(content, &result)
				return yield(result, err) && err == nil
			})
		}
		if err != nil && !errors.Is(err, io.EOF) {
			yield(none, err)
		}
	}
}

// StreamAll sends a stream-all with that content to any agent, and yields its
// answers until eos. The agent sends them at its own pace: if more than
// [object.Limits].Queue go untaken, the stream fails with [object.ErrBusy].
func StreamAll(ctx context.Context, to *object.Shadow, content kqml.Value) iter.Seq2[kqml.Message, error] {
	return func(yield func(kqml.Message, error) bool) {
		slot, err := to.Open(ctx, kqml.NewMessage(kqml.StreamAll, content))
		if err != nil {
			yield(kqml.Message{}, err)
			return
		}
		slot.All(ctx)(yield)
	}
}

// A Bond object's ready carries windowKey, and it then takes a next that allows
// so many more answers, or so many more bytes, whichever is used up first.
const (
	windowKey   = ":window"
	countKey    = ":count"
	bytesKey    = ":bytes"
	windowCount = 4096
	windowBytes = 4 << 20
)

// Standby has any agent hold back its answers to a query, and fetches them with
// next as the loop takes them.
func Standby(ctx context.Context, to *object.Shadow, query kqml.Message) iter.Seq2[kqml.Message, error] {
	return func(yield func(kqml.Message, error) bool) {
		err := standby(ctx, to, query, false, func(m kqml.Message, _ kqml.Value) bool { return yield(m, nil) })
		if err != nil && !errors.Is(err, io.EOF) {
			yield(kqml.Message{}, err)
		}
	}
}

// standby yields the content of each answer, and the message that it came in.
func standby(ctx context.Context, to *object.Shadow, query kqml.Message, batches bool, yield func(m kqml.Message, content kqml.Value) bool) error {
	slot, err := to.Open(ctx, kqml.NewMessage(kqml.Standby, query.Value()))
	if err != nil {
		return err
	}
	defer slot.Close()
	ready, err := slot.Next(ctx)
	if err != nil {
		return err
	}
	if !ready.Is(kqml.Ready) {
		return fault.Errorf(object.ErrFailed, "%s answered standby with %.80s, not ready", to.Name(), ready.Verb())
	}
	next := kqml.NewMessage(kqml.Next, kqml.Value{}).With(kqml.InReplyTo, ready.Get(kqml.ReplyWith))
	windowed := !ready.Get(windowKey).IsZero()
	taken := credit{windowCount, windowBytes}
	if windowed && batches {
		next = next.With(batchKey, kqml.Word("t"))
	}
	take := func(m kqml.Message, content kqml.Value) bool {
		taken.count++
		taken.bytes += int64(len(content.String()))
		return yield(m, content)
	}
	for {
		switch {
		case !windowed:
			err = to.Send(ctx, next)
		case taken.count >= windowCount/2 || taken.bytes >= windowBytes/2:
			err = to.Send(ctx, next.With(countKey, kqml.Int(taken.count)).With(bytesKey, kqml.Int(taken.bytes)))
			taken = credit{}
		}
		if err != nil {
			return err
		}
		answer, err := slot.Next(ctx)
		if err != nil {
			return err
		}
		content := answer.Content()
		batch := kqml.Value{}
		if content.IsZero() && batches {
			batch = answer.Get(batchKey)
		}
		if batch.IsZero() && !take(answer, content) {
			return nil
		}
		for content := range batch.Items() {
			if !take(answer, content) {
				return nil
			}
		}
	}
}
