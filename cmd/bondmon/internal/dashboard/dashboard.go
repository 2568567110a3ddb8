// Package dashboard serves bondmon's page and its Prometheus metrics.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
)

//go:embed assets
var embedded embed.FS

// Config describes a dashboard.
type Config struct {
	Host     string // Host is the name or address that the dashboard listens on.
	Token    string // Token, if not empty, is required of every request.
	ReadOnly bool
}

type dashboard struct {
	Config
	fleet *fleet.Fleet
}

// New returns the handler for all of a dashboard's routes. A page's socket lasts
// until its request's context ends.
func New(f *fleet.Fleet, config Config) http.Handler {
	d := &dashboard{config, f}
	assets, _ := fs.Sub(embedded, "assets") // This fails only for an invalid name.
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(assets))
	mux.Handle("GET /metrics", metricsHandler(f))
	mux.HandleFunc("GET /socket", d.serveSocket)
	mux.HandleFunc("POST /open", openTrace)
	mux.HandleFunc("POST /save", saveTrace)
	return d.guard(mux)
}
