package core

import (
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// This file repeats a call that has an idempotency key, for as long as that is safe.

type keyKey struct{}

// WithKey returns a context whose messages carry the key.
func WithKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, keyKey{}, &key)
}

// withoutKey keeps the questions that a call has to ask on its way from being taken for that call.
func withoutKey(ctx context.Context) context.Context {
	if ctx.Value(keyKey{}) == nil {
		return ctx
	}
	return context.WithValue(ctx, keyKey{}, nil)
}

// takeKey gives the message the key that ctx has, if any.
func (out *outgoing) takeKey(ctx context.Context) error {
	key, ok := ctx.Value(keyKey{}).(*string)
	if !ok {
		return nil
	}
	if reason := once.CheckKey(*key); reason != nil {
		return reason
	}
	if !utf8.ValidString(*key) {
		return failure.BadArgument.Errorf("an idempotency key must be valid UTF-8")
	}
	out.key = *key
	out.message = out.message.With(envelope.KeyParam, kqml.Value{})
	return nil
}

// isPassing reports whether a failure may be over in a moment, as after a restart or a take-over.
func isPassing(err error) bool {
	switch failure.Of(err).Code {
	case failure.Unreachable, failure.UnknownReceiver, failure.Busy, failure.Closed, failure.Timeout, failure.TakenOver:
		return true
	}
	return false
}

// askUntilAnswered is [Shadow.askOnce] for a question with a key. Once that may have been carried out,
// it is sent again only to a receiver that stores keys.
func (s *Shadow) askUntilAnswered(ctx context.Context, out *outgoing) (slots.Answer, error) {
	ctx, cancel := s.exe.bounded(withoutKey(ctx))
	defer cancel()
	began := time.Now()
	pauses := retry.Backoff{First: 10 * time.Millisecond, Longest: time.Second, Jitter: true}
	a, err := s.askOnce(ctx, out)
	mayHaveRun := false
	for err != nil && isPassing(err) {
		if !mayHaveRun && failure.MayHaveRun(err) {
			mayHaveRun = true
			if !s.storesKeys(ctx, &pauses) {
				break
			}
		}
		if !s.pause(ctx, &pauses) {
			break
		}
		if mayHaveRun {
			out.age = max(time.Millisecond, time.Since(began))
		}
		before := err
		a, err = s.askOnce(ctx, out)
		if ctx.Err() != nil && err != nil && !failure.MayHaveRun(err) {
			err = before // That says more than the end of the time does.
		}
	}
	if err != nil && mayHaveRun && (isPassing(err) || !failure.MayHaveRun(err)) {
		err = withDoubt(ctx, err)
	}
	return a, err
}

// withDoubt says that a call which ended with err may have been carried out.
func withDoubt(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return context.Cause(ctx)
	}
	reason := failure.OfHandler(err)
	return reason.Code.Errorf("%v; the call may have been carried out", reason)
}

// pause waits before another attempt, and reports whether one could succeed.
func (s *Shadow) pause(ctx context.Context, pauses *retry.Backoff) bool {
	isBound := s.find == nil && s.route.Load().checkLink() != nil
	if isBound || s.exe.accepting(ctx) != nil {
		return false
	}
	handOver(ctx)
	select {
	case <-time.After(pauses.Next()):
		return true
	case <-ctx.Done():
	case <-s.exe.ctx.Done():
	}
	return false
}

// DurableSubprotocol is spoken by the objects that store keys.
const DurableSubprotocol = "durable"

var describeDurable = kqml.NewMessage(kqml.AskOne, kqml.List(kqml.Word("describe"), kqml.Word(DurableSubprotocol)))

// storesKeys asks the receiver, once that can be reached. Anyone who may call it may ask that.
func (s *Shadow) storesKeys(ctx context.Context, pauses *retry.Backoff) bool {
	if r := s.route.Load(); r != nil && r.link != nil && !r.toPeer() {
		return false
	}
	for {
		a, err := s.askOnce(ctx, &outgoing{message: describeDurable})
		if err == nil {
			return a.Content.Get(":name").Is(DurableSubprotocol)
		}
		if !isPassing(err) || !s.pause(ctx, pauses) {
			return false
		}
	}
}
