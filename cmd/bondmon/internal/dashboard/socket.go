package dashboard

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/internal/core/observe"
)

const (
	maxCalls     = 64 // maxCalls is how many calls one page may have under way.
	maxCallSize  = 20 << 20
	writeTimeout = 10 * time.Second
)

// A call is what the page sends. It gets any number of results, and then an end.
type call struct {
	ID         int64               `json:"id"`
	Op         string              `json:"op"` // Op names the operation, or is "cancel" to end the call with that ID.
	Executable string              `json:"executable"`
	Object     string              `json:"object"`
	Property   string              `json:"property"`
	Text       string              `json:"text"`
	Query      observe.ObjectQuery `json:"query"`
	Family     fleet.FamilyQuery   `json:"family"`
	Form       form                `json:"form"`
	Steps      []observe.Step      `json:"steps"`
}

type frame struct {
	ID     int64  `json:"id"`
	Result any    `json:"result,omitempty"`
	End    bool   `json:"end,omitempty"`
	Error  string `json:"error,omitempty"`
}

// A socket is one page's connection. Each call has a goroutine, which the reading
// one joins.
type socket struct {
	conn    *websocket.Conn
	writing sync.Mutex

	mu    sync.Mutex
	calls map[int64]context.CancelFunc
}

func (d *dashboard) serveSocket(w http.ResponseWriter, r *http.Request) {
	// The guard has checked the origin already.
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered the request.
	}
	conn.SetReadLimit(maxCallSize)
	s := &socket{conn: conn, calls: map[int64]context.CancelFunc{}}
	var running sync.WaitGroup
	defer running.Wait()
	page, leave := context.WithCancel(r.Context())
	defer leave()
	context.AfterFunc(page, func() { _ = conn.Close() })
	for {
		var c call
		if conn.ReadJSON(&c) != nil {
			return
		}
		if c.Op == "cancel" {
			s.cancel(c.ID)
		} else if ctx := s.begin(page, c.ID); ctx == nil {
			_ = s.write(frame{ID: c.ID, End: true, Error: "too many requests are open: stop some"})
		} else {
			running.Go(func() {
				end := frame{ID: c.ID, End: true}
				sendResult := func(result any) error { return s.write(frame{ID: c.ID, Result: result}) }
				if err := d.perform(ctx, c, sendResult); err != nil {
					end.Error = err.Error()
				}
				s.end(c.ID)
				_ = s.write(end)
			})
		}
	}
}

func (s *socket) begin(page context.Context, id int64) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.calls) >= maxCalls || s.calls[id] != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(page)
	s.calls[id] = cancel
	return ctx
}

func (s *socket) cancel(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.calls[id]; cancel != nil {
		cancel()
	}
}

func (s *socket) end(id int64) {
	s.cancel(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, id)
}

// write closes the socket of a page that does not read, which ends all its calls.
func (s *socket) write(f frame) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	err := s.conn.WriteJSON(f)
	if err != nil {
		_ = s.conn.Close()
	}
	return err
}
