package scheduling

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file checks a contract's form, and works out which task waits for which.

const maxTasks = 50_000

type task struct {
	Task
	index       int
	needs       []*task // needs has each task only once.
	dependents  []*task
	usesResults bool

	// The scheduler's handlers own these. Once the task is done they are only read.
	status TaskStatus
	result kqml.Value

	closeDelayed func() // This is set while a provider may be working on it.

	// failedRounds counts the keys under which each provider has failed. The task's goroutine owns it.
	failedRounds map[*provider]int
}

type graph struct {
	tasks  []*task
	byName map[string]*task // byName is keyed by folded name.
}

func bad(format string, args ...any) error {
	return fault.Errorf(object.ErrBadArgument, format, args...)
}

func isPlainName(name kqml.Symbol) bool {
	return fields.IsName(string(name)) && !strings.Contains(string(name), ".") && len(name) <= 100
}

const nameRule = "use an ASCII letter, then up to 99 letters, digits, hyphens or underscores"

func newGraph(c Contract) (g graph, err error) {
	switch {
	case !isPlainName(c.Name):
		return g, bad("%.120q cannot name a contract: %s", c.Name, nameRule)
	case len(c.Tasks) == 0:
		return g, bad("the contract %s has no tasks", c.Name)
	case len(c.Tasks) > maxTasks:
		return g, fault.Errorf(object.ErrLimit, "the contract %s has too many tasks: the limit is %d", c.Name, maxTasks)
	case c.Deadline < 0:
		return g, bad("the deadline of %s is negative", c.Name)
	}
	g.byName = map[string]*task{}
	for i, given := range c.Tasks {
		if err := given.check(); err != nil {
			return g, err
		}
		if g.byName[fold.Case(given.Name)] != nil {
			return g, bad("two tasks are named %s", given.Name)
		}
		t := &task{Task: given, index: i, status: TaskStatus{Task: given.Name, State: Pending}}
		g.tasks = append(g.tasks, t)
		g.byName[fold.Case(t.Name)] = t
	}
	for _, t := range g.tasks {
		if err := g.link(t); err != nil {
			return g, err
		}
	}
	return g, g.checkAcyclic()
}

func (t Task) check() error {
	switch verb := fold.Case(t.Verb); {
	case !isPlainName(t.Name):
		return bad("%.120q cannot name a task: %s", t.Name, nameRule)
	case t.Provider == "" && len(t.Needs) == 0:
		return bad("the task %s needs a :provider, or :needs that find one", t.Name)
	case t.Timeout < 0 || t.Attempts < 0:
		return bad("the :timeout and :attempts of the task %s cannot be negative", t.Name)
	case verb != "" && !fields.IsName(verb), slices.Contains(verbsWithoutOneAnswer, verb):
		return bad("the task %s needs a :verb that has one answer, not %.40s", t.Name, t.Verb)
	}
	return nil
}

func (g graph) link(t *task) error {
	linked := map[*task]bool{}
	wait := func(name string) error {
		other := g.byName[fold.Case(name)]
		if other == nil {
			return bad("the task %s waits for %.100s, but there is no such task", t.Name, name)
		}
		if !linked[other] {
			linked[other] = true
			t.needs = append(t.needs, other)
			other.dependents = append(other.dependents, t)
		}
		return nil
	}
	for _, name := range t.After {
		if err := wait(string(name)); err != nil {
			return err
		}
	}
	_, err := substitute(t.Do, func(path []string) (kqml.Value, error) {
		t.usesResults = true
		return kqml.Value{}, wait(path[0])
	})
	return err
}

// checkAcyclic takes away the tasks that could run, until none is left that can.
func (g graph) checkAcyclic() error {
	blockers, free := g.frontier()
	for ; len(free) > 0; free = free[1:] {
		free = free[0].release(blockers, free)
	}
	stuck := func(t *task) bool { return blockers[t.index] > 0 }
	first := slices.IndexFunc(g.tasks, stuck)
	if first < 0 {
		return nil
	}
	var path []string
	for t, seen := g.tasks[first], map[*task]int{}; ; t = t.needs[slices.IndexFunc(t.needs, stuck)] {
		path = append(path, string(t.Name))
		if start, ok := seen[t]; ok {
			return fault.Errorf(object.ErrCycle, "the tasks form a cycle: %s", strings.Join(path[start:], " waits for "))
		}
		seen[t] = len(path) - 1
	}
}

// frontier counts, for each task, those that it still waits for, and returns the ones that
// can start.
func (g graph) frontier() (blockers []int, free []*task) {
	blockers = make([]int, len(g.tasks))
	for _, t := range g.tasks {
		for _, other := range t.needs {
			if other.status.State != Done {
				blockers[t.index]++
			}
		}
		if blockers[t.index] == 0 && t.status.State != Done {
			free = append(free, t)
		}
	}
	return blockers, free
}

// release appends to free the tasks that waited only for t.
func (t *task) release(blockers []int, free []*task) []*task {
	for _, other := range t.dependents {
		blockers[other.index]--
		if blockers[other.index] == 0 && other.status.State != Done {
			free = append(free, other)
		}
	}
	return free
}

// substitute replaces each $NAME.KEY in v. A result goes in as one value, and is not looked into.
func substitute(v kqml.Value, lookup func(path []string) (kqml.Value, error)) (kqml.Value, error) {
	switch text := v.String(); {
	case !strings.Contains(text, "$"):
	case strings.HasPrefix(text, "$$"):
		return kqml.Word(text[1:]), nil
	case len(text) > 1 && text[0] == '$' && fields.IsName(text[1:2]):
		return lookup(strings.Split(text[1:], "."))
	case v.Kind() == kqml.KindList:
		items := slices.Collect(v.Items())
		for i := range items {
			var err error
			if items[i], err = substitute(items[i], lookup); err != nil {
				return v, err
			}
		}
		return kqml.List(items...), nil
	}
	return v, nil
}

// content is what to send for a task whose turn has come.
func (g graph) content(t *task, room int) (kqml.Value, error) {
	return substitute(t.Do, func(path []string) (kqml.Value, error) {
		v := g.byName[fold.Case(path[0])].result
		for _, key := range path[1:] {
			part := v.Get(key)
			if part.IsZero() {
				return v, fmt.Errorf("there is no $%s: %.200s has no :%s", strings.Join(path, "."), v, key)
			}
			v = part
		}
		room -= len(v.String())
		if room < 0 {
			return v, fault.Errorf(object.ErrLimit, "with the results that it uses, it would not fit in a message")
		}
		return v, nil
	})
}

// verbsWithoutOneAnswer cannot be used for a task, which needs exactly one answer.
var verbsWithoutOneAnswer = []string{kqml.Subscribe, kqml.StreamAll, kqml.Standby, kqml.Register, kqml.Unregister}
