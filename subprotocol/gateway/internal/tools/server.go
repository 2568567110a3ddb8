// Package tools serves exposed objects to MCP clients: their operations as tools, and their properties as
// resources.
package tools

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
)

const (
	// pollPeriod is how often the objects are listed while a client is there.
	pollPeriod = time.Second

	// listingLife is how old a listing may be for a client that asks for one.
	listingLife = 200 * time.Millisecond
)

// A Server is one MCP server, for any number of clients.
type Server struct {
	catalog *exposure.Catalog
	sdk     *mcp.Server
	watches watches

	withSessions, stateless http.Handler
	openSessions            sessions

	refreshing chan struct{} // This is a mutex whose wait can be given up.
	menu       atomic.Pointer[menu]
}

// A menu is what was there at one moment. It is never changed once it is in use.
type menu struct {
	at        time.Time
	objects   []exposure.Listed
	tools     map[string]*tool
	resources map[string]exposure.Listed // The key is a URI, or a family's template.
}

// NewServer returns one that lasts as long as the executable.
func NewServer(catalog *exposure.Catalog) *Server {
	s := &Server{catalog: catalog, refreshing: make(chan struct{}, 1)}
	s.menu.Store(new(menu))
	s.watches.init(s)
	s.sdk = mcp.NewServer(&mcp.Implementation{Name: "bond", Version: "1"}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{
			Tools:     &mcp.ToolCapabilities{ListChanged: true},
			Resources: &mcp.ResourceCapabilities{ListChanged: true, Subscribe: true},
		},
		SubscribeHandler:   s.watches.subscribe,
		UnsubscribeHandler: s.watches.unsubscribe,
		SetCacheable:       func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.CacheScope = "private" },
	})
	s.sdk.AddReceivingMiddleware(s.receive)
	s.initHTTP()
	catalog.Executable().Go(s.poll)
	return s
}

// Run serves one client until it leaves, or ctx ends.
func (s *Server) Run(ctx context.Context, t mcp.Transport) error { return s.sdk.Run(ctx, t) }

// poll lets clients hear of objects that come and go. With no client, it asks nobody anything.
func (s *Server) poll(ctx context.Context) {
	for blocking.Sleep(ctx, pollPeriod) == nil {
		s.openSessions.endForgotten(s.sdk)
		s.watches.dropEnded()
		for range s.sdk.Sessions() {
			s.refresh(ctx)
			break
		}
	}
	for session := range s.sdk.Sessions() {
		_ = session.Close() // Its client may have gone.
	}
}

// refresh brings the SDK's lists up to date, and that tells the clients of any change.
func (s *Server) refresh(ctx context.Context) {
	select {
	case s.refreshing <- struct{}{}:
		defer func() { <-s.refreshing }()
	case <-ctx.Done():
		return
	}
	old := s.menu.Load()
	if time.Since(old.at) < listingLife {
		return
	}
	now := &menu{objects: s.catalog.List(ctx)}
	if ctx.Err() != nil { // The listing may have been cut short.
		return
	}
	now.at = time.Now()
	now.tools = toolsFor(now.objects)
	now.resources = resourcesFor(now.objects)
	s.menu.Store(now)
	for name, t := range now.tools {
		if before := old.tools[name]; before == nil || !looksSame(before.described, t.described) {
			s.sdk.AddTool(t.described, s.call)
		}
	}
	for name := range old.tools {
		if now.tools[name] == nil {
			s.sdk.RemoveTools(name)
		}
	}
	s.updateResources(old.resources, now.resources)
}

func looksSame(a, b *mcp.Tool) bool {
	first, _ := json.Marshal(a) // Both have only text, and maps with text for keys.
	second, _ := json.Marshal(b)
	return string(first) == string(second)
}

type callerKey struct{}

func callerOf(ctx context.Context) exposure.Caller {
	caller, _ := ctx.Value(callerKey{}).(exposure.Caller)
	return caller
}

// receive comes before each of the SDK's handlers. It goes by the request's own token, and not its session's.
func (s *Server) receive(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if extra := request.GetExtra(); extra != nil && extra.Header != nil {
			caller, err := s.catalog.CallerOf(ctx, extra.Header)
			if err != nil {
				return nil, err
			}
			ctx = context.WithValue(ctx, callerKey{}, caller)
			ctx = object.WithTrace(ctx, extra.Header.Get("Traceparent"), extra.Header.Get("Tracestate"))
		}
		if s.needsListing(request) {
			s.refresh(ctx)
		}
		if read, ok := request.(*mcp.ReadResourceRequest); ok {
			ctx = context.WithValue(ctx, askedURIKey{}, read.Params.URI)
			read.Params.URI = usualURI(read.Params.URI)
		}
		result, err := next(ctx, method, request)
		if caller := callerOf(ctx); err == nil && caller.IsLimited() {
			s.menu.Load().narrow(result, caller)
		}
		return result, err
	}
}

func (s *Server) needsListing(request mcp.Request) bool {
	switch r := request.(type) {
	case *mcp.CallToolRequest:
		t := s.menu.Load().tools[r.Params.Name]
		return t == nil || t.readsMenu
	case *mcp.ListToolsRequest, *mcp.ListResourcesRequest, *mcp.ListResourceTemplatesRequest, *mcp.ReadResourceRequest:
		return true
	}
	// A client that has just come must not be told of a change for each tool that there has always been.
	return s.menu.Load().at.IsZero()
}

// narrow takes out of a list whatever the caller may not use.
func (m *menu) narrow(result mcp.Result, caller exposure.Caller) {
	isClosed := func(uri string) bool {
		listed, isThere := m.resources[uri]
		return !isThere || !caller.MayGet(listed)
	}
	switch r := result.(type) {
	case *mcp.ListToolsResult:
		shown := []*mcp.Tool{}
		for _, described := range r.Tools {
			if t := m.tools[described.Name]; t != nil && t.isOpenTo(caller) {
				shown = append(shown, t.describedFor(caller))
			}
		}
		r.Tools = shown
	case *mcp.ListResourcesResult:
		r.Resources = slices.DeleteFunc(slices.Clone(r.Resources), func(r *mcp.Resource) bool { return isClosed(r.URI) })
	case *mcp.ListResourceTemplatesResult:
		r.ResourceTemplates = slices.DeleteFunc(slices.Clone(r.ResourceTemplates), func(r *mcp.ResourceTemplate) bool { return isClosed(r.URITemplate) })
	}
}
