package core

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/kqml"
)

// This file keeps one link between two executables whose parts need any link, and
// may all dial at once, from both ends.
//
// A spare link cannot be closed once it is in use, as a message might be on it. So
// it is found during the greetings, which then carry the :run of each executable.
// The one whose name sorts first decides. If it was dialled, it adds :spare t to its
// greeting when it has a link already. If it has dialled, the other end leaves the
// link unused until the next message, which is a heartbeat, or until it is closed.

const (
	runKey   = ":run"
	spareKey = ":spare"

	// otherLinkTimeout is how long to wait for the link that made ours spare. If it
	// does not come, the other end has yet to notice that it is broken.
	otherLinkTimeout = time.Second
)

// A spareError is why a new link was closed at once.
type spareError struct{ peer, run string }

func (e spareError) Error() string { return "there is a link with " + e.peer + " already" }

// DialShared is [Connector.Dial] for a caller that can use any link with that
// executable, and will not close it. If the two have such a link already, or make
// one at the same moment, it returns that one. It fails if name is not empty and
// another executable answers.
func (c *Connector) DialShared(ctx context.Context, url, name string) (*Link, error) {
	address, err := transport.Parse(url)
	if err != nil {
		return nil, err
	}
	handOver(ctx)
	l, err := c.dialShared(ctx, address)
	if err != nil || name == "" || strings.EqualFold(l.Peer(), name) {
		return l, err
	}
	if l.peer.run == "" { // Otherwise others may be using it.
		l.Close()
	}
	return nil, failure.Unreachable.Errorf("%s answers at %s, not %s", l.Peer(), address, name)
}

// MaintainShared is [Connector.Maintain] with the links of [Connector.DialShared].
// The connection lasts as long as the executable.
func (c *Connector) MaintainShared(url string, onLink func(*Link)) (*Connection, error) {
	return c.maintain(url, dialledToShare, onLink)
}

func (c *Connector) dialShared(ctx context.Context, address transport.Address) (*Link, error) {
	l, err := c.dialPeer(ctx, address, dialledToShare)
	spare, isSpare := errors.AsType[spareError](err)
	if !isSpare {
		return l, err
	}
	poll(otherLinkTimeout, func() bool {
		l = c.sharedLink(spare.peer, spare.run)
		return l != nil || ctx.Err() != nil
	})
	if l != nil {
		return l, nil
	}
	return c.dialPeer(ctx, address, dialled)
}

// sharedLink returns the shared link with one run of an executable, or nil.
func (c *Connector) sharedLink(peer, run string) *Link {
	return c.exe.names.Peer(peer, func(l *Link) bool { return l.peer.run == run && !l.wire.IsBroken() })
}

func (c *Connector) runParam() string { return fmt.Sprintf(" %s %q", runKey, c.run) }

// runOf returns the :run of a peer's greeting, or "" if the link is not to be shared.
func (l *Link) runOf(greeting kqml.Message, peer string) string {
	if l.opening == dialled || strings.EqualFold(peer, l.exe.name) {
		return ""
	}
	return strings.Clone(clip.Text(greeting.Get(runKey).Text(), names.MaxLength))
}

// shareOrClose deals with the greeting on a link that both ends are willing to share.
func (c *Connector) shareOrClose(l *Link, g greeting, toldSpare bool) {
	ownRun := c.runParam()
	if fold.Case(c.exe.name) > fold.Case(g.name) { // The other end decides.
		switch {
		case !l.wasDialled():
			l.peer.unconfirmed = &g
			l.greet(ownRun)
		case toldSpare:
			l.wire.Abort(spareError{g.name, g.run})
		default:
			l.becomePeer(g)
		}
		return
	}

	c.sharing.Lock()
	defer c.sharing.Unlock()
	other := c.sharedLink(g.name, g.run)
	spare := other != nil && access.SameIdentity(l.Principal(), other.Principal())
	switch {
	case spare && l.wasDialled():
		l.wire.Abort(spareError{g.name, g.run})
	case spare:
		l.greet(ownRun + " " + spareKey + " t")
		l.Close()
	case l.wasDialled():
		l.wire.SendHeartbeat()
		l.becomePeer(g)
	default:
		l.greet(ownRun)
		l.becomePeer(g)
	}
}
