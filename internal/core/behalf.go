package core

import (
	"cmp"
	"context"

	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// This file keeps an object that passes on what others say from lending them the
// rights of its executable.

type behalfKey struct{}

// OnBehalf returns a context whose messages have only the rights of the request's sender.
func (r *Request) OnBehalf(ctx context.Context) context.Context {
	if !r.IsGuarded() {
		return ctx
	}
	return context.WithValue(ctx, behalfKey{}, r.origin())
}

// OnBehalf is [Request.OnBehalf] for work that outlasts its request, or its executable. With a nil
// principal, or without trust, it returns ctx.
func (e *Executable) OnBehalf(ctx context.Context, p access.Principal) context.Context {
	if p == nil || e.gate == nil {
		return ctx
	}
	from := &Link{exe: e} // It is never opened, and only says whose rights apply.
	from.principal.Store(&p)
	return context.WithValue(ctx, behalfKey{}, &Request{link: from})
}

// behalfOf returns the request whose rights ctx is limited to, or nil.
func behalfOf(ctx context.Context, e *Executable) *Request {
	if e.gate == nil {
		return nil
	}
	behalf, _ := ctx.Value(behalfKey{}).(*Request)
	return behalf
}

// BehalfOf reports whether ctx has only another's rights, and whose. They are nobody's if that is nil.
func (e *Executable) BehalfOf(ctx context.Context) (p access.Principal, isLimited bool) {
	r := behalfOf(ctx, e)
	if r == nil {
		return nil, false
	}
	return r.Principal(), true
}

// origin returns the request, from a link, whose rights a guarded one has.
func (r *Request) origin() *Request { return cmp.Or(r.behalf, r) }

// transmit is [route.transmitText] for text that is sent on r's behalf.
func (r *Request) transmit(ctx context.Context, text []byte, to *route) (*Job, error) {
	m, err := kqml.ParseMessage(string(text))
	if err != nil {
		return nil, failure.Limit.Errorf("%v", err)
	}
	var env envelope.Envelope
	env.Open(m)
	if !env.Verb.Steers() {
		if err := access.CheckUnambiguous(m); err != nil {
			return nil, err
		}
		if err := r.lend(&env, to); err != nil {
			return nil, err
		}
	}
	if to.link != nil {
		return nil, to.link.send(ctx, []byte(env.Message.String()+"\n"), !env.Label.IsZero())
	}
	j, err := localRequest(to.object, text)
	if j != nil {
		j.Work.(*Request).behalf = r
	}
	return j, err
}

// permitForward checks a message that is passed on in r's name as if it had come by r's link.
func (r *Request) permitForward(env *envelope.Envelope, to *route) *failure.Error {
	p := r.Principal()
	if p == nil {
		return access.ErrFalseSender
	}
	if reason := r.checkForwardedSender(p, env); reason != nil {
		return reason
	}
	return r.origin().lend(env, to)
}

func (r *Request) checkForwardedSender(p access.Principal, env *envelope.Envelope) *failure.Error {
	if r.link == nil { // The sender is then the object that asked on another's behalf.
		return access.CheckUnambiguous(env.Message)
	}
	gate := r.link.exe.gate
	if r.env.Delegated && env.Sender != r.env.Sender {
		if reason := gate.CheckIsRelay(p, env.Sender); reason != nil {
			return reason
		}
	}
	return gate.CheckSender(gateSource{r.link}, env)
}

// lend gives a message r's principal in place of any that it claims, and checks
// one that is for a link. An object here checks for itself.
func (r *Request) lend(env *envelope.Envelope, to *route) *failure.Error {
	env.Delegated = r.env.Delegated
	env.Falsified = r.env.Falsified
	env.Message = env.Message.With(access.OnBehalfOf, r.env.Message.Get(access.OnBehalfOf))
	if to.link == nil {
		return nil
	}
	name := to.receiver
	if own := to.link.holder.Signature(); name == "" && own != nil {
		name = own.String()
	}
	return r.link.permitRelay(env, cmp.Or(name, to.link.Principal().Name()), to.link, "")
}
