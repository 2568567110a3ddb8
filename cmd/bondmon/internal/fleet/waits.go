package fleet

import (
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// A Wait is an open slot of some executable, or a question that one has taken from a client or an agent.
type Wait struct {
	observe.Slot
	Deadlock bool `json:"deadlock"`
}

// Waits lists each unanswered question of all the executables once. It marks those on a cycle of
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
	waits := []Wait{}
	stopped := map[string][]string{}
	for _, e := range all {
		for _, s := range e.Slots {
			suspect := s.Blocking && e.SlotsSeen.Add(-s.Age).Before(first)
			waits = append(waits, Wait{s, suspect})
			if suspect {
				asker := fold.Case(s.Asker)
				stopped[asker] = append(stopped[asker], fold.Case(s.Target))
			}
		}
	}
	for i, w := range waits {
		waits[i].Deadlock = w.Deadlock && leads(stopped, fold.Case(w.Target), fold.Case(w.Asker), map[string]bool{})
	}
	return append(waits, owedBeyondSlots(all)...)
}

// A question is what every executable on its way can tell of it. The asker's name changes at relays.
type question struct{ label, outline, target string }

func questionOf(label, outline, target string) question {
	target, _, _ = strings.Cut(target, "@")
	return question{label: fold.Case(label), outline: fold.Case(outline), target: fold.Case(target)}
}

// owedBeyondSlots returns the owed questions whose askers are not watched. A question that was
// relayed is owed at each executable on its way, and is listed once.
func owedBeyondSlots(all []Executable) (waits []Wait) {
	inSlot := map[question]bool{}
	for _, e := range all {
		for _, s := range e.Slots {
			inSlot[questionOf(string(s.Label), s.Question, s.Target)] = true
		}
	}
	var order []question
	best := map[question][]observe.Owed{}
	for _, e := range all {
		here := map[question][]observe.Owed{}
		for _, o := range e.Owed {
			q := questionOf(o.Label, o.Question, o.Target)
			if inSlot[q] {
				continue
			}
			if best[q] == nil && here[q] == nil {
				order = append(order, q)
			}
			here[q] = append(here[q], o)
		}
		for q, owed := range here {
			if isNearerTheAskers(owed, best[q]) {
				best[q] = owed
			}
		}
	}
	for _, q := range order {
		for _, o := range best[q] {
			slot := observe.Slot{Label: kqml.Symbol(o.Label), Asker: o.Asker, Target: o.Target, Question: o.Question, Age: o.Age}
			waits = append(waits, Wait{Slot: slot})
		}
	}
	return waits
}

// isNearerTheAskers compares two executables' accounts of questions that look alike. The longer
// one misses nobody. A return address, which holds a ~, is a relay's name for the asker.
func isNearerTheAskers(these, those []observe.Owed) bool {
	if len(these) != len(those) {
		return len(these) > len(those)
	}
	return strings.Count(these[0].Asker, "~") < strings.Count(those[0].Asker, "~")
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
