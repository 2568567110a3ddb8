//go:build !race

package mutex_test

import (
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
)

// Each case compiles the package with one rule broken, and runs the race that it is for.
func TestEachRaceNeedsItsRule(t *testing.T) {
	for race, c := range map[string]struct{ file, rule, broken string }{
		"AllowThenLockAnyway":    {"claims.go", "own := range rivals", "own := range rivals[:0]"},
		"BetweenLastVoteAndLock": {"vote.go", "if !c.withdraw(r.Attempt) {", "if c.withdraw(r.Attempt); false {"},
		"PriorityBeatsALock":     {"claims.go", "if slices.ContainsFunc(c.locks,", "if len(c.requests) == 0 && slices.ContainsFunc(c.locks,"},
		"OldVotes": {
			"vote.go", "map[string]bool{m.node.Name(): true}, false", `map[string]bool{m.node.Name(): true, "b": r.Attempt > 1}, false`,
		},
		"CountingVotes": {
			"vote.go", "!slices.ContainsFunc(voters, func(voter string) bool { return !allowed[voter] })", "len(allowed) > len(voters)",
		},
		"SilenceTakenAsDeparture": {"vote.go", "return &voterError{event.Err}", "allowed[event.Node] = true"},
		"StaleZones":              {"claims.go", "r := range c.requests", "r := range c.requests[:0]"},
	} {
		t.Run(race, func(t *testing.T) {
			t.Parallel()
			is.Mentions(t, is.Mutated(t, c.file, c.rule, c.broken, "-run", "^TestRace"+race+"$"), "--- FAIL: TestRace"+race, "race_test.go:")
		})
	}
}
