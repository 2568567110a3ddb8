package subprotocol

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file finds the operations that lead to a state. It sends nothing.

// A move is one operation, used in one state.
type move struct {
	operation int // operation is an index into the description's operations.
	from, to  string
}

// moves returns those that a plan may make in a state: the declared steps, and the
// questions that may be asked in any state, whose answers may hold facts.
func (d Description) moves(state string) (all []move) {
	for i, op := range d.Operations {
		if same(op.Verb, kqml.Subscribe) || same(op.Verb, kqml.StreamAll) {
			continue
		}
		if len(op.Steps) == 0 && same(op.Verb, kqml.AskOne) {
			all = append(all, move{operation: i, from: state, to: state})
		}
		for _, s := range op.Steps {
			if same(s.From, state) {
				all = append(all, move{operation: i, from: state, to: fold.Case(s.To)})
			}
		}
	}
	return all
}

// A position is where some moves end.
type position struct {
	state  string
	learnt map[string]bool // learnt holds the facts that the answers will have given.
	moves  []move
}

func (p position) key() string {
	return fmt.Sprintf("%q %q", p.state, slices.Sorted(maps.Keys(p.learnt)))
}

// A search is for the shortest way to a goal.
type search struct {
	Description
	goal   string
	known  values
	usable func(move) bool
}

// lacks returns the required arguments of a move that nothing fills at p.
func (s search) lacks(p position, m move) (names []string) {
	for _, a := range s.Operations[m.operation].Arguments {
		if _, held := s.known[fold.Case(a.Name)]; a.Required && !held && !p.learnt[fold.Case(a.Name)] {
			names = append(names, string(a.Name))
		}
	}
	return names
}

// after notes only the facts that some operation requires, to keep positions few.
func (s search) after(p position, m move) position {
	next := position{state: m.to, learnt: map[string]bool{}, moves: append(slices.Clip(p.moves), m)}
	maps.Copy(next.learnt, p.learnt)
	for key := range s.Operations[m.operation].Result.Params() {
		name := fold.Case(key[1:])
		if _, held := s.known[name]; !held && slices.ContainsFunc(s.Operations, func(op Operation) bool {
			return slices.ContainsFunc(op.Arguments, func(a Argument) bool { return a.Required && same(a.Name, name) })
		}) {
			next.learnt[name] = true
		}
	}
	return next
}

// maxPositions bounds a search: each set of facts is a position of its own.
const maxPositions = 20_000

var errTooManyWays = fault.Errorf(object.ErrLimit, "the subprotocol has too many ways to search: the limit is %d", maxPositions)

// shortest goes breadth first. It returns nil if there is no way.
func (s search) shortest(from string, allowed func(position, move) bool) ([]move, error) {
	queue := []position{{state: from}}
	seen := map[string]bool{position{state: from}.key(): true}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, m := range s.moves(queue[0].state) {
			if !allowed(queue[0], m) {
				continue
			}
			next := s.after(queue[0], m)
			if next.state == s.goal {
				return next.moves, nil
			}
			if len(seen) == maxPositions {
				return nil, errTooManyWays
			}
			if key := next.key(); !seen[key] {
				queue = append(queue, next)
				seen[key] = true
			}
		}
	}
	return nil, nil
}

// plan returns nil if the usable moves and the facts give no way.
func (s search) plan(from string) ([]move, error) {
	return s.shortest(from, func(p position, m move) bool { return s.usable(m) && s.lacks(p, m) == nil })
}

// whyNoPlan says why there is no plan, whichever moves are usable.
func (s search) whyNoPlan(from string) error {
	way, err := s.shortest(from, func(position, move) bool { return true })
	if err != nil {
		return err
	}
	if way == nil {
		return fault.Errorf(ErrNoWay, "no message of %s leads from %s to %s", s.Name, from, s.goal)
	}
	at := s.everythingLearnable(from)
	missing := []string(nil)
	for _, m := range way {
		if lacking := s.lacks(at, m); lacking != nil {
			missing = append(missing, fmt.Sprintf("%s needs %s", s.Operations[m.operation].Name, strings.Join(lacking, " and ")))
		}
		at = s.after(at, m)
	}
	if missing == nil {
		return fault.Errorf(ErrNoWay, "no way from %s to %s passes all the facts that it needs", from, s.goal)
	}
	return fault.Errorf(ErrMissingFact, "a fact is missing on the way from %s to %s: %s", from, s.goal, strings.Join(missing, "; "))
}

// everythingLearnable has the facts that can be asked for in any state, which are
// not what is missing.
func (s search) everythingLearnable(from string) position {
	at := position{state: from}
	for range s.Operations {
		for _, m := range s.moves(from) {
			if m.to == from && s.lacks(at, m) == nil {
				at = position{state: from, learnt: s.after(at, m).learnt}
			}
		}
	}
	return at
}
