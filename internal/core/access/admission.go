package access

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/transport"
)

// This file learns who is at the other end of a connection, before it becomes a link.

// A Guard knows the identities. Package object documents it.
type Guard interface {
	Admit(ctx context.Context, c Channel) (Principal, error)

	// For returns the identity that a relay speaks for, or nil if it is no relay.
	For(relay Principal, name string) Principal
}

// A Channel is a connection that is about to become a link. Package object documents the fields.
type Channel struct {
	Conn    io.ReadWriter
	Dialed  bool
	TLS     bool
	Binding []byte
	Name    string
	Close   func(cause error)
}

// A Pass is a guard's leave for one link to be open. The zero value is that of an executable
// without trust.
type Pass struct {
	Principal Principal

	ctx context.Context
	end context.CancelCauseFunc
}

// OnRevoked has f called if the guard ends the link.
func (p Pass) OnRevoked(f func(cause error)) {
	if p.ctx != nil {
		context.AfterFunc(p.ctx, func() { f(context.Cause(p.ctx)) })
	}
}

// End tells the guard that the link is over.
func (p Pass) End(cause error) {
	if p.end != nil {
		p.end(cause)
	}
}

// admissionTimeout leaves each end time to ask a third party.
const admissionTimeout = 2 * transport.HandshakeTimeout

var errSlowAdmission = errors.New("authentication took too long")

// Admit asks the guard about a connection, and closes that if it is refused. A nil gate admits all.
func (g *Gate) Admit(ctx context.Context, conn transport.Opened, address transport.Address, dialled bool) (p Pass, err error) {
	if g == nil {
		return p, nil
	}
	p.ctx, p.end = context.WithCancelCause(context.Background())
	giveUp := func() {
		p.end(errSlowAdmission)
		_ = conn.Close() // This wakes the guard.
	}
	defer context.AfterFunc(ctx, giveUp)()
	defer time.AfterFunc(admissionTimeout, giveUp).Stop()
	channel := Channel{Conn: conn.Conn, Dialed: dialled, TLS: address.IsSecure(), Binding: conn.Binding, Name: address.Name, Close: p.end}
	p.Principal, err = g.guard.Admit(p.ctx, channel)
	if p.ctx.Err() != nil {
		err = context.Cause(p.ctx)
	}
	if err != nil {
		giveUp()
	}
	return p, err
}

// AdmitStream is Admit for a connection that has no handshake, such as a child's pipes.
func (g *Gate) AdmitStream(conn transport.Conn) (p Pass, err error) {
	if g == nil {
		return p, nil
	}
	p.ctx, p.end = context.WithCancelCause(context.Background())
	channel := Channel{Close: p.end}
	if carried, ok := conn.(transport.Carried); ok {
		channel.Conn = conn
		channel.Name = carried.Identity()
	}
	p.Principal, err = g.guard.Admit(p.ctx, channel)
	if err != nil {
		p.end(err)
		return p, errors.Join(err, conn.Close())
	}
	return p, nil
}

// SameIdentity reports whether two links' principals, which are nil without trust, are one identity.
func SameIdentity(a, b Principal) bool {
	return a == nil || strings.EqualFold(a.Name(), b.Name())
}

// CheckPeerName keeps an executable from taking another's name, and with that its messages. It may
// have its identity's name, or one that is nobody's in particular unless another identity has that
// here already. The holder is that identity, or nil.
func CheckPeerName(p Principal, name string, isNobodys bool, holder Principal) *failure.Error {
	if strings.EqualFold(name, p.Name()) || isNobodys && SameIdentity(holder, p) {
		return nil
	}
	return failure.Denied.Errorf("an executable whose identity is %s cannot be named %s: give it that name, or none", p.Name(), name)
}
