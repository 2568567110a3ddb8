package agvent

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/agventview"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file gathers reports and failures on their way back, and gives them to the publisher.

const (
	maxReports  = 4 << 20 // bytes
	maxFailures = 64
)

func (s *server) checkAgvent(content kqml.Value, b body) error {
	if b.size(content) > s.limits.Size {
		return object.ErrLimit.Errorf("the agvent is too large: the size limit at %s is %d bytes", s.name, s.limits.Size)
	}
	return dispatch.CheckEvent(content)
}

func (st *stay) gather(c clone, o outcome) {
	st.mu.Lock()
	for _, r := range o.Reports {
		if st.bytes += len(r.Content.String()) + len(r.Sealed)*4/3 + 64; st.bytes <= maxReports {
			st.outcome.Reports = append(st.outcome.Reports, r)
		}
	}
	listed := min(len(o.Failures), maxFailures-len(st.outcome.Failures))
	st.outcome.Failures = append(st.outcome.Failures, o.Failures[:listed]...)
	st.outcome.More += o.More + len(o.Failures) - listed
	full := st.bytes > maxReports
	if st.mu.Unlock(); full {
		st.exceed(c, object.ErrLimit.Errorf("the agvent's reports are too large: the size limit is %d bytes for all", maxReports))
	}
}

// fail ends one clone.
func (st *stay) fail(c clone, err error) {
	if st.tally.ctx.Err() != nil {
		return
	}
	f := failure{Fault: *script.FaultOf(err), Path: c.Path}
	st.record(c, agventview.Step{Failure: f.Comment})
	st.gather(c, outcome{Failures: []failure{f}})
}

// exceed ends them all.
func (st *stay) exceed(c clone, err error) {
	if st.tally.ctx.Err() == nil {
		f := failure{Fault: *script.FaultOf(err), Path: c.Path}
		st.record(c, agventview.Step{Failure: f.Comment})
		st.abortAll(st.ctx, st.journey, st.tally, f.clipped())
	}
}

// clipped returns a copy that is small enough to keep.
func (f failure) clipped() *failure {
	kept := &failure{Fault: script.Fault{Code: object.Code(clip(string(f.Code), 40)), Comment: clip(f.Comment, 500), Line: f.Line}}
	for _, place := range f.Path[:min(len(f.Path), maxShown+1)] {
		kept.Path = append(kept.Path, clip(place, 80))
	}
	return kept
}

// clip also lets go of the message that the text came in.
func clip(text string, most int) string { return fmt.Sprintf("%.*s", most, text) }

// maxShown is how many places of a path an error names.
const maxShown = 12

func (b *Behavior) explain(f failure) error {
	text := b.name
	if f.Line > 0 {
		text += fmt.Sprint(":", f.Line)
	}
	if text += ": " + f.Comment; len(f.Path) > maxShown {
		f.Path = append(f.Path[:maxShown:maxShown], "…")
	}
	if len(f.Path) > 0 {
		text += " (at " + strings.Join(f.Path, " > ") + ")"
	}
	return f.Code.Errorf("%s", text)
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
		reports = append(reports, Report{r.Content, r.Server, r.Client})
	}
	for _, f := range o.Failures {
		if f.Sealed != nil {
			_ = s.open(f.Sealed, returnInfo, &f.Fault) // else it says that the cause is sealed
		}
		errs = append(errs, b.explain(f))
	}
	if o.More > 0 {
		errs = append(errs, fmt.Errorf("and %d more clones have failed", o.More))
	}
	return reports, errors.Join(errs...)
}
