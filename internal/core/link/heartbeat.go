package link

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// HeartbeatVerb is that of the message by which a peer shows that it is alive.
const HeartbeatVerb = "heartbeat"

// missedHeartbeats is how many of the other end's periods may pass in silence.
const missedHeartbeats = 5

type heartbeat struct {
	reads atomic.Uint64 // This is odd while the reader waits for bytes.

	mu        sync.Mutex
	timer     *time.Timer
	stopped   bool
	timeout   time.Duration
	lastReads uint64
	lastHeard time.Time
}

// StartHeartbeats sends them from now on, and expects one from the other end in each theirPeriod.
func (l *Link) StartHeartbeats(theirPeriod time.Duration) {
	h := &l.heartbeat
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopped {
		return
	}
	h.timeout = missedHeartbeats * theirPeriod
	h.lastHeard = time.Now()
	h.timer = time.AfterFunc(l.table.config.Heartbeat, l.beat)
}

// SendHeartbeat sends one at once.
func (l *Link) SendHeartbeat() { l.SendGreeting([]byte("(" + HeartbeatVerb + ")\n")) }

// beat sends a heartbeat, and closes a link on which nothing has arrived for too long. Time in
// which this end was not reading does not count.
func (l *Link) beat() {
	h := &l.heartbeat
	now := time.Now()
	h.mu.Lock()
	reads := h.reads.Load()
	stillWaiting := reads == h.lastReads && reads%2 == 1
	if !stillWaiting {
		h.lastReads = reads
		h.lastHeard = now
	}
	silent := now.Sub(h.lastHeard) >= h.timeout
	if !silent && !h.stopped {
		h.timer.Reset(l.table.config.Heartbeat)
	}
	h.mu.Unlock()

	if silent {
		l.Abort(fmt.Errorf("no heartbeat for %v", h.timeout))
	} else if l.out.empty() {
		l.SendHeartbeat()
	}
}

func (h *heartbeat) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = true
	if h.timer != nil {
		h.timer.Stop()
	}
}
