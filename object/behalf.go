package object

import (
	"cmp"
	"context"

	"github.com/bondkqml/bond/kqml"
)

// This file keeps an object that passes on what others say from lending them the
// rights of its executable.

type behalfKey struct{}

// OnBehalf is for an object that asks in its own name what the request's sender
// has chosen. With a [Guard], messages sent with the context that it returns have
// only the sender's rights.
func (r *Request) OnBehalf(ctx context.Context) context.Context {
	if !r.guarded() {
		return ctx
	}
	return context.WithValue(ctx, behalfKey{}, r.origin())
}

// OnBehalf is [Request.OnBehalf] for work that outlasts its request, or its
// executable. With a nil principal, or no [Guard], it returns ctx.
func (e *Executable) OnBehalf(ctx context.Context, p Principal) context.Context {
	if p == nil || e.guard == nil {
		return ctx
	}
	from := &Link{exe: e} // never opened: it only says whose rights apply
	from.principal.Store(&p)
	return context.WithValue(ctx, behalfKey{}, &Request{link: from})
}

// origin returns the request, from a link, whose rights a guarded one has.
func (r *Request) origin() *Request { return cmp.Or(r.behalf, r) }

// transmit is [Executable.transmit] for text that is sent on r's behalf.
func (r *Request) transmit(ctx context.Context, text []byte, to *route) (*job, error) {
	m, err := kqml.ParseMessage(string(text))
	if err != nil {
		return nil, ErrLimit.errorf("%v", err)
	}
	var env envelope
	if env.open(m); !env.verb.steers() {
		if err := checkUnambiguous(m); err != nil {
			return nil, err
		} else if err := r.lend(&env, to); err != nil {
			return nil, err
		}
	}
	if to.link != nil {
		return nil, to.link.send(ctx, []byte(env.message.String()+"\n"), !env.label.IsZero())
	}
	j, err := r.link.exe.localRequest(to.object, text)
	if j != nil {
		j.work.(*Request).behalf = r
	}
	return j, err
}

// permitForward checks a message that is passed on in r's name as if it had come
// by r's link.
func (r *Request) permitForward(env *envelope, to *route) *Error {
	p := r.principal()
	switch {
	case p == nil:
		return denial(nil, "", "", "")
	case r.link == nil: // whose sender is the object that asked on another's behalf
		if err := checkUnambiguous(env.message); err != nil {
			return err
		}
	case r.delegated && env.sender != r.sender && p.For(p.Name()) == nil:
		return errNoRelay(p, env.sender)
	default:
		if err := r.link.vouch(env); err != nil {
			return err
		}
	}
	return r.origin().lend(env, to)
}

// lend gives a message r's principal in place of any that it claims, and checks
// one that is for a link. An object here checks for itself.
func (r *Request) lend(env *envelope, to *route) *Error {
	env.delegated, env.falsified = r.delegated, r.falsified
	if env.message = env.message.With(onBehalfOf, r.message.Get(onBehalfOf)); to.link == nil {
		return nil
	}
	name := to.receiver
	if own := to.link.signature.Load(); name == "" && own != nil {
		name = own.String()
	}
	return r.link.permitRelay(env, cmp.Or(name, to.link.Principal().Name()), to.link, "")
}
