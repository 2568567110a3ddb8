package main

import (
	"fmt"
	"io"
	"math"

	"github.com/bondkqml/bond/patterns/views"
)

const updatesPerPeriod = 100

// periods is the paper's workload, as its text gives it.
var periods = [3]views.Load{
	{Sources: 4, Inserts: 1, Continuity: 1, Backlog: 100},
	{Sources: 4, Inserts: 0.5},
	{Sources: 4, Continuity: 1.0 / 3, Backlog: 10},
}

type figures [3]float64 // messages, client cost, server cost

func (f figures) String() string {
	rounded := func(x float64) float64 { return math.Round(x*100) / 100 }
	return fmt.Sprint(rounded(f[0]), rounded(f[1]), rounded(f[2]))
}

// A schedule has a policy for each period, and its row in the paper's Table 2.
type schedule struct {
	name      string
	policies  [3]views.Policy
	published figures
}

func always(p views.Policy, published figures) schedule {
	return schedule{string(p), [3]views.Policy{p, p, p}, published}
}

var schedules = []schedule{
	always(views.Strobe, figures{1200, 1750, 150}),
	always(views.CStrobe, figures{2400, 2350, 350}),
	always(views.Sweep, figures{2100, 1200, 300}),
	always(views.NestedSweep, figures{1250, 775, 158}),
	{"example-1", [3]views.Policy{views.NestedSweep, views.Strobe, views.Strobe}, figures{750, 1525, 75}},
	{"example-2", [3]views.Policy{views.NestedSweep, views.Strobe, views.NestedSweep}, figures{950, 625, 108}},
}

// total takes the periods as Nested SWEEP is to see them.
func (s schedule) total(nested [3]views.Load) (sum figures) {
	for i, policy := range s.policies {
		load := periods[i]
		if policy == views.NestedSweep {
			load = nested[i]
		}
		c := policy.Cost(load)
		sum = figures{sum[0] + updatesPerPeriod*c.Messages, sum[1] + updatesPerPeriod*c.Client, sum[2] + updatesPerPeriod*c.Server}
	}
	return sum
}

func differing(nested [3]views.Load) (count int) {
	for _, s := range schedules {
		for i, figure := range s.total(nested) {
			if math.Round(figure) != s.published[i] {
				count++
			}
		}
	}
	return count
}

func printCosts(w io.Writer) {
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }
	for _, s := range schedules {
		say("%s %v", s.name, s.total(periods))
	}
	say("\nThose are messages, client cost and server cost, by the model. The paper's Table 2 has:")
	for _, s := range schedules {
		say("published %s: %v", s.name, s.published)
	}
	implied := periods
	implied[0].Continuity, implied[2].Continuity = 3.0/4, 2.0/3
	say("\n%d figures differ, all in rows that use Nested SWEEP. The paper's text sets a to 1 in period 1 and 1/3 in", differing(periods))
	say("period 3. If Nested SWEEP alone is given 3/4 and 2/3 instead, %d differ after rounding.", differing(implied))
}
