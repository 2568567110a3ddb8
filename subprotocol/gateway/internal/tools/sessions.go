package tools

import (
	"cmp"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// sessions ends those that their clients have forgotten, as most clients do. The SDK's own timeout would also
// end one whose client is listening.
type sessions struct {
	mu   sync.Mutex
	byID map[string]*sessionUse
}

type sessionUse struct {
	requests int // This counts those that are open.
	last     time.Time
}

// shortestIdle is how long a session must have been idle to give way to a new one.
const shortestIdle = 10 * time.Second

func (s *sessions) init() { s.byID = map[string]*sessionUse{} }

// use counts a request until done is called. The id may be anything.
func (s *sessions) use(id string) (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id == "" {
		return func() {}
	}
	u := s.byID[id]
	if u == nil {
		u = new(sessionUse)
		s.byID[id] = u
	}
	u.requests++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		u.requests--
		u.last = time.Now()
	}
}

// idlest returns how many sessions there are, and the one that has been idle for longest, or nil. It also
// forgets the ids of no session.
func (s *sessions) idlest(server *mcp.Server) (count int, found *mcp.ServerSession, idle time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := map[string]*sessionUse{}
	for id, u := range s.byID {
		if u.requests > 0 {
			kept[id] = u
		}
	}
	for session := range server.Sessions() {
		id := session.ID()
		if id == "" {
			continue
		}
		count++
		kept[id] = cmp.Or(s.byID[id], &sessionUse{last: time.Now()})
		if since := time.Since(kept[id].last); kept[id].requests == 0 && since > idle {
			found = session
			idle = since
		}
	}
	s.byID = kept
	return count, found, idle
}

// makeRoom reports whether there is room for another.
func (s *sessions) makeRoom(server *mcp.Server) bool {
	count, idlest, idle := s.idlest(server)
	if count >= maxSessions && idle >= shortestIdle {
		_ = idlest.Close() // Its client has gone, or will begin another.
		return true
	}
	return count < maxSessions
}

func (s *sessions) endForgotten(server *mcp.Server) {
	for {
		_, idlest, idle := s.idlest(server)
		if idle < sessionTimeout {
			return
		}
		_ = idlest.Close() // Its client has gone, or will begin another.
	}
}
