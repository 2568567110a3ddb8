// Package dashboard serves bondmon's page and its Prometheus metrics.
package dashboard

import (
	"bufio"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"

	"github.com/bondkqml/bond/internal/fleet"
	"github.com/bondkqml/bond/internal/trace"
)

//go:embed assets
var embedded embed.FS

// Config describes a dashboard.
type Config struct {
	Host     string // the name or address that it listens on
	Token    string // if not empty, every request needs it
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
	assets, _ := fs.Sub(embedded, "assets") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(assets))
	mux.Handle("GET /metrics", metricsHandler(f))
	mux.HandleFunc("GET /socket", d.serveSocket)
	mux.HandleFunc("POST /open", openTrace)
	mux.HandleFunc("POST /save", saveTrace)
	return d.guard(mux)
}

// openTrace turns an uploaded file into entries.
func openTrace(w http.ResponseWriter, r *http.Request) {
	entries, err := trace.Read(r.Body)
	opened := struct {
		Entries []row  `json:"entries"`
		Error   string `json:"error,omitempty"`
	}{Entries: rowsOf(entries)}
	if err != nil {
		opened.Error = err.Error()
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(opened) // the page has gone
}

// saveTrace turns the page's entries into a file.
func saveTrace(w http.ResponseWriter, r *http.Request) {
	var entries []trace.Entry
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 2*trace.MaxFileSize)).Decode(&entries)
	lines := make([]string, len(entries))
	for i := 0; err == nil && i < len(entries); i++ {
		lines[i], err = entries[i].Line()
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := bufio.NewWriter(w)
	for _, line := range lines {
		_, _ = out.WriteString(line + "\n")
	}
	_ = out.Flush() // the page has gone
}
