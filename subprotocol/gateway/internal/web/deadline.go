package web

import (
	"net/http"
	"time"
)

// WithWriteDeadlines returns a writer whose every write fails if its client stops reading. A deadline for the
// whole response would cut a stream short.
func WithWriteDeadlines(w http.ResponseWriter) http.ResponseWriter { return timedWriter{w} }

type timedWriter struct{ http.ResponseWriter }

// timed sets a deadline until done is called, where the server can.
func (w timedWriter) timed() (done func()) {
	controller := http.NewResponseController(w.ResponseWriter)
	_ = controller.SetWriteDeadline(time.Now().Add(transferTimeout))
	return func() { _ = controller.SetWriteDeadline(time.Time{}) }
}

func (w timedWriter) Write(data []byte) (int, error) {
	defer w.timed()()
	return w.ResponseWriter.Write(data)
}

// FlushError is what an [http.ResponseController] calls.
func (w timedWriter) FlushError() error {
	defer w.timed()()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Flush is for those who ask for an [http.Flusher]. The next write reports any failure.
func (w timedWriter) Flush() { _ = w.FlushError() }

func (w timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
