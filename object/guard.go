package object

import (
	"context"
	"io"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/access"
)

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
	// Conn is nil for the pipes of a child process.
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

// PrincipalOf returns on whose behalf a handler is running, or a request is kept. It
// is nil for a local sender, and if the executable has no [Guard].
func PrincipalOf(ctx context.Context) Principal { return asPrincipal(core.PrincipalOf(ctx)) }

// Guard returns [Config].Guard, which is nil unless trust is on.
func (e *Executable) Guard() Guard {
	adapted, _ := e.core().Guard().(adaptedGuard)
	return adapted.guard
}

// An adaptedGuard is a Guard as the core's gate asks it.
type adaptedGuard struct{ guard Guard }

func adaptGuard(g Guard) access.Guard {
	if g == nil {
		return nil
	}
	return adaptedGuard{g}
}

func (a adaptedGuard) Admit(ctx context.Context, c access.Channel) (access.Principal, error) {
	return a.guard.Admit(ctx, Channel(c))
}

func (a adaptedGuard) For(relay access.Principal, name string) access.Principal {
	return asPrincipal(relay).For(name)
}

// asPrincipal recovers what a Guard gave the core, or nil.
func asPrincipal(p access.Principal) Principal {
	given, _ := p.(Principal)
	return given
}
