package patterns

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Service is the question, with arguments A, by which a client asks a server
// for a serving object of its own.
type Service[A any] struct {
	op object.Operation[A, kqml.Symbol]
}

// NewService declares a service.
func NewService[A any](s *object.Subprotocol, name string, traits ...object.Trait) Service[A] {
	return Service[A]{object.Ask[A, kqml.Symbol](s, name, traits...)}
}

// HandleClients binds a service to a method that accepts a client by returning
// the state of its serving object, which will be of the given kind. To refuse,
// it returns an error: one without a code is sent as deny.
//
// The serving object is removed when the client closes its session or goes
// away, or the server is removed. If its state has a Close method, as an
// [io.Closer] does, that is called last, once.
func HandleClients[S, A, T any](s Service[A], serving *object.Kind, accept func(S, context.Context, A) (*T, error)) object.Option {
	kind, kindErr := object.NewKind("serving", object.Extends(serving), object.Unlisted())
	return object.HandleRequest(s.op, func(server S, ctx context.Context, args A, r *object.Request) error {
		if kindErr != nil {
			return kindErr
		}
		if r.Label().IsZero() {
			return fault.Errorf(object.ErrBadArgument, "a session needs a :reply-with, by which to discard it")
		}
		session, err := r.Keep()
		if err != nil {
			return err
		}
		state, err := accept(server, ctx, args)
		if _, coded := errors.AsType[object.Code](err); err != nil && !coded {
			return fault.Errorf(object.ErrDenied, "%v", err)
		}
		if err != nil {
			return err
		}
		exe := object.Self(ctx).Executable()
		o, err := exe.Add("serving-"+strings.ToLower(rand.Text()[:16]), kind, state)
		if err != nil {
			closeState(exe, state)
			return err
		}
		exe.Go(func(context.Context) {
			<-session.Done()
			o.Remove()
			<-inside.Object(o).Idle()
			closeState(exe, state)
		})
		return r.Reply(kqml.NewMessage(kqml.Ready, kqml.Word(o.Name()+"@"+exe.Name())).With(kqml.ReplyWith, r.Label()))
	})
}

func closeState(exe *object.Executable, state any) {
	if closer, ok := state.(io.Closer); ok {
		if err := closer.Close(); err != nil {
			exe.Logger().Warn("a serving object did not close cleanly", "error", err)
		}
	}
}

// A Session is a client's hold on its serving object, and a shadow of that. It
// ends with its link and is not renewed: the server has then cleaned up.
type Session struct {
	*object.Shadow
	slot *object.Slot[kqml.Message]
}

// Open asks the server for a session. A refusal is [object.ErrDenied]. ctx
// bounds only the opening.
func (s Service[A]) Open(ctx context.Context, server *object.Shadow, args A) (*Session, error) {
	question, err := s.op.Message(args)
	if err != nil {
		return nil, err
	}
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, stop)()
	slot, err := server.Open(lasting, question)
	if err != nil {
		return nil, err
	}
	ready, err := slot.Next(ctx)
	if err == nil && !ready.Is(kqml.Ready) {
		err = fault.Errorf(object.ErrFailed, "%s answered with %.80s, not ready", server.Name(), ready.Verb())
	}
	if err != nil {
		slot.Close()
		return nil, err
	}
	return &Session{inside.Beside(server, ready.Content().Text()), slot}, nil
}

// Close ends the session. It does not wait.
func (s *Session) Close() { s.slot.Close() }
