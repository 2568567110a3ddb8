package trace

import (
	"cmp"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
)

// A Waterfall is the steps of one request, laid out for the page or a terminal to draw.
type Waterfall struct {
	Rows   []Row         `json:"rows"` // Each row comes after that of its cause.
	Cuts   []Cut         `json:"cuts"`
	Length time.Duration `json:"length_ns"` // Length is from the first arrival to the last end.
}

// A Row is a step and its place.
type Row struct {
	observe.Step
	Depth int `json:"depth"`

	// IsMissing is set on a row that has only an id. It stands for the unknown cause of the rows under it.
	IsMissing bool `json:"missing,omitempty"`

	Start time.Duration `json:"start_ns"` // Start counts from the request's first arrival.

	// Own is the step's time, apart from its waits for the steps under it. The slowest step has most.
	Own       time.Duration `json:"own_ns"`
	IsSlowest bool          `json:"slowest,omitempty"`

	// Left and Width place its bar on an axis from 0 to 1.
	Left  float64 `json:"left"`
	Width float64 `json:"width"`
}

// A Cut is a time in which no step ran, and which the axis shortens.
type Cut struct {
	Idle  time.Duration `json:"idle_ns"`
	Left  float64       `json:"left"`
	Width float64       `json:"width"`
}

// Arrange lays out the steps of a request, which may be in any order and may lack some.
func Arrange(steps []observe.Step) Waterfall {
	w := Waterfall{Rows: rowsOf(steps), Cuts: []Cut{}}
	var known []*Row
	for i := range w.Rows {
		if !w.Rows[i].IsMissing {
			known = append(known, &w.Rows[i])
		}
	}
	if len(known) == 0 {
		return w
	}
	slices.SortStableFunc(known, func(a, b *Row) int { return a.At.Compare(b.At) })
	for _, row := range known {
		row.Start = row.At.Sub(known[0].At)
		w.Length = max(w.Length, row.Start+row.Took())
	}
	slowest := slices.MaxFunc(known, func(a, b *Row) int { return cmp.Compare(a.Own, b.Own) })
	slowest.IsSlowest = len(known) > 1
	w.Cuts = place(known)
	return w
}

// A tree puts steps in the order of their rows.
type tree struct {
	children map[string][]observe.Step
	isPlaced map[string]bool
	rows     []Row
}

func rowsOf(steps []observe.Step) []Row {
	steps = slices.SortedStableFunc(slices.Values(steps), byArrival)
	t := tree{children: map[string][]observe.Step{}, isPlaced: map[string]bool{}, rows: []Row{}}
	isKnown := map[string]bool{}
	for _, step := range steps {
		if !isKnown[step.ID] {
			t.children[step.Parent] = append(t.children[step.Parent], step)
		}
		isKnown[step.ID] = true
	}
	t.addChildren("", 0, time.Time{})
	for _, step := range steps {
		if !isKnown[step.Parent] && !t.isPlaced[step.ID] {
			t.rows = append(t.rows, Row{Step: observe.Step{ID: step.Parent}, IsMissing: true})
			t.addChildren(step.Parent, 1, time.Time{})
		}
	}
	for _, step := range steps {
		t.add(step, 0, time.Time{}) // Only steps that cause each other are left, as in a damaged file.
	}
	return t.rows
}

func (t *tree) addChildren(parent string, depth int, earliest time.Time) {
	for _, child := range t.children[parent] {
		t.add(child, depth, earliest)
	}
}

func (t *tree) add(step observe.Step, depth int, earliest time.Time) {
	if t.isPlaced[step.ID] {
		return
	}
	t.isPlaced[step.ID] = true
	if step.At.Before(earliest) { // Clocks differ, but no step comes before its cause.
		step.At = earliest
	}
	if step.Waiting < time.Microsecond { // That is only the time between two readings of the clock.
		step.Handler += step.Waiting
		step.Waiting = 0
	}
	unexplained := step.Waiting
	for _, child := range t.children[step.ID] {
		if child.Way == "call" || child.Way == "stream" {
			unexplained = max(0, unexplained-child.Took())
		}
	}
	t.rows = append(t.rows, Row{Step: step, Depth: depth, Own: step.Took() - step.Waiting + unexplained})
	t.addChildren(step.ID, depth+1, step.At.Add(step.Queued))
}

const (
	leastCut = 5 * time.Millisecond // A shorter pause is the ordinary time between steps.

	// These are parts of the time that is not cut.
	cutWidth     = 0.08
	allCutsWidth = 0.4
)

// place gives a bar to each of the rows, which are in order of time. It cuts each idle time that
// is longer than any step, so that the wait for an alarm leaves room to see the rest.
func place(rows []*Row) []Cut {
	threshold := leastCut
	for _, row := range rows {
		threshold = max(threshold, row.Took())
	}

	// Until they are scaled, places are in nanoseconds, and cuts have no width.
	cuts := []Cut{}
	cutsBefore := make([]int, len(rows))
	var end, removed time.Duration
	for i, row := range rows {
		if idle := row.Start - end; idle > threshold {
			cuts = append(cuts, Cut{Idle: idle, Left: float64(end - removed)})
			removed += idle
		}
		cutsBefore[i] = len(cuts)
		row.Left = float64(row.Start - removed)
		end = max(end, row.Start+row.Took())
	}

	kept := max(1, float64(end-removed))
	eachCut := kept * min(cutWidth, allCutsWidth/float64(max(1, len(cuts))))
	axis := kept + eachCut*float64(len(cuts))
	for i, row := range rows {
		row.Left = (row.Left + eachCut*float64(cutsBefore[i])) / axis
		row.Width = float64(row.Took()) / axis
	}
	for i := range cuts {
		cuts[i].Left = (cuts[i].Left + eachCut*float64(i)) / axis
		cuts[i].Width = eachCut / axis
	}
	return cuts
}
