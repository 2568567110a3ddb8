package subprotocol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// The ways in which a plan cannot be made.
const (
	ErrNoWay       object.Code = "no-way"       // No messages lead to the goal.
	ErrMissingFact object.Code = "missing-fact" // Nothing fills a required argument.
)

// Facts are values by name, in any case. Each is written as [kqml.Marshal] does.
type Facts map[string]any

type values map[string]kqml.Value

func (f Facts) values() (values, error) {
	all := values{}
	for name, fact := range f {
		value, err := kqml.Marshal(fact)
		if err != nil {
			return nil, fault.Errorf(object.ErrBadArgument, "the fact %s: %v", name, err)
		}
		all[fold.Case(name)] = value
	}
	return all, nil
}

// An Attempt is one message that [Reach] sent.
type Attempt struct {
	Operation kqml.Symbol
	Step                 // Step has the states before and after the attempt.
	Result    kqml.Value // Result is the content of the answer.
	Err       error
}

const (
	maxTries    = 3 // maxTries is how often one operation is tried in one state.
	maxAttempts = 1000
	retryPause  = 200 * time.Millisecond
)

// Reach brings an object to a state of whichever subprotocol has one of that name. It
// returns what it sent, with an error too.
//
// It takes the fewest messages whose required arguments it can fill, from facts and
// from the keywords of earlier answers. The object is given any fact that it asks
// for by name. Before each message Reach reads the state, and plans anew. A step
// that fails is tried again only when no other way is left, and three times at
// most; one that is denied or has a bad argument, never.
//
// If there is no plan to begin with, nothing is sent, and the error is [ErrNoWay] or
// [ErrMissingFact]. If the steps fail, it is ErrNoWay and wraps the last failure.
func Reach(ctx context.Context, to *object.Shadow, goal string, facts Facts) ([]Attempt, error) {
	known, err := facts.values()
	if err != nil {
		return nil, err
	}
	d, err := machineWith(ctx, to, goal)
	if err != nil {
		return nil, err
	}
	j := &reachCall{
		search:   search{Description: d, goal: fold.Case(goal), known: known},
		to:       to,
		given:    maps.Clone(known),
		failures: map[move]int{},
	}
	err = j.run(ctx)
	return j.attempts, err
}

func machineWith(ctx context.Context, to *object.Shadow, goal string) (Description, error) {
	all, err := DescribeAll(ctx, to)
	if err != nil {
		return Description{}, err
	}
	var states []kqml.Symbol
	for _, d := range all {
		if slices.ContainsFunc(d.States, func(state kqml.Symbol) bool { return same(state, goal) }) {
			return d, nil
		}
		states = append(states, d.States...)
	}
	if states == nil {
		return Description{}, fault.Errorf(ErrNoWay, "%s has no state %s, nor any other", to.Name(), goal)
	}
	return Description{}, fault.Errorf(ErrNoWay, "%s has no state %s; it has %v", to.Name(), goal, states)
}

// A reachCall is one call of Reach.
type reachCall struct {
	search
	to          *object.Shadow
	given       values
	attempts    []Attempt
	failures    map[move]int
	lastFailure error
}

func (j *reachCall) state(ctx context.Context) (string, error) {
	state, err := object.Get[string](ctx, j.to, string(j.Property))
	return fold.Case(state), err
}

func (j *reachCall) run(ctx context.Context) error {
	state, err := j.state(ctx)
	for err == nil && state != j.goal {
		var m move
		if m, err = j.choose(ctx, state); err == nil {
			state, err = j.attempt(ctx, m)
		}
	}
	return err
}

// choose returns the first move of the plan whose moves have failed least.
func (j *reachCall) choose(ctx context.Context, state string) (move, error) {
	if len(j.attempts) == maxAttempts {
		return move{}, fault.Errorf(ErrNoWay, "%s is not %s after %d messages", j.to.Name(), j.goal, maxAttempts)
	}
	for tolerated := range maxTries {
		j.usable = func(m move) bool { return j.failures[m] <= tolerated }
		if plan, err := j.plan(state); err != nil {
			return move{}, err
		} else if plan != nil {
			return plan[0], blocking.Sleep(ctx, time.Duration(j.failures[plan[0]])*retryPause)
		}
	}
	if j.lastFailure == nil {
		return move{}, j.whyNoPlan(state)
	}
	return move{}, fmt.Errorf("%w: %w", fault.Errorf(ErrNoWay, "%s is %s, and no way to %s is left", j.to.Name(), state, j.goal), j.lastFailure)
}

// attempt returns the state that the move has led to.
func (j *reachCall) attempt(ctx context.Context, m move) (string, error) {
	op := j.Operations[m.operation]
	question, err := j.message(op, j.known)
	if err != nil {
		return "", err
	}
	reply, failure := j.to.Ask(ctx, question)
	if failure == nil {
		failure = j.learn(op, reply.Content())
	}
	state, err := j.state(ctx)
	if failure == nil && err == nil && state != m.to {
		failure = fmt.Errorf("it led to %s, not to %s", state, m.to)
	}
	step := Step{From: kqml.Symbol(m.from), To: kqml.Symbol(cmp.Or(state, m.from))}
	j.attempts = append(j.attempts, Attempt{Operation: op.Name, Step: step, Result: reply.Content(), Err: failure})
	if failure != nil {
		j.lastFailure = fmt.Errorf("%s failed: %w", op.Name, failure)
		j.failures[m]++
		if errors.Is(failure, object.ErrDenied) || errors.Is(failure, object.ErrBadArgument) {
			j.failures[m] = maxTries
		}
	}
	return state, err
}

// learn takes facts from an answer, in place of any from earlier ones. An answer that was
// asked for only for its facts, and has no new one, would be asked for again and again.
func (j *reachCall) learn(op Operation, answer kqml.Value) error {
	before := len(j.known)
	for key, value := range answer.Params() {
		j.known[fold.Case(key[1:])] = cmp.Or(j.given[fold.Case(key[1:])], value)
	}
	if len(op.Steps) == 0 && len(j.known) == before {
		return errors.New("its answer holds no new fact")
	}
	return nil
}
