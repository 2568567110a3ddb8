package core

import "github.com/bondkqml/bond/internal/core/tracing"

// This file is for Bond's services that carry a trace themselves, as in a batch of events.

// WantsSpans reports whether [Executable.BeginSpan] would do anything, so that a caller need not describe
// its work otherwise.
func (e *Executable) WantsSpans() bool { return e.wantsSpan(false) }

// TraceForAsker returns as much of a trace as the request's sender may be told.
func (r *Request) TraceForAsker(trace tracing.Context) tracing.Context { return r.link.traceFor(trace) }
