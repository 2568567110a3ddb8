package negotiate

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Figures are numbers by lower-case name. None may be negative.
type Figures map[string]float64

func (f Figures) names() []string { return slices.Sorted(maps.Keys(f)) }

// MarshalKQML writes (:name number ...).
func (f Figures) MarshalKQML() (kqml.Value, error) {
	var items []kqml.Value
	for _, name := range f.names() {
		number, err := kqml.Marshal(f[name])
		if err != nil {
			return number, fmt.Errorf("%s: %w", name, err)
		}
		items = append(items, kqml.Word(":"+name), number)
	}
	return kqml.List(items...), nil
}

// UnmarshalKQML reads the names in any case.
func (f *Figures) UnmarshalKQML(v kqml.Value) error {
	var read map[string]float64
	err := kqml.Unmarshal(v, &read)
	*f = Figures{}
	for name, number := range read {
		(*f)[fold.Case(name)] = number
	}
	return err
}

func (f Figures) check() error {
	for _, name := range f.names() {
		if !fields.IsName(name) || name != fold.Case(name) {
			return fault.Errorf(object.ErrBadArgument, "%.80q cannot name a figure: in lower case, %s", name, fields.NameRule)
		}
		if !(f[name] >= 0) || math.IsInf(f[name], 0) {
			return fault.Errorf(object.ErrBadArgument, "%s must be a number of 0 or more, not %v", name, f[name])
		}
	}
	return nil
}

// A Policy is one of the things to choose between, with what it would cost or give.
type Policy struct {
	Name     string  `json:"name"`
	Measures Figures `json:"measures"`
}

// A Condition is a party's win condition.
type Condition struct {
	Task    Task    `kqml:",omitempty" json:"task"`
	Quality Quality `kqml:",omitempty" json:"quality"`
}

// A Task is a party's role, and what it knows of the work, for the catalogue to go by.
type Task struct {
	Role  string  `kqml:",omitempty" json:"role,omitempty"`
	Facts Figures `kqml:",omitempty" json:"facts,omitempty"`
}

// Quality is the service that a party wants, in terms of the policies' measures. It rejects a
// policy beyond its bounds, and rates the others by the weights.
type Quality struct {
	AtMost   Figures `kqml:",omitempty" json:"at_most,omitempty" toml:"at-most" doc:"Upper bounds, as (:measure number ...)."`
	AtLeast  Figures `kqml:",omitempty" json:"at_least,omitempty" toml:"at-least" doc:"Lower bounds."`
	Minimize Figures `kqml:",omitempty" json:"minimize,omitempty" doc:"The weights of the measures that should be low."`
	Maximize Figures `kqml:",omitempty" json:"maximize,omitempty" doc:"The weights of those that should be high."`
}

func (q Quality) parts() []Figures { return []Figures{q.AtMost, q.AtLeast, q.Minimize, q.Maximize} }

func (q Quality) equal(other Quality) bool {
	return slices.EqualFunc(q.parts(), other.parts(), maps.Equal)
}

// Check refuses a figure that is negative, or is about none of the measures.
func (q Quality) Check(measures []string) error {
	for _, part := range q.parts() {
		for _, name := range part.names() {
			if !slices.Contains(measures, name) {
				return fault.Errorf(object.ErrBadArgument, "there is no measure %.80q; there are %s", name, strings.Join(measures, ", "))
			}
		}
		if err := part.check(); err != nil {
			return err
		}
	}
	return nil
}

func (c Condition) check(measures []string) error {
	if err := c.Task.Facts.check(); err != nil {
		return err
	}
	return c.Quality.Check(measures)
}

func (c Condition) clone() Condition {
	q := c.Quality
	return Condition{
		Task{c.Task.Role, maps.Clone(c.Task.Facts)},
		Quality{
			AtMost:   maps.Clone(q.AtMost),
			AtLeast:  maps.Clone(q.AtLeast),
			Minimize: maps.Clone(q.Minimize),
			Maximize: maps.Clone(q.Maximize),
		},
	}
}

// breach says how a policy is out of bounds, or is empty.
func (q Quality) breach(p Policy) string {
	for _, name := range q.AtMost.names() {
		if !(p.Measures[name] <= q.AtMost[name]) {
			return fmt.Sprintf("%s is %.4g, and must be at most %.4g", name, p.Measures[name], q.AtMost[name])
		}
	}
	for _, name := range q.AtLeast.names() {
		if !(p.Measures[name] >= q.AtLeast[name]) {
			return fmt.Sprintf("%s is %.4g, and must be at least %.4g", name, p.Measures[name], q.AtLeast[name])
		}
	}
	return ""
}

// utility is from 0 to 1: the weighted mean of how near p comes to the best of the rivals in
// each measure. With no weights it is 1, and cares is false.
func (q Quality) utility(p Policy, rivals []Policy) (utility float64, cares bool) {
	var all mean
	for i, weights := range []Figures{q.Minimize, q.Maximize} {
		for _, name := range weights.names() {
			low := p.Measures[name]
			high := p.Measures[name]
			for _, rival := range rivals {
				if i == 0 {
					low = min(low, rival.Measures[name])
				} else {
					high = max(high, rival.Measures[name])
				}
			}
			if high == 0 {
				low = 1
				high = 1
			}
			all.add(low/high, weights[name])
		}
	}
	return all.value(), all.weight > 0
}

// A mean of nothing is 1.
type mean struct{ sum, weight float64 }

func (m *mean) add(value, weight float64) {
	weight = min(weight, 1e100) // This keeps the sums finite.
	m.sum += value * weight
	m.weight += weight
}

func (m mean) value() float64 {
	if m.weight == 0 {
		return 1
	}
	return m.sum / m.weight
}
