package negotiate

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
)

// This file chooses between policies. It does no I/O.

const (
	maxConflicts = 32
	tolerance    = 1e-9 // Utilities this close are a tie.
)

// A choice is all that bears on which policy to take.
type choice struct {
	policies    []Policy
	constraints Quality
	positions   []Position
	// rejections holds those of each party's evaluation, by its folded name.
	rejections map[string]map[string]string
	current    string
	margin     float64
}

// admissible returns the policies that meet the global constraints.
func (c choice) admissible() []Policy {
	return slices.DeleteFunc(slices.Clone(c.policies), func(p Policy) bool { return c.constraints.breach(p) != "" })
}

func (c choice) objection(of Position, to Policy) string {
	if breach := of.Quality.breach(to); breach != "" {
		return breach
	}
	if reason, ok := c.rejections[fold.Case(of.Party)][to.Name]; ok {
		return fmt.Sprintf("%.200s", reason)
	}
	return ""
}

// rate gives every option, and the name of the winner or "". Unless byPriority, one objection
// rules a policy out, and parties with no preferences do not dilute those of the others.
func (c choice) rate(byPriority bool) (rated []Option, winner string) {
	rivals := c.admissible()
	objections := make([]string, len(c.policies))
	// These are the utilities as they would be if nobody had rejected anything.
	likings := make([]float64, len(c.policies))
	for i, p := range c.policies {
		var overall, liking mean
		var against []string
		for _, party := range c.positions {
			utility, cares := party.Quality.utility(p, rivals)
			liking.add(utility, party.Priority)
			if reason := c.objection(party, p); reason != "" {
				utility = 0
				against = append(against, party.Party+" rejects it: "+reason)
			}
			if cares || byPriority {
				overall.add(utility, party.Priority)
			}
		}
		o := Option{Policy: p, Utility: overall.value()}
		likings[i] = liking.value()
		objections[i] = strings.Join(against[:min(len(against), 4)], "; ")
		if c.constraints.breach(p) != "" {
			o.Utility = 0
			o.Lost = "it breaks a global constraint: " + c.constraints.breach(p)
		} else if !byPriority && against != nil {
			o.Utility = 0
			o.Lost = objections[i]
		}
		rated = append(rated, o)
	}
	best := c.best(rated, likings)
	if best < 0 {
		return rated, ""
	}
	for i := range rated {
		if o := &rated[i]; i != best && o.Lost == "" {
			lessLiked := likings[i] < likings[best]-tolerance
			why := c.whyLost(*o, rated[best], lessLiked)
			o.Lost = strings.TrimSuffix(why+"; "+objections[i], "; ")
		}
	}
	return rated, rated[best].Name
}

// best keeps the current policy unless another beats it by more than the margin. Other ties
// go to the better liked, and then to the first in the catalogue.
func (c choice) best(rated []Option, likings []float64) int {
	beats := func(i, j int) bool {
		isHigher := rated[i].Utility > rated[j].Utility+tolerance
		isTie := rated[i].Utility >= rated[j].Utility-tolerance
		return isHigher || isTie && likings[i] > likings[j]+tolerance
	}
	best := -1
	current := -1
	for i, o := range rated {
		if o.Lost != "" {
			continue
		}
		if best < 0 || beats(i, best) {
			best = i
		}
		if o.Name == c.current {
			current = i
		}
	}
	if current >= 0 && rated[best].Utility <= rated[current].Utility+c.margin+tolerance {
		return current
	}
	return best
}

func (c choice) whyLost(loser, winner Option, lessLiked bool) string {
	switch tie := math.Abs(loser.Utility-winner.Utility) <= tolerance; {
	case tie && winner.Name == c.current:
		return fmt.Sprintf("it ties with %s, which is in use", winner.Name)
	case tie && lessLiked:
		return fmt.Sprintf("it ties with %s, which the weights favour if rejections are set aside", winner.Name)
	case tie:
		return fmt.Sprintf("it ties with %s, which comes first in the catalogue", winner.Name)
	case loser.Utility > winner.Utility:
		return fmt.Sprintf("its utility %.3g is within %.3g of the %.3g of %s, which is in use", loser.Utility, c.margin, winner.Utility, winner.Name)
	}
	return fmt.Sprintf("its utility %.3g is below the %.3g of %s", loser.Utility, winner.Utility, winner.Name)
}

// propose gives what all would accept, going by their conditions, or else what priorities would give.
func (c choice) propose() (policy string, unanimous bool) {
	_, policy = c.rate(false)
	if policy != "" {
		return policy, true
	}
	_, policy = c.rate(true)
	return policy, false
}

// conflicts compares the conditions in pairs. Those over bounds come first.
func (c choice) conflicts() []Conflict {
	rivals := c.admissible()
	accepted := make([][]string, len(c.positions))
	favored := make([][]string, len(c.positions))
	var hard, soft []Conflict
	for i, party := range c.positions {
		accepted[i], favored[i] = preferences(party.Quality, rivals)
		if accepted[i] == nil {
			hard = append(hard, Conflict{
				Parties: []string{party.Party},
				Over:    "no policy is within its bounds",
				Bounds:  true,
			})
		}
		for j, other := range c.positions[:i] {
			switch pair := []string{other.Party, party.Party}; {
			case accepted[i] == nil || accepted[j] == nil:
			case disjoint(accepted[i], accepted[j]):
				hard = append(hard, Conflict{
					Parties: pair,
					Over:    "no policy is within the bounds of both",
					Bounds:  true,
				})
			case disjoint(favored[i], favored[j]):
				soft = append(soft, Conflict{
					Parties: pair,
					Over:    fmt.Sprintf("%s prefers %s, and %s prefers %s", pair[0], favored[j][0], pair[1], favored[i][0]),
					Bounds:  false,
				})
			}
		}
	}
	if hard == nil && !slices.ContainsFunc(rivals, func(p Policy) bool { return c.query().breach(p) == "" }) {
		hard = []Conflict{{
			Parties: c.bounding(),
			Over:    "no policy is within the bounds of them all",
			Bounds:  true,
		}}
	}
	all := slices.Concat(hard, soft)
	return all[:min(len(all), maxConflicts)]
}

// preferences names the policies that are within a party's bounds, and those of them that it rates highest.
func preferences(q Quality, rivals []Policy) (accepted, favored []string) {
	best := -1.0
	for _, p := range rivals {
		if q.breach(p) != "" {
			continue
		}
		accepted = append(accepted, p.Name)
		if utility, _ := q.utility(p, rivals); utility > best+tolerance {
			best = utility
			favored = []string{p.Name}
		} else if utility >= best-tolerance {
			favored = append(favored, p.Name)
		}
	}
	return accepted, favored
}

func disjoint(a, b []string) bool {
	return !slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

// bounding names the parties that set bounds.
func (c choice) bounding() (parties []string) {
	for _, p := range c.positions {
		if len(p.Quality.AtMost)+len(p.Quality.AtLeast) > 0 {
			parties = append(parties, p.Party)
		}
	}
	return parties
}

// query is the tightest of everyone's bounds.
func (c choice) query() Quality {
	q := Quality{AtMost: Figures{}, AtLeast: Figures{}}
	tighten := func(by Quality) {
		for name, bound := range by.AtMost {
			if known, ok := q.AtMost[name]; !ok || bound < known {
				q.AtMost[name] = bound
			}
		}
		for name, bound := range by.AtLeast {
			q.AtLeast[name] = max(q.AtLeast[name], bound)
		}
	}
	tighten(c.constraints)
	for _, p := range c.positions {
		tighten(p.Quality)
	}
	return q
}
