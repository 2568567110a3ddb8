package negotiate

import (
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

// This file has the steps from a revised condition to an agreement.

type stage int

const (
	gathering stage = iota // the first conditions
	dwelling               // until the current policy has had its time
	raised                 // its issue is on its way through the space
	evaluating
)

// A round is one issue, while it is open.
type round struct {
	issue
	stage    stage
	byTask   bool      // no party's quality has changed
	deadline time.Time // that of the first round that it took over from

	proposal   string
	unanimous  bool
	asked      []string
	rejections map[string]map[string]string // by folded party, for those who have evaluated
}

func (f *Facilitator) choice() choice {
	c := choice{constraints: f.config.Constraints, current: f.current.Policy, margin: f.config.Margin, rejections: map[string]map[string]string{}}
	tasks := map[string]Task{}
	for _, name := range slices.Sorted(maps.Keys(f.parties)) {
		priority, listed := f.config.Priorities[name]
		if !listed {
			priority = 1
		}
		c.positions, tasks[name] = append(c.positions, Position{f.parties[name].Party, priority, f.parties[name].Condition}), f.parties[name].Task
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
	return slices.DeleteFunc(slices.Clone(f.config.Parties), func(name string) bool { return f.parties[fold(name)] != nil })
}

func (f *Facilitator) raise() {
	c, r := f.choice(), f.open
	f.lastRound++
	r.stage, r.issue = raised, issue{f.topic, f.lastRound, "open", ConflictDriven, r.Cause, c.query(), c.conflicts()}
	if f.current.Policy == "" {
		r.Method, r.Cause = TaskDriven, "the task began"
	}
	_ = f.write(func(tx *tuplespace.Tx) error { // if it fails, the deadline decides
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
	sameConflicts := slices.EqualFunc(overBounds(r.Conflicts), overBounds(f.current.Conflicts), func(a, b Conflict) bool { return slices.Equal(a.Parties, b.Parties) })
	stillAdmissible := slices.ContainsFunc(c.admissible(), func(p Policy) bool { return p.Name == f.current.Policy })
	switch rest := f.damper.delay(r.proposal != f.current.Policy, r.byTask); {
	case r.proposal == "":
		f.logger.Error("no policy meets the global constraints", "cause", r.Cause)
		r.Status, f.open = "impasse", nil
	case r.proposal == f.current.Policy && (r.unanimous || sameConflicts):
		r.Status, f.open = "unchanged", nil
	case r.proposal != f.current.Policy && rest > 0 && stillAdmissible:
		r.Status, r.stage = "deferred", dwelling
		f.timer.Reset(rest)
	default:
		return false
	}
	_ = f.replace("issue", r.issue) // it has been logged
	f.askNewcomers()
	return true
}

func (f *Facilitator) generateOptions() {
	c, r := f.choice(), f.open
	if f.stopEarly(c) {
		return
	}
	f.offer(c, r.Round, overBounds(r.Conflicts))
	r.stage, r.asked, r.rejections = evaluating, f.offered.Parties, map[string]map[string]string{}
	f.decide(false)
}

func (f *Facilitator) offer(c choice, round int64, conflicts []Conflict) {
	f.offered = options{f.topic, round, nil, c.admissible(), conflicts}
	for _, p := range c.positions {
		f.offered.Parties, f.parties[fold(p.Party)].asked = append(f.offered.Parties, p.Party), true
	}
	_ = f.replace("options", f.offered) // if it fails, the deadline decides
}

func (f *Facilitator) evaluated(entry kqml.Value) error {
	var e evaluation
	if err := read(entry, &e); err != nil {
		return err
	}
	r, p := f.open, f.parties[fold(e.Party)]
	changed := p != nil && p.heard(e, f.offered)
	if r == nil || r.stage != evaluating || e.Round != r.Round || p == nil {
		if f.remove(entry); changed { // it is late, or answers a roll call
			f.revised(p.Party+" revised its vetoes", false)
		}
		return nil
	}
	r.rejections[fold(e.Party)] = e.Rejects
	f.decide(false)
	return nil
}

func (r *round) silent() []string {
	return slices.DeleteFunc(slices.Clone(r.asked), func(name string) bool {
		_, answered := r.rejections[fold(name)]
		return answered
	})
}

func (f *Facilitator) timeUp() {
	switch r := f.open; {
	case r == nil:
	case r.stage == dwelling:
		f.revised(r.Cause, true)
	case r.stage == evaluating:
		f.decide(true)
	default: // nobody has been asked yet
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
		Topic: f.topic, Round: r.Round, Previous: f.current.Policy, Method: r.Method, Cause: r.Cause, At: time.Now(),
		Conditions: c.positions, Conflicts: r.Conflicts,
	}
	if byPriority {
		a.Method, a.Silent = PriorityDriven, slices.Concat(r.silent(), f.absent())
	}
	if a.Options, a.Policy = c.rate(byPriority); a.Policy == "" && !byPriority {
		return // someone may yet concede
	} else if a.Policy == "" || f.agree(a) != nil {
		f.timer.Reset(f.config.Deadline)
		r.stage = dwelling
		return
	}
	if a.Previous != "" && a.Policy != a.Previous { // the first policy is a guess, and may go at once
		f.damper.switched(r.byTask)
	}
	f.current, f.open = a, nil
	for _, name := range r.silent() {
		if p := f.parties[fold(name)]; p != nil {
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
	_ = f.write(func(tx *tuplespace.Tx) error { // taking cannot fail
		f.takeAll(tx, "issue", "options", "evaluation", "refusal", "negotiation")
		return nil
	})
}
