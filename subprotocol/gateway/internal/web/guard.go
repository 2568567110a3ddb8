// Package web serves exposed objects over HTTP, in JSON.
package web

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/exposure"
)

// This file has what every request passes, those for MCP too.

const (
	// MaxBody bounds a request's body.
	MaxBody = 4 << 20

	// These bound the open requests, and the bytes of their bodies together. Streams have places of their own,
	// so that they cannot keep calls out.
	maxCalls   = 2048
	maxStreams = 2048
	maxBodies  = 256 << 20

	// transferTimeout bounds the reading of a body, and each write.
	transferTimeout = 30 * time.Second

	// recheckPeriod is how often the token of an open request is checked again.
	recheckPeriod = 5 * time.Second
)

// A Guard lets in the requests that come from where they should, and that there is room for.
type Guard struct {
	catalog        *exposure.Catalog
	origins, hosts []string
	calls, streams chan struct{}
	bodies         *semaphore.Weighted
}

// NewGuard takes the web pages that may use the gateway, and the names that a proxy may give it.
func NewGuard(catalog *exposure.Catalog, origins, hosts []string) *Guard {
	g := &Guard{catalog: catalog, origins: origins, hosts: hosts, bodies: semaphore.NewWeighted(maxBodies)}
	g.calls = make(chan struct{}, maxCalls)
	g.streams = make(chan struct{}, maxStreams)
	return g
}

// Serve has serve called with the request, unless that is refused.
func (g *Guard) Serve(w http.ResponseWriter, r *http.Request, serve func(http.ResponseWriter, *Request)) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if err := g.checkSource(w, r); err != nil {
		WriteProblem(w, http.StatusForbidden, err)
		return
	}
	if r.Method == http.MethodOptions {
		w.Header().Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, *")
		w.WriteHeader(http.StatusNoContent)
		return
	}
	request := &Request{Request: r, guard: g}
	defer request.end()
	if err := request.takePlace(g.calls); err != nil {
		Fail(w, request, err)
		return
	}
	var err error
	if request.Caller, err = g.catalog.CallerOf(r.Context(), r.Header); err != nil {
		request.Caller = exposure.Caller{}
		Fail(w, request, unauthorized{err})
		return
	}
	if err := request.readBody(w); err != nil {
		Fail(w, request, err)
		return
	}
	serve(w, request)
}

// checkSource keeps out the web pages that a user happens to visit. Such a page has an Origin of its own, or
// has had its own name made to lead here, and then sends that as the Host.
func (g *Guard) checkSource(w http.ResponseWriter, r *http.Request) error {
	if !g.knowsHost(r) {
		return fault.Errorf(object.ErrDenied, "this gateway does not answer to the Host %.100q", r.Host)
	}
	origin := r.Header.Get("Origin")
	_, originHost, _ := strings.Cut(origin, "://")
	switch site := r.Header.Get("Sec-Fetch-Site"); {
	case origin != "" && slices.Contains(g.origins, origin):
		w.Header().Set("Access-Control-Allow-Origin", origin)
		w.Header().Set("Access-Control-Expose-Headers", "*")
		w.Header().Set("Vary", "Origin")
	case origin != "" && !strings.EqualFold(originHost, r.Host):
		return fault.Errorf(object.ErrDenied, "pages from the Origin %.100q may not use this gateway", origin)
	case site == "cross-site" || site == "same-site":
		return fault.Errorf(object.ErrDenied, "pages from another Origin may not use this gateway")
	}
	return nil
}

// knowsHost takes any name over TLS, where the client has checked the certificate against it.
func (g *Guard) knowsHost(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	isNamed := func(name string) bool { return strings.EqualFold(name, host) }
	if transport.IsLoopback(host) || r.TLS != nil || slices.ContainsFunc(g.hosts, isNamed) {
		return true
	}
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !ok { // It has come by no network that a browser could use.
		return true
	}
	return !local.IP.IsLoopback() && net.ParseIP(host) != nil
}
