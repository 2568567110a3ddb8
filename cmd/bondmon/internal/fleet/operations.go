package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
)

// This file follows the rate, errors and latency of an executable's operations.

const (
	recentSpan   = 30 * time.Second // Rates and percentiles cover about this long.
	samplePeriod = 5 * time.Second  // The start of that span moves on in steps of this length.
)

var askOperations = object.Ask[struct{}, []observe.OperationFigures](monitoring, "operations")

var errNoFigures = errors.New("it keeps no figures for its operations")

// Operations are those of one executable, in order of name.
type Operations struct {
	Items []Operation
	Error string // Error says why there are none, if the executable has not given them.
}

// An Operation has the figures of one operation of a kind.
type Operation struct {
	observe.OperationName
	Totals

	// These cover the last half minute. The rates are in messages a second.
	Rate      float64       `json:"rate"`
	ErrorRate float64       `json:"error_rate"`
	Median    time.Duration `json:"median_ns"`
	P99       time.Duration `json:"p99_ns"`
}

// A sample is one answer about operations.
type sample struct {
	at     time.Time
	totals totalsByName
}

// An operationWatch is what is remembered of an executable's operations from poll to poll.
type operationWatch struct {
	names     admittedNames
	isOffered bool  // The resident has described the question.
	refusal   error // While this is set, the question is not put.
	latest    totalsByName
	samples   []sample // The first is what recent figures are measured from.
}

// poll must be called at each poll, since an executable counts only while it is asked. A failure
// here says nothing about the executable's health, so it is only shown.
func (w *operationWatch) poll(ctx context.Context, resident *object.Shadow, isSameRun bool) Operations {
	if !isSameRun {
		*w = operationWatch{names: w.names}
	}
	figures, err := w.ask(ctx, resident)
	if err != nil {
		return Operations{Error: err.Error()}
	}
	totals, err := w.names.total(figures)
	if err != nil {
		return Operations{Error: fmt.Sprintf("its figures are wrong: %v", err)}
	}
	now := sample{at: time.Now(), totals: totals}
	w.remember(now)
	return Operations{Items: now.since(w.samples[0])}
}

// ask does not repeat a question that was refused, as each refusal is a dead letter.
func (w *operationWatch) ask(ctx context.Context, resident *object.Shadow) (figures []observe.OperationFigures, err error) {
	if w.refusal != nil {
		return nil, w.refusal
	}
	if !w.isOffered {
		err = checkOffered(ctx, resident)
		w.isOffered = err == nil
	}
	if w.isOffered {
		figures, err = askOperations.Call(ctx, resident, struct{}{})
	}
	if isRefusal(err) {
		w.refusal = err
	}
	return figures, err
}

// checkOffered learns whether the resident knows the question, without putting it.
func checkOffered(ctx context.Context, resident *object.Shadow) error {
	description, err := subprotocol.Describe(ctx, resident, observe.Monitoring)
	if err != nil {
		return err
	}
	if _, ok := description.Operation("operations"); !ok {
		return errNoFigures
	}
	return nil
}

func isRefusal(err error) bool {
	refusals := []error{errNoFigures, object.ErrDenied, object.ErrUnknownOperation, object.ErrSorry}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

// remember leaves at least one sample, and none with a count above now's.
func (w *operationWatch) remember(now sample) {
	if !now.totals.includes(w.latest) {
		w.samples = nil
	}
	w.latest = now.totals
	if len(w.samples) == 0 || now.at.Sub(w.samples[len(w.samples)-1].at) >= samplePeriod {
		w.samples = append(w.samples, now)
	}
	for len(w.samples) > 1 && now.at.Sub(w.samples[1].at) >= recentSpan {
		w.samples = slices.Delete(w.samples, 0, 1)
	}
}

// since returns the operations, with recent figures that are measured from base.
func (s sample) since(base sample) []Operation {
	seconds := max(s.at.Sub(base.at), firstPause).Seconds()
	all := make([]Operation, 0, len(s.totals))
	for name, now := range s.totals {
		before := base.totals[name]
		all = append(all, Operation{
			OperationName: name,
			Totals:        now,
			Rate:          float64(now.Count-before.Count) / seconds,
			ErrorRate:     float64(now.Errors-before.Errors) / seconds,
			Median:        observe.LatencyQuantile(0.5, now.Latencies, before.Latencies),
			P99:           observe.LatencyQuantile(0.99, now.Latencies, before.Latencies),
		})
	}
	slices.SortFunc(all, func(a, b Operation) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subprotocol, b.Subprotocol), cmp.Compare(a.Operation, b.Operation))
	})
	return all
}
