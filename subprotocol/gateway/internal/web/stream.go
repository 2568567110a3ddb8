package web

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/object"
)

// This file writes server-sent events. Each answer or piece of news is a message. The other events are gap,
// where news has been missed, error, which has a problem, and end, which follows a stream's last answer.

const (
	eventStream = "text/event-stream"

	// heartbeatPeriod keeps proxies from closing a quiet stream, and shows when its client has gone.
	heartbeatPeriod = 15 * time.Second
)

type news = iter.Seq2[json.RawMessage, error]

func (x exchange) stream(open func(context.Context) (news, error)) error {
	if err := x.r.BecomeStream(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(x.traced())
	defer cancel()
	all, err := open(ctx)
	if err != nil {
		return err
	}
	out := &eventWriter{w: WithWriteDeadlines(x.w), fail: cancel}
	if x.r.Method == http.MethodGet { // A subscription has been accepted, but a stream may yet be refused.
		out.write(": ready\n\n")
	}
	var beating sync.WaitGroup
	defer beating.Wait()
	defer cancel()
	beating.Go(func() {
		for blocking.Sleep(ctx, heartbeatPeriod) == nil {
			out.write(":\n\n")
		}
	})

	for data, err := range all {
		switch {
		case err == nil:
			out.write("data: " + string(data) + "\n\n")
		case errors.Is(err, object.ErrGap):
			out.write("event: gap\ndata: {}\n\n")
		default:
			return out.end(err)
		}
	}
	if x.r.Method != http.MethodGet {
		out.write("event: end\ndata: {}\n\n")
	}
	return nil
}

// An eventWriter sends the head of the response with the first event.
type eventWriter struct {
	w    http.ResponseWriter
	fail func() // This is called if the client has gone, or has stopped reading.

	mu              sync.Mutex
	hasBegun, ended bool
}

func (e *eventWriter) write(text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended {
		return
	}
	if !e.hasBegun {
		e.w.Header().Set("Content-Type", eventStream)
		e.hasBegun = true
	}
	_, err := e.w.Write([]byte(text))
	if err != nil || http.NewResponseController(e.w).Flush() != nil {
		e.fail()
	}
}

// end tells of an error, or returns it if it can still have a status of its own.
func (e *eventWriter) end(cause error) error {
	e.mu.Lock()
	e.ended = !e.hasBegun
	isUntold := e.ended
	e.mu.Unlock()
	if isUntold {
		return cause
	}
	if !errors.Is(cause, context.Canceled) {
		text, _ := json.Marshal(problemOf(cause)) // It has only text and a number.
		e.write("event: error\ndata: " + string(text) + "\n\n")
	}
	return nil
}
