// Package gateway offers objects to today's programs: over HTTP in JSON, and to AI assistants as MCP tools. It
// goes by the objects' own descriptions, so they need no code for it.
//
//	g, err := gateway.New(exe, gateway.Config{Expose: []string{"counter", "account/*"}})
//	err = http.ListenAndServe("127.0.0.1:8080", g)
//
// It then serves POST /objects/counter/add, GET /objects/account/ann, /openapi.json and /mcp.
package gateway

import (
	"net/http"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/tools"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/web"
)

// Config says what a gateway offers, and to whom.
type Config struct {
	// Expose has the patterns of the only objects that the gateway will address: counter, hall-* or
	// account/*. Each offers its own subprotocols, and the reading of its properties. A pattern that ends in
	// :set, :checkpoint, :copying, :durable, :agent-control or :life-cycle offers that too. Bond's own
	// services are exposed only by their whole names.
	Expose []string

	// Agents describes those that cannot describe themselves. The Name of each is the agent's. It must
	// still be exposed.
	Agents []subprotocol.Description

	// Origins lists the web pages that may use the gateway, each as a browser writes it:
	// "http://localhost:3000".
	Origins []string

	// Hosts lists the names by which the gateway is reached without TLS, as through a proxy. Loopback needs
	// none, and neither does an IP address.
	Hosts []string
}

// A Gateway is an [http.Handler]. It is safe for concurrent use, and ends with its executable.
//
// If that has trust on, a request has the rights of its bearer token, or else of the identity anonymous.
// Otherwise whoever reaches the gateway may use all that it exposes.
type Gateway struct {
	catalog *exposure.Catalog
	guard   *web.Guard
	tools   *tools.Server
}

// New makes a gateway to the objects that exe can find. They need not be there yet.
func New(exe *object.Executable, config Config) (*Gateway, error) {
	catalog, err := exposure.New(exe, config.Expose, config.Agents)
	if err != nil {
		return nil, err
	}
	return &Gateway{catalog: catalog, guard: web.NewGuard(catalog, config.Origins, config.Hosts), tools: tools.NewServer(catalog)}, nil
}

// ServeHTTP serves /objects/, /openapi.json and /mcp. Under another path, use [http.StripPrefix].
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.guard.Serve(w, r, g.serve) }

func (g *Gateway) serve(w http.ResponseWriter, r *web.Request) {
	if exe := g.catalog.Executable(); inside.Executable(exe).IsClosing() {
		web.Fail(w, r, fault.Errorf(object.ErrClosed, "%s is closing", exe.Name()))
		return
	}
	switch r.URL.Path {
	case "/mcp":
		g.tools.Serve(w, r)
	case "/openapi.json":
		web.ServeOpenAPI(g.catalog, w, r)
	default:
		web.ServeObjects(g.catalog, w, r)
	}
}
