package security

import (
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const askTimeout = 3 * time.Second

// ask puts one question to the authority: directly if it is here, and otherwise
// on a connection of its own, on which the authority must prove its pinned key.
// That keeps admitting a link from ever waiting on another link.
func ask[A, R any](
	ctx context.Context, t *Trust, as *Key, op object.Operation[A, R], args A, direct func(*Authority, context.Context, A) (R, error),
) (result R, err error) {
	if a := t.config.Authority; a != nil {
		return direct(a, ctx, args)
	}
	question, err := op.Message(args)
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn, err := t.dialAuthority(ctx, as)
	if err != nil {
		return result, t.unanswered(ctx, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var answer kqml.Message
	if err = writeMessage(conn, question.With(kqml.Receiver, kqml.Word(keys.Authority)).With(kqml.ReplyWith, kqml.Word("q"))); err == nil {
		answer, err = readMessage(conn)
	}
	if err == nil {
		err = kqml.Unmarshal(answer.Content(), &result)
	} else if answer.IsZero() {
		err = t.unanswered(ctx, err)
	}
	return result, err
}

func (t *Trust) unanswered(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = errors.New("no answer came in time")
	}
	return fault.Errorf(object.ErrUnreachable, "cannot ask the authority at %s: %v", t.config.Key.file.Authority, err)
}

func (t *Trust) dialAuthority(ctx context.Context, as *Key) (transport.Conn, error) {
	select {
	case t.asking <- struct{}{}:
		defer func() { <-t.asking }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	address, err := transport.Parse(t.config.Key.file.Authority)
	if err != nil {
		return nil, err
	}
	conn, err := transport.Dial(ctx, t.config.Network, address, transport.TLS{Authenticates: true})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	h := handshake{
		trust:   t,
		own:     as,
		channel: object.Channel{Conn: conn, Dialed: true, TLS: true, Binding: conn.Binding, Name: keys.Authority},
	}
	if conn.Binding == nil {
		err = errors.New("the server there does not have trust on")
	} else {
		err = h.run(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn.Conn, nil
}

// askVerdict returns the authority's verdict, if that bears its signature and is on
// this very question.
func askVerdict[Q interface{ Statement() keys.Statement }](
	ctx context.Context, t *Trust, op object.Operation[Q, keys.Verdict], question Q, direct func(*Authority, context.Context, Q) (keys.Verdict, error),
) (keys.Verdict, error) {
	v, err := ask(ctx, t, t.config.Key.public(), op, question, direct)
	if err == nil && !v.On(question.Statement()).SignedBy(t.config.Key.file.AuthorityKey, v.Signature) {
		err = fault.Errorf(object.ErrDenied, "the verdict is not signed by the authority")
	}
	return v, err
}
