package agvent

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file gathers reports and failures on their way back, and gives them to the publisher.

const (
	maxReports  = 4 << 20 // maxReports is in bytes.
	maxFailures = 64
)

func (s *server) checkAgvent(content kqml.Value, b body) error {
	if b.size(content) > s.limits.Size {
		return fault.Errorf(object.ErrLimit, "the agvent is too large: the size limit at %s is %d bytes", s.name, s.limits.Size)
	}
	return dispatch.CheckEvent(content)
}

// gather adds reports and failures to the hop's outcome. Too many reports end the journey.
func (h *hop) gather(c clone, o outcome) {
	h.mu.Lock()
	for _, r := range o.Reports {
		h.bytes += len(r.Content.String()) + len(r.Sealed)*4/3 + 64
		if h.bytes <= maxReports {
			h.outcome.Reports = append(h.outcome.Reports, r)
		}
	}
	for _, f := range o.Failures {
		h.outcome.addFailure(f)
	}
	h.outcome.More += o.More
	full := h.bytes > maxReports
	h.mu.Unlock()
	if full {
		h.abortJourney(c, fault.Errorf(object.ErrLimit, "the agvent's reports are too large: the size limit is %d bytes for all", maxReports))
	}
}

// addFailure lists f, or counts it if the list is full. A new cause then takes the
// place of a repeated one, as it may be what all the others have followed from.
func (o *outcome) addFailure(f failure) {
	if len(o.Failures) < maxFailures {
		o.Failures = append(o.Failures, f)
		return
	}
	o.More++
	seen := map[script.Fault]bool{}
	repeated := -1
	for i, listed := range o.Failures {
		if seen[listed.Fault] {
			repeated = i
		}
		seen[listed.Fault] = true
	}
	if repeated >= 0 && !seen[f.Fault] {
		o.Failures[repeated] = f
	}
}

// fail ends one clone.
func (h *hop) fail(c clone, err error) {
	if h.usage.ctx.Err() != nil {
		return
	}
	f := failure{Fault: *script.FaultOf(err), Path: c.Path}
	h.record(c, agventview.Step{Failure: f.Comment})
	h.gather(c, outcome{Failures: []failure{f}})
}

// abortJourney ends all the clones of the agvent, on every server, because it has passed a limit.
func (h *hop) abortJourney(c clone, err error) {
	if h.usage.ctx.Err() == nil {
		f := failure{Fault: *script.FaultOf(err), Path: c.Path}
		h.record(c, agventview.Step{Failure: f.Comment})
		h.abortAll(h.ctx, h.journey, h.usage, f.clipped())
	}
}

// clipped returns a copy that is small enough to keep.
func (f failure) clipped() *failure {
	kept := &failure{Fault: script.Fault{
		Code:    object.Code(clip(string(f.Code), 40)),
		Comment: clip(f.Comment, 500),
		Line:    f.Line,
	}}
	for _, place := range f.Path[:min(len(f.Path), maxShown+1)] {
		kept.Path = append(kept.Path, clip(place, 80))
	}
	return kept
}

// clip returns a copy of the start of a text, so that the message that it came in can be freed.
func clip(text string, most int) string { return fmt.Sprintf("%.*s", most, text) }

// maxShown is how many places of a path an error names.
const maxShown = 12

func (b *Behavior) explain(f failure) error {
	text := b.name
	if f.Line > 0 {
		text += fmt.Sprint(":", f.Line)
	}
	text += ": " + f.Comment
	if len(f.Path) > maxShown {
		f.Path = append(f.Path[:maxShown:maxShown], "…")
	}
	if len(f.Path) > 0 {
		text += " (at " + strings.Join(f.Path, " > ") + ")"
	}
	return fault.Errorf(f.Code, "%s", text)
}

// read opens what was sealed on the way back.
func (o outcome) read(b *Behavior, s *secret) (reports []Report, _ error) {
	var errs []error
	for _, r := range o.Reports {
		if r.Sealed != nil {
			if err := s.open(r.Sealed, returnInfo, &r.Content); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		reports = append(reports, Report{Content: r.Content, Server: r.Server, Subscriber: r.Client})
	}
	for _, f := range o.Failures {
		if f.Sealed != nil {
			// If this fails, the fault still says that its cause is sealed.
			_ = s.open(f.Sealed, returnInfo, &f.Fault)
		}
		errs = append(errs, b.explain(f))
	}
	if o.More > 0 {
		errs = append(errs, fmt.Errorf("and %d more clones have failed", o.More))
	}
	return reports, errors.Join(errs...)
}
