package fleet

import (
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/observe"
)

// A Wait is an open slot of some executable.
type Wait struct {
	observe.Slot
	Deadlock bool `json:"deadlock"`
}

// Waits lists the slots of all the executables. It marks those on a cycle of
// stopped handlers, which only a deadline can end.
func Waits(all []Executable) []Wait {
	// The executables were asked at different moments. Waits that were already open
	// before the first of those were all open at once.
	var first time.Time
	for _, e := range all {
		if len(e.Slots) > 0 && (first.IsZero() || e.Seen.Before(first)) {
			first = e.Seen
		}
	}
	waits, stopped := []Wait{}, map[string][]string{}
	for _, e := range all {
		for _, s := range e.Slots {
			suspect := s.Blocking && e.SlotsSeen.Add(-s.Age).Before(first)
			if waits = append(waits, Wait{s, suspect}); suspect {
				asker := strings.ToLower(s.Asker)
				stopped[asker] = append(stopped[asker], strings.ToLower(s.Target))
			}
		}
	}
	for i, w := range waits {
		waits[i].Deadlock = w.Deadlock && leads(stopped, strings.ToLower(w.Target), strings.ToLower(w.Asker), map[string]bool{})
	}
	return waits
}

func leads(edges map[string][]string, from, to string, seen map[string]bool) bool {
	if from == to {
		return true
	}
	seen[from] = true
	for _, next := range edges[from] {
		if !seen[next] && leads(edges, next, to, seen) {
			return true
		}
	}
	return false
}
