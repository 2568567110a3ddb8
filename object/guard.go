package object

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/transport"
)

// This file learns who is at the other end of each link.

// A Guard turns trust on: no link opens until it has said who is there, and
// nothing from a link is handled or passed on unless that [Principal] may ask
// it. Package security has one.
type Guard interface {
	// Admit may talk on the channel, and block. The context lasts as long as the
	// link does.
	Admit(ctx context.Context, c Channel) (Principal, error)
}

// A Channel is a connection that is about to become a link.
type Channel struct {
	// Conn is nil for a stream given to [Executable.Attach].
	Conn   io.ReadWriter
	Dialed bool
	TLS    bool

	// Binding is a secret of this one TLS connection. It is nil unless the other
	// end has a guard too, which is now waiting to talk.
	Binding []byte

	// Name is the part before the @ in the URL that was dialled or listened on, or the
	// identity of a cluster.
	Name string

	// Close ends the link, at any time.
	Close func(cause error)
}

// A Principal is an identity, and what it may do here. Names are in any case.
type Principal interface {
	Name() string

	// Proven reports whether it showed its key on this very link.
	Proven() bool

	// May reports whether it may use an operation. For a message that only a
	// [Default] handler takes, the subprotocol is empty.
	May(object, subprotocol, operation string) bool

	// MayReach reports whether it may use any operation of the object.
	MayReach(object string) bool

	// MayName reports whether it may give an agent or an object that name.
	MayName(name string) bool

	// For returns another identity, if this one is a relay; otherwise nil.
	For(name string) Principal
}

// admissionPatience leaves each end time to ask a third party.
const admissionPatience = 2 * transport.HandshakeTimeout

var errSlowAdmission = errors.New("authentication took too long")

// A pass is a guard's leave for one link to be open. The zero value is that of
// an executable with no guard.
type pass struct {
	principal Principal
	ctx       context.Context
	end       context.CancelCauseFunc
}

// challenge asks the guard about a connection, and closes that if it is refused.
func (e *Executable) challenge(ctx context.Context, conn transport.Opened, address transport.Address, dialled bool) (p pass, err error) {
	if e.guard == nil {
		return p, nil
	}
	p.ctx, p.end = context.WithCancelCause(context.Background())
	giveUp := func() {
		p.end(errSlowAdmission)
		_ = conn.Close() // to wake the guard
	}
	defer context.AfterFunc(ctx, giveUp)()
	defer time.AfterFunc(admissionPatience, giveUp).Stop()
	channel := Channel{Conn: conn.Conn, Dialed: dialled, TLS: address.IsSecure(), Binding: conn.Binding, Name: address.Name, Close: p.end}
	if p.principal, err = e.guard.Admit(p.ctx, channel); p.ctx.Err() != nil {
		err = context.Cause(p.ctx)
	}
	if err != nil {
		giveUp()
	}
	return p, err
}

// Principal returns who is at the other end, or nil if the executable has no
// [Guard].
func (l *Link) Principal() Principal {
	if p := l.principal.Load(); p != nil {
		return *p
	}
	return nil
}

// PrincipalOf returns on whose behalf a handler is running. It is nil for a
// local sender, and if the executable has no [Guard].
func PrincipalOf(ctx context.Context) Principal {
	if j := jobOf(ctx); j != nil {
		if r, ok := j.work.(*Request); ok && r.guarded() {
			return r.principal()
		}
	}
	return nil
}

// MayName returns nil if the other end may take a name, and otherwise [ErrDenied].
func (l *Link) MayName(name string) error {
	if p := l.Principal(); p != nil && !p.MayName(name) {
		return ErrDenied.errorf("%s may not take the name %s", p.Name(), clip(name, 80))
	}
	return nil
}

// checkPeerName keeps an executable from taking another's name, and with that
// its messages. The names that executables make up are nobody's in particular, and
// a cluster sees to its own.
func (l *Link) checkPeerName(name string) *Error {
	p := l.Principal()
	if p == nil || strings.EqualFold(name, p.Name()) {
		return nil
	}
	madeUp := l.carried || strings.HasPrefix(name, "bond-") || strings.HasPrefix(name, "bondmon-")
	if other := l.exe.Peer(name); madeUp && (other == nil || l.sameIdentity(other)) {
		return nil
	}
	return ErrDenied.errorf("an executable whose identity is %s cannot be named %s: give it that name, or none", p.Name(), name)
}

func (l *Link) sameIdentity(other *Link) bool {
	return l.exe.guard == nil || strings.EqualFold(l.Principal().Name(), other.Principal().Name())
}

func (l *Link) dropPass() {
	if l.endPass != nil {
		l.endPass(errClosedHere)
	}
}
