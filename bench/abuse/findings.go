//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/anishathalye/porcupine"
)

// findings are what the check of several histories has found.
type findings struct {
	histories, undecided, takeOvers int
	outcomes                        map[outcome]int
	illegal                         map[string]porcupine.LinearizationInfo // by journal
}

// judge checks each history for up to limit.
func judge(histories map[string]history, limit time.Duration) findings {
	f := findings{histories: len(histories), outcomes: map[outcome]int{}, illegal: map[string]porcupine.LinearizationInfo{}}
	for name, h := range histories {
		for _, c := range h.calls {
			f.outcomes[c.Outcome]++
		}
		f.takeOvers += h.takeOvers()
		result, info := h.check(limit)
		if result == porcupine.Illegal {
			f.illegal[name] = info
		} else if result != porcupine.Ok {
			f.undecided++
		}
	}
	return f
}

// isKept is false too if a history was not decided, or if there was nothing to check.
func (f findings) isKept() bool {
	return f.outcomes[answered] > 0 && len(f.illegal) == 0 && f.undecided == 0
}

func (f findings) String() string {
	return fmt.Sprintf("%d histories, with %s calls answered, %s in doubt and %s not run, across %d take-overs; %d illegal, %d undecided",
		f.histories, grouped(f.outcomes[answered]), grouped(f.outcomes[inDoubt]), grouped(f.outcomes[notRun]), f.takeOvers, len(f.illegal), f.undecided)
}
