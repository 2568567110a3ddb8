package main

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"time"

	"github.com/bondkqml/bond/internal/sample/warehouse"
)

const (
	frameTime   = time.Second / 25
	slowBrowser = 10 * time.Second
)

//go:embed page
var pageFiles embed.FS

func servePage(address string, w *warehouse.Warehouse) (url string, stop func(), err error) {
	files, err := fs.Sub(pageFiles, "page")
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", nil, fmt.Errorf("cannot serve the page: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.HandleFunc("GET /live", func(out http.ResponseWriter, r *http.Request) { stream(out, r, w) })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: slowBrowser}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(listener)
	}()
	return "http://" + listener.Addr().String(), func() {
		lastWords, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(lastWords)
		_ = server.Close()
		<-done
	}, nil
}

// stream sends the layout, and then a snapshot for each frame.
func stream(out http.ResponseWriter, r *http.Request, w *warehouse.Warehouse) {
	out.Header().Set("Content-Type", "text/event-stream")
	control := http.NewResponseController(out)
	send := func(event string, data any) bool {
		text, err := json.Marshal(data)
		if err == nil {
			_ = control.SetWriteDeadline(time.Now().Add(slowBrowser))
			_, err = fmt.Fprintf(out, "event: %s\ndata: %s\n\n", event, text)
		}
		return err == nil && control.Flush() == nil
	}
	frames := time.NewTicker(frameTime)
	defer frames.Stop()
	for ok, seen := send("layout", w.Layout), w.Totals().Votes; ok; {
		select {
		case <-r.Context().Done():
			return
		case <-w.Stopped():
			send("end", nil)
			return
		case <-frames.C:
		}
		snapshot, err := w.Snapshot(seen)
		ok, seen = err == nil && send("snapshot", snapshot), snapshot.Totals.Votes
	}
}
