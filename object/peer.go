package object

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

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
	heartbeat    = "heartbeat"

	missedHeartbeats = 5
	// greetingPatience is how long after dialling a silent link may still turn
	// out to be a Bond peer, as far as Find is concerned.
	greetingPatience = 2 * time.Second
)

// peer is what a link knows of a Bond executable at its other end.
type peer struct {
	name  atomic.Pointer[string]
	known chan struct{} // closed once name is set
	since time.Duration
	reads atomic.Uint64 // odd while the reader waits for bytes

	mu        sync.Mutex
	timer     *time.Timer
	stopped   bool
	patience  time.Duration
	lastReads uint64
	lastHeard time.Duration
}

// Peer returns the name of the Bond executable at the other end. It is empty
// for any other agent, and until the executable has introduced itself.
func (l *Link) Peer() string {
	if name := l.peer.name.Load(); name != nil {
		return *name
	}
	return ""
}

func (l *Link) greet() {
	l.out.chat(fmt.Appendf(nil, "(register :name %s %s %d %s %d)\n",
		l.exe.name, versionKey, wireVersion, heartbeatKey, max(1, l.exe.limits.Heartbeat.Milliseconds())))
}

// peerTalk takes m if it is a greeting or a heartbeat.
func (l *Link) peerTalk(m kqml.Message, first bool) bool {
	if l.Peer() != "" {
		return m.Is(heartbeat)
	}
	name := m.Get(kqml.Name).Clone().String()
	if version, _ := m.Get(versionKey).Int(); !first || !m.Is(kqml.Register) || version < 1 || checkName("a peer", name) != nil {
		return false
	}
	if refusal := l.checkPeerName(name); refusal != nil {
		l.exe.warn("a link was refused", "link", l.address, "cause", refusal)
		l.dismissFor(refusal)
		return true
	}
	if !l.dialled {
		l.greet()
	}
	period := l.exe.limits.Heartbeat
	if ms, _ := m.Get(heartbeatKey).Int(); ms > 0 {
		period = time.Duration(min(ms, time.Hour.Milliseconds())) * time.Millisecond
	}
	p := &l.peer
	p.name.Store(&name)
	l.exe.names.addPeer(l)
	close(p.known)
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped && !l.carried {
		p.patience, p.lastHeard = missedHeartbeats*period, l.exe.now()
		p.timer = time.AfterFunc(l.exe.limits.Heartbeat, l.beat)
	}
	return true
}

// beat sends a heartbeat, and closes a link on which nothing has arrived for
// too long. Time in which this end was not reading does not count.
func (l *Link) beat() {
	p, now := &l.peer, l.exe.now()
	p.mu.Lock()
	if reads := p.reads.Load(); reads != p.lastReads || reads%2 == 0 {
		p.lastReads, p.lastHeard = reads, now
	}
	silent := now-p.lastHeard >= p.patience
	if !silent && !p.stopped {
		p.timer.Reset(l.exe.limits.Heartbeat)
	}
	p.mu.Unlock()
	if silent {
		l.abort(fmt.Errorf("no heartbeat for %v", p.patience))
	} else if l.out.empty() {
		l.out.chat([]byte("(" + heartbeat + ")\n"))
	}
}

func (p *peer) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped = true; p.timer != nil {
		p.timer.Stop()
	}
}
