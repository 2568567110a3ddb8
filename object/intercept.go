package object

import (
	"context"
	"errors"

	"github.com/bondkqml/bond/internal/core"
)

// An Interceptor runs around a handler, or around a message that leaves. It calls next to go on, with ctx
// or a context derived from it, and learns the outcome from that. To refuse, it returns a [Code] and
// does not call next. It may replace an error, but it cannot turn one into a success.
//
// Give it to [Intercept], or put it in [Config].Intercept or InterceptCalls.
type Interceptor func(ctx context.Context, call Call, next func(context.Context) error) error

// A Call describes a message to an [Interceptor] or a [Tracer].
type Call struct {
	Object string // This is the receiver's name.
	Kind   string // This is the receiver's kind. It is empty if the message is outgoing.

	// For a property these are property-access, and get or set. For a plain message that is outgoing,
	// or that a default handler takes, they are what the message claims.
	Subprotocol, Operation string

	// Caller is the sender's name, or else its executable's. It is only a claim: with trust on,
	// [PrincipalOf] tells who is really there.
	Caller string

	// Way is call, send, stream, post, alarm or event. A subscription counts as a stream.
	Way string

	Outgoing bool // The message is leaving, and not being handled.
}

// Intercept has f run around each of a kind's handlers, and each get, set and subscription. Several run in
// the order given, inside those of the executable and outside those of a kind that this one extends.
func Intercept(f Interceptor) Option {
	return Option{func(k *kind) error {
		if f == nil {
			return errors.New("it has a nil interceptor")
		}
		k.interceptors = append(k.interceptors, f)
		return nil
	}}
}

func coreInterceptors(interceptors []Interceptor) (adapted []core.Interceptor) {
	for _, f := range interceptors {
		adapted = append(adapted, func(ctx context.Context, call core.Call, next func(context.Context) error) error {
			return f(ctx, Call(call), func(ctx context.Context) error { return public(next(ctx)) })
		})
	}
	return adapted
}

// handleIntercepted is apart from its callers, so that a handler with no interceptors costs no closure.
func handleIntercepted[A, R any](job *core.Job, m *member, handle func(any, context.Context, A) (R, error), state any, args A) (result R, err error) {
	err = job.Intercept(&m.operation, func(ctx context.Context) (err error) {
		result, err = handle(state, ctx, args)
		return err
	})
	return result, err
}
