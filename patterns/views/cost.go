package views

import (
	"math"
	"slices"

	"github.com/bondkqml/bond/internal/maintain"
	"github.com/bondkqml/bond/patterns/negotiate"
)

// A Policy is an algorithm that maintains a view. Under each, the view always equals the join
// of its tables after some of the updates, in their order of arrival.
type Policy string

// The policies. Those with complete consistency show the view after every single update.
const (
	Strobe      Policy = "strobe"       // deletes cost no query; unbroken inserts hold up its commits
	CStrobe     Policy = "c-strobe"     // complete; deletes cost no query
	Sweep       Policy = "sweep"        // complete; every update costs the same
	NestedSweep Policy = "nested-sweep" // updates that come close together share their queries
)

// policies is the catalogue. A tie goes to the earlier.
var policies = []Policy{Strobe, CStrobe, Sweep, NestedSweep}

var algorithms = map[Policy]func() maintain.Algorithm{
	Strobe: maintain.Strobe, CStrobe: maintain.CStrobe, Sweep: maintain.Sweep, NestedSweep: maintain.NestedSweep,
}

func (p Policy) complete() bool { return p == CStrobe || p == Sweep }

// A Load is what the cost of a policy depends on.
type Load struct {
	Sources    int     `json:"sources"`    // n
	Inserts    float64 `json:"inserts"`    // their share of the updates, from 0 to 1
	Continuity float64 `json:"continuity"` // a: from 0, if updates are rare, to 1, if they never pause
	Backlog    float64 `json:"backlog"`    // p: the updates that are pending when another arrives
}

// A Cost is messages, and units of work at the view and at each source.
type Cost struct {
	Messages float64 `json:"messages"`
	Client   float64 `json:"client"`
	Server   float64 `json:"server"`
}

// Cost estimates that of one update, by Table 1 of Bose and Matthews's NAVCo paper. It is for
// choosing between policies, and is no bound. An unknown policy costs nothing.
func (p Policy) Cost(l Load) Cost {
	n, a := float64(l.Sources), l.Continuity
	insert, remove := Cost{2*n - 1, n, 1}, Cost{1, 1 + l.Backlog, 0}
	switch p {
	case Strobe:
	case CStrobe:
		insert = Cost{2*n - 1 + 2*a*factorial(n-1), n + a*factorial(n-1), 1 + a*factorial(n-2)}
	case Sweep:
		return insert
	case NestedSweep:
		return Cost{1 + 2*(1-a)*(n-1), 1 + (1-a)*(n-1), 1 - a}
	default:
		return Cost{}
	}
	mix := func(ofInsert, ofDelete float64) float64 { return l.Inserts*ofInsert + (1-l.Inserts)*ofDelete }
	return Cost{mix(insert.Messages, remove.Messages), mix(insert.Client, remove.Client), mix(insert.Server, remove.Server)}
}

// factorial stays finite.
func factorial(n float64) float64 { return math.Round(math.Gamma(min(max(n, 0), 100) + 1)) }

// measures are what a party's conditions may be about.
var measures = []string{"messages", "client", "server", "complete", "starves"}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// task is the part of the view's own win condition that catalog goes by.
func task(l Load, starving bool) negotiate.Task {
	return negotiate.Task{Role: "view", Facts: negotiate.Figures{
		"inserts": l.Inserts, "continuity": l.Continuity, "backlog": l.Backlog, "starving": flag(starving),
	}}
}

func catalog(sources int, t negotiate.Task) (rated []negotiate.Policy) {
	load := Load{sources, min(t.Facts["inserts"], 1), min(t.Facts["continuity"], 1), t.Facts["backlog"]}
	for _, p := range policies {
		c := p.Cost(load)
		figures := negotiate.Figures{}
		for i, figure := range []float64{c.Messages, c.Client, c.Server, flag(p.complete()), flag(p == Strobe && t.Facts["starving"] > 0)} {
			figures[measures[i]] = figure
		}
		rated = append(rated, negotiate.Policy{Name: string(p), Measures: figures})
	}
	return rated
}

// allowed returns the policies that a view may use.
func allowed(complete bool) []Policy {
	return slices.DeleteFunc(slices.Clone(policies), func(p Policy) bool { return complete && !p.complete() })
}
