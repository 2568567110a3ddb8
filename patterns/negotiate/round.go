package negotiate

import (
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

// This file has the steps from a revised condition to an agreement.

type stage int

const (
	gathering stage = iota // The round waits for the first conditions.
	dwelling               // It waits until the current policy has had its time.
	raised                 // Its issue is on its way through the space.
	evaluating
)

// A round is one issue, while it is open.
type round struct {
	issue
	stage    stage
	byTask   bool      // byTask says that no party's quality has changed.
	deadline time.Time // deadline is that of the first round that this one took over from.

	proposal  string
	unanimous bool
	asked     []string
	// rejections holds those of each party that has evaluated, by its folded name.
	rejections map[string]map[string]string
}

func (f *Facilitator) choice() choice {
	c := choice{
		constraints: f.config.Constraints,
		current:     f.current.Policy,
		margin:      f.config.Margin,
		rejections:  map[string]map[string]string{},
	}
	tasks := map[string]Task{}
	for _, name := range slices.Sorted(maps.Keys(f.parties)) {
		priority, listed := f.config.Priorities[name]
		if !listed {
			priority = 1
		}
		c.positions = append(c.positions, Position{
			Party:     f.parties[name].Party,
			Priority:  priority,
			Condition: f.parties[name].Condition,
		})
		tasks[name] = f.parties[name].Task
		c.rejections[name] = f.parties[name].vetoes
	}
	c.policies = slices.DeleteFunc(slices.Clone(f.config.Catalog(tasks)), func(p Policy) bool {
		err := p.Measures.check()
		if err != nil {
			f.logger.Error("the catalogue gave a policy that cannot be rated", "policy", p.Name, "error", err)
		}
		return err != nil
	})
	return c
}

// revised follows any change to the conditions. Evaluations that are under way still count if
// only a task has changed, and the same policy would be proposed.
func (f *Facilitator) revised(cause string, onlyTask bool) {
	r := f.open
	if r != nil && r.stage == evaluating && onlyTask {
		if proposal, unanimous := f.choice().propose(); proposal == r.proposal && unanimous == r.unanimous {
			return
		}
	}
	deadline := time.Now().Add(f.config.Deadline)
	if r != nil && r.stage != dwelling {
		deadline = r.deadline
	}
	if r != nil && onlyTask {
		cause = r.Cause
	}
	f.open = &round{issue: issue{Cause: cause}, deadline: deadline, byTask: onlyTask && (r == nil || r.byTask)}
	f.timer.Reset(time.Until(deadline))
	if f.current.Policy != "" || len(f.absent()) == 0 {
		f.raise()
	}
}

// absent names the standing parties that have posted nothing.
func (f *Facilitator) absent() []string {
	return slices.DeleteFunc(slices.Clone(f.config.Parties), func(name string) bool { return f.parties[fold.Case(name)] != nil })
}

// raise posts the open round's issue. Options follow when it has come back through the space.
func (f *Facilitator) raise() {
	c := f.choice()
	r := f.open
	f.lastRound++
	r.stage = raised
	r.issue = issue{
		Topic:     f.topic,
		Round:     f.lastRound,
		Status:    "open",
		Method:    ConflictDriven,
		Cause:     r.Cause,
		Query:     c.query(),
		Conflicts: c.conflicts(),
	}
	if f.current.Policy == "" {
		r.Method = TaskDriven
		r.Cause = "the task began"
	}
	// If this fails, the deadline decides.
	_ = f.write(func(tx *tuplespace.Tx) error {
		f.takeAll(tx, "issue", "options", "evaluation")
		return tx.Put(r.issue)
	})
}

func overBounds(conflicts []Conflict) []Conflict {
	return slices.DeleteFunc(slices.Clone(conflicts), func(c Conflict) bool { return !c.Bounds })
}

// stopEarly ends or puts off a round whose options would be of no use, and reports whether it did.
func (f *Facilitator) stopEarly(c choice) bool {
	r := f.open
	r.proposal, r.unanimous = c.propose()
	sameParties := func(a, b Conflict) bool { return slices.Equal(a.Parties, b.Parties) }
	sameConflicts := slices.EqualFunc(overBounds(r.Conflicts), overBounds(f.current.Conflicts), sameParties)
	stillAdmissible := slices.ContainsFunc(c.admissible(), func(p Policy) bool { return p.Name == f.current.Policy })
	switch rest := f.damper.delay(r.proposal != f.current.Policy, r.byTask); {
	case r.proposal == "":
		f.logger.Error("no policy meets the global constraints", "cause", r.Cause)
		r.Status = "impasse"
		f.open = nil
	case r.proposal == f.current.Policy && (r.unanimous || sameConflicts):
		r.Status = "unchanged"
		f.open = nil
	case r.proposal != f.current.Policy && rest > 0 && stillAdmissible:
		r.Status = "deferred"
		r.stage = dwelling
		f.timer.Reset(rest)
	default:
		return false
	}
	_ = f.replace("issue", r.issue) // A failure has been logged.
	f.askNewcomers()
	return true
}

func (f *Facilitator) generateOptions() {
	c := f.choice()
	r := f.open
	if f.stopEarly(c) {
		return
	}
	f.offer(c, r.Round, overBounds(r.Conflicts))
	r.stage = evaluating
	r.asked = f.offered.Parties
	r.rejections = map[string]map[string]string{}
	f.decide(false)
}

func (f *Facilitator) offer(c choice, round int64, conflicts []Conflict) {
	f.offered = options{Topic: f.topic, Round: round, Parties: nil, Policies: c.admissible(), Conflicts: conflicts}
	for _, p := range c.positions {
		f.offered.Parties = append(f.offered.Parties, p.Party)
		f.parties[fold.Case(p.Party)].asked = true
	}
	_ = f.replace("options", f.offered) // If this fails, the deadline decides.
}

func (f *Facilitator) evaluated(entry kqml.Value) error {
	var e evaluation
	if err := read(entry, &e); err != nil {
		return err
	}
	r := f.open
	p := f.parties[fold.Case(e.Party)]
	changed := p != nil && p.heard(e, f.offered)
	if r == nil || r.stage != evaluating || e.Round != r.Round || p == nil {
		f.remove(entry)
		// The evaluation is late, or answers a roll call.
		if changed {
			f.revised(p.Party+" revised its vetoes", false)
		}
		return nil
	}
	r.rejections[fold.Case(e.Party)] = e.Rejects
	f.decide(false)
	return nil
}

func (r *round) silent() []string {
	return slices.DeleteFunc(slices.Clone(r.asked), func(name string) bool {
		_, answered := r.rejections[fold.Case(name)]
		return answered
	})
}

// timeUp moves the open round on when its timer has run out.
func (f *Facilitator) timeUp() {
	switch r := f.open; {
	case r == nil:
	case r.stage == dwelling:
		f.revised(r.Cause, true)
	case r.stage == evaluating:
		f.decide(true)
	default:
		// Nobody has been asked yet.
		if r.stage == gathering {
			f.raise()
		}
		if !f.stopEarly(f.choice()) {
			f.decide(true)
		}
	}
}

// decide makes an agreement if all accept some policy, or else if the time is up.
func (f *Facilitator) decide(byPriority bool) {
	r := f.open
	if !byPriority && len(r.silent()) > 0 {
		return
	}
	c := f.choice()
	maps.Copy(c.rejections, r.rejections)
	a := Agreement{
		Topic:      f.topic,
		Round:      r.Round,
		Previous:   f.current.Policy,
		Method:     r.Method,
		Cause:      r.Cause,
		At:         time.Now(),
		Conditions: c.positions,
		Conflicts:  r.Conflicts,
	}
	if byPriority {
		a.Method = PriorityDriven
		a.Silent = slices.Concat(r.silent(), f.absent())
	}
	a.Options, a.Policy = c.rate(byPriority)
	if a.Policy == "" && !byPriority {
		return // Someone may yet concede.
	}
	if a.Policy == "" || f.agree(a) != nil {
		f.timer.Reset(f.config.Deadline)
		r.stage = dwelling
		return
	}
	// The first policy is a guess, so it may be replaced at once.
	if a.Previous != "" && a.Policy != a.Previous {
		f.damper.switched(r.byTask)
	}
	f.current = a
	f.open = nil
	for _, name := range r.silent() {
		if p := f.parties[fold.Case(name)]; p != nil {
			p.silent++
			f.dropIfGone(p)
		}
	}
}

func (f *Facilitator) agree(a Agreement) error {
	return f.write(func(tx *tuplespace.Tx) error {
		f.takeAll(tx, "issue", "options", "evaluation")
		for range len(tx.All(template("agreement", f.topic))) - keptAgreements + 1 {
			tx.Take(template("agreement", f.topic))
		}
		return tx.Put(a)
	})
}

// close leaves the conditions and the agreements, for another facilitator to go on from.
func (f *Facilitator) close() {
	f.timer.Stop()
	// Taking cannot fail.
	_ = f.write(func(tx *tuplespace.Tx) error {
		f.takeAll(tx, "issue", "options", "evaluation", "refusal", "negotiation")
		return nil
	})
}
