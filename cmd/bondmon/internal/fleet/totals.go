package fleet

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/observe"
)

// This file checks and bounds what an executable says of its operations, which may be anything.

const (
	maxNames      = 2 * observe.MaxOperations // This leaves room for a restart with other operations.
	maxNameLength = 100
	maxCount      = 1 << 53 // Floats hold counts up to this exactly, and the sums of a few cannot overflow.
)

// Totals count an operation's messages since its executable started, while that was watched.
type Totals struct {
	Count     int64   `json:"count"`
	Errors    int64   `json:"errors"`
	Seconds   float64 `json:"-"` // This is the sum of the times from arrival to answer.
	Latencies []int64 `json:"-"` // This is their histogram. See [observe.LatencyBound].
}

func (t *Totals) add(f observe.OperationFigures) {
	if t.Latencies == nil {
		t.Latencies = make([]int64, observe.LatencyBuckets)
	}
	t.Count += f.Count
	t.Errors += f.Errors
	t.Seconds += f.Time.Seconds()
	for i, n := range f.Latencies {
		t.Latencies[i] += n
	}
}

type totalsByName map[observe.OperationName]Totals

// includes reports whether no count has gone down since before.
func (all totalsByName) includes(before totalsByName) bool {
	for name, was := range before {
		now, ok := all[name]
		if !ok || now.Errors < was.Errors {
			return false
		}
		for i, n := range was.Latencies {
			if now.Latencies[i] < n {
				return false
			}
		}
	}
	return true
}

// admittedNames are all that one executable's operations have been shown under. None is forgotten,
// since Prometheus would keep a series for each name of an executable that kept changing them.
type admittedNames struct {
	all map[observe.OperationName]bool
}

// total checks an answer, and sums it up under admitted names.
func (a *admittedNames) total(figures []observe.OperationFigures) (totalsByName, error) {
	const most = observe.MaxOperations + 1 // The last stands for all the others.
	if len(figures) > most {
		return nil, fmt.Errorf("there are %d operations, and the limit is %d", len(figures), most)
	}
	totals := totalsByName{}
	for _, f := range figures {
		if err := checkFigures(f); err != nil {
			return nil, fmt.Errorf("for %s, %w", asLabel(f.Operation), err)
		}
		name := a.admit(f.OperationName)
		sum := totals[name]
		sum.add(f)
		totals[name] = sum
	}
	return totals, nil
}

// admit returns the name to show an operation under.
func (a *admittedNames) admit(given observe.OperationName) observe.OperationName {
	name := observe.OperationName{Kind: asLabel(given.Kind), Subprotocol: asLabel(given.Subprotocol), Operation: asLabel(given.Operation)}
	if a.all[name] {
		return name
	}
	if len(a.all) >= maxNames {
		return observe.OperationName{Kind: observe.OtherOperation, Operation: observe.OtherOperation}
	}
	if a.all == nil {
		a.all = map[observe.OperationName]bool{}
	}
	a.all[name] = true
	return name
}

// asLabel copies the text, which would otherwise keep its whole message in memory.
func asLabel(text string) string {
	return strings.Clone(strings.ToValidUTF8(clip.Text(text, maxNameLength), "?"))
}

func checkFigures(f observe.OperationFigures) error {
	switch {
	case f.Count < 0 || f.Count > maxCount:
		return fmt.Errorf("the count is %d", f.Count)
	case f.Errors < 0 || f.Errors > f.Count:
		return fmt.Errorf("%d of %d messages have failed", f.Errors, f.Count)
	case f.Time < 0:
		return fmt.Errorf("the time is %v", f.Time)
	case len(f.Latencies) != observe.LatencyBuckets:
		return fmt.Errorf("the histogram has %d buckets, not %d", len(f.Latencies), observe.LatencyBuckets)
	case !addsUpTo(f.Latencies, f.Count):
		return errors.New("the histogram does not add up to the count")
	}
	return nil
}

func addsUpTo(counts []int64, total int64) bool {
	for _, n := range counts {
		if n < 0 || n > total {
			return false
		}
		total -= n
	}
	return total == 0
}
