package views

import (
	"math"
	"slices"

	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views/internal/maintain"
)

// A Policy is an algorithm that maintains a view. Under each, the view always equals the join
// of its tables after some of the updates, in their order of arrival. An update is a transaction
// of one source, or several whole ones.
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
	Strobe:      maintain.Strobe,
	CStrobe:     maintain.CStrobe,
	Sweep:       maintain.Sweep,
	NestedSweep: maintain.NestedSweep,
}

func (p Policy) complete() bool { return p == CStrobe || p == Sweep }

// A Load is what the cost of a policy depends on.
type Load struct {
	Sources int     `json:"sources"` // Sources is the paper's n.
	Inserts float64 `json:"inserts"` // Inserts is the share of updates that insert any row, from 0 to 1.
	// Continuity is the paper's a: from 0, if updates are rare, to 1, if they never pause.
	Continuity float64 `json:"continuity"`
	// Backlog is the paper's p: the updates that are pending when another arrives.
	Backlog float64 `json:"backlog"`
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
	n := float64(l.Sources)
	a := l.Continuity
	insert := Cost{Messages: 2*n - 1, Client: n, Server: 1}
	remove := Cost{Messages: 1, Client: 1 + l.Backlog, Server: 0}
	switch p {
	case Strobe:
	case CStrobe:
		insert = Cost{
			Messages: 2*n - 1 + 2*a*factorial(n-1),
			Client:   n + a*factorial(n-1),
			Server:   1 + a*factorial(n-2),
		}
	case Sweep:
		return insert
	case NestedSweep:
		return Cost{Messages: 1 + 2*(1-a)*(n-1), Client: 1 + (1-a)*(n-1), Server: 1 - a}
	default:
		return Cost{}
	}
	mix := func(ofInsert, ofDelete float64) float64 { return l.Inserts*ofInsert + (1-l.Inserts)*ofDelete }
	return Cost{
		Messages: mix(insert.Messages, remove.Messages),
		Client:   mix(insert.Client, remove.Client),
		Server:   mix(insert.Server, remove.Server),
	}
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

// catalog rates every policy for the load that a view's task reports.
func catalog(sources int, t negotiate.Task) (rated []negotiate.Policy) {
	load := Load{
		Sources:    sources,
		Inserts:    min(t.Facts["inserts"], 1),
		Continuity: min(t.Facts["continuity"], 1),
		Backlog:    t.Facts["backlog"],
	}
	for _, p := range policies {
		c := p.Cost(load)
		starves := p == Strobe && t.Facts["starving"] > 0
		figures := negotiate.Figures{
			"messages": c.Messages,
			"client":   c.Client,
			"server":   c.Server,
			"complete": flag(p.complete()),
			"starves":  flag(starves),
		}
		rated = append(rated, negotiate.Policy{Name: string(p), Measures: figures})
	}
	return rated
}

// allowed returns the policies that a view may use.
func allowed(complete bool) []Policy {
	return slices.DeleteFunc(slices.Clone(policies), func(p Policy) bool { return complete && !p.complete() })
}
