package cluster

import (
	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/events/dispatch"
)

// An event's trace context is in the headers of its message in the log. The first two are W3C's.
const (
	parentHeader = "traceparent"
	stateHeader  = "tracestate"
	causeHeader  = "Bond-Cause"
)

// addTrace leaves the context out if the event fits only without it, as tracing must not fail a publisher.
func (log *eventLog) addTrace(m *nats.Msg, trace tracing.Context) {
	if trace.IsZero() || log.checkSize(len(m.Data)+dispatch.TraceSize(trace)) != nil {
		return
	}
	if trace.Parent != "" {
		m.Header.Set(parentHeader, trace.Parent)
	}
	if trace.State != "" {
		m.Header.Set(stateHeader, trace.State)
	}
	if trace.Cause != "" {
		m.Header.Set(causeHeader, trace.Cause)
	}
}

// traceIn returns the context of a message from the log, or nil.
func traceIn(m *nats.Msg) *tracing.Context {
	trace := tracing.Context{Parent: m.Header.Get(parentHeader), Cause: m.Header.Get(causeHeader)}
	if trace.IsZero() {
		return nil
	}
	trace.State = m.Header.Get(stateHeader)
	return new(trace.Valid())
}
