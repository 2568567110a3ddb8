package core

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/link"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// Bond executables introduce themselves with
//
//	(register :name alpha :bond-version 1 :heartbeat-ms 2000)
//
// as the first message of a link. The one that dialled speaks first. To any
// other agent this is an ordinary registration, and it gets no heartbeats.
const (
	wireVersion  = 1
	versionKey   = ":bond-version"
	heartbeatKey = ":heartbeat-ms"

	// greetingTimeout is how long after dialling a silent link may still turn
	// out to be a Bond peer, as far as Find is concerned.
	greetingTimeout = 2 * time.Second
)

// peer is what a link knows of a Bond executable at its other end.
type peer struct {
	known chan struct{} // This is closed once it has introduced itself.
	since time.Duration

	run string // This is set before that, and only on a shared link.

	// unconfirmed is the greeting of a peer that may yet close the link as spare. Only
	// the link's reader uses it.
	unconfirmed *greeting
}

// Peer returns the name of the Bond executable at the other end, once that has introduced itself.
func (l *Link) Peer() string { return l.wire.Peer() }

// greet introduces the executable. More is empty, or further parameters.
func (l *Link) greet(more string) {
	heartbeat := max(1, l.exe.limits.Heartbeat.Milliseconds())
	l.wire.SendGreeting(fmt.Appendf(nil, "(register :name %s %s %d %s %d%s)\n", l.exe.name, versionKey, wireVersion, heartbeatKey, heartbeat, more))
}

// A greeting is what a peer has said of itself.
type greeting struct {
	name, run string
	heartbeat time.Duration
}

// peerTalk takes m if it is a greeting or a heartbeat.
func (l *Link) peerTalk(m kqml.Message, first bool) bool {
	if l.Peer() != "" {
		return m.Is(link.HeartbeatVerb)
	}
	name := m.Get(kqml.Name).Clone().String()
	version, _ := m.Get(versionKey).Int()
	isGreeting := first && m.Is(kqml.Register) && version >= 1 && names.IsValid(name)
	if !isGreeting {
		return false
	}
	if refusal := l.checkPeerName(name); refusal != nil {
		l.exe.monitor.Warn("a link was refused", "link", l.address, "cause", refusal)
		l.closeWithError(refusal)
		return true
	}
	g := greeting{name: name, run: l.runOf(m, name), heartbeat: l.exe.limits.Heartbeat}
	if ms, _ := m.Get(heartbeatKey).Int(); ms > 0 {
		g.heartbeat = time.Duration(min(ms, time.Hour.Milliseconds())) * time.Millisecond
	}
	if g.run != "" {
		l.exe.connector.shareOrClose(l, g, m.Get(spareKey).Is("t"))
		return true
	}
	if !l.wasDialled() {
		l.greet("")
	}
	l.becomePeer(g)
	return true
}

// becomePeer lets everyone use the link to reach the executable that has greeted.
func (l *Link) becomePeer(g greeting) {
	l.peer.run = g.run
	l.wire.SetPeer(g.name)
	if observe.IsMonitor(g.name) {
		l.wire.IgnoreTraffic()
	}
	l.exe.names.AddPeer(&l.holder, g.name)
	close(l.peer.known)
	if !l.end.Carried {
		l.wire.StartHeartbeats(g.heartbeat)
	}
}

// greeted returns the link once a Bond executable has introduced itself on it.
// If none does, it closes the link.
func (l *Link) greeted(ctx context.Context) (_ *Link, err error) {
	select {
	case <-l.peer.known:
		return l, nil
	case <-l.gone:
		if spare, ok := errors.AsType[spareError](l.wire.Cause()); ok {
			return nil, spare
		}
		err = l.brokenError()
	case <-time.After(greetingTimeout):
		err = failure.Unreachable.Errorf("no Bond executable answers at %s", l.address)
	case <-ctx.Done():
		err = failure.Interrupted(ctx, "a greeting from "+l.address)
	}
	l.wire.Abort(err)
	return nil, err
}
