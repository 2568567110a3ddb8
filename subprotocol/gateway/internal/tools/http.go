package tools

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/web"
)

// This file serves MCP over HTTP. Revisions before 2026-07-28 have sessions, without which their clients
// would hear of no change. Later ones have none, and the SDK serves them only with a handler of their own.

const (
	firstStatelessRevision = "2026-07-28"

	maxSessions = 1000

	// sessionTimeout ends a session whose client has sent nothing, and has no stream open.
	sessionTimeout = 30 * time.Minute
)

func (s *Server) initHTTP() {
	get := func(*http.Request) *mcp.Server { return s.sdk }
	// The guard has checked the Host, and knows the names that a proxy gives.
	s.withSessions = mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true})
	s.stateless = mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{
		DisableLocalhostProtection:   true,
		Stateless:                    true,
		PropagateRequestCancellation: true,
	})
	s.openSessions.init()
}

// Serve serves /mcp.
func (s *Server) Serve(w http.ResponseWriter, r *web.Request) {
	if r.Method == http.MethodGet || r.Header.Get("Mcp-Method") == "subscriptions/listen" {
		if err := r.BecomeStream(); err != nil {
			web.Fail(w, r, err)
			return
		}
	}
	request := r.Request
	request.Body = io.NopCloser(bytes.NewReader(r.Body))
	w = web.WithWriteDeadlines(w)
	if request.Header.Get("Mcp-Protocol-Version") >= firstStatelessRevision {
		s.stateless.ServeHTTP(w, request)
		return
	}
	const sessionHeader = "Mcp-Session-Id"
	id := request.Header.Get(sessionHeader)
	if id == "" && !s.openSessions.makeRoom(s.sdk) {
		web.Fail(w, r, fault.Errorf(object.ErrBusy, "the gateway is busy: its limit is %d MCP sessions", maxSessions))
		return
	}
	defer s.openSessions.use(id)()
	s.withSessions.ServeHTTP(w, request)
}
