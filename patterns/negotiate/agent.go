package negotiate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/internal/named"
	"github.com/bondkqml/bond/patterns/internal/tuplewire"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second

	// A watch may be silent for any time. Its link's heartbeats tell when it is dead.
	watchLife = 100 * 365 * 24 * time.Hour
)

// A Party describes one side of a negotiation. Its functions run on its agent's goroutine.
type Party struct {
	Topic, Name string
	Condition   Condition

	// Veto, if not nil, may reject an option for a reason that the condition does not state.
	Veto func(Policy) error

	// Concede, if not nil, is asked when the party's bounds are in conflict, and may give a
	// revised condition.
	Concede func(Condition, Conflict) (revised Condition, ok bool)
}

// An Agent negotiates for one party. Its methods are safe for concurrent use.
type Agent struct {
	party    Party
	topic    kqml.Symbol
	space    *object.Shadow
	logger   *slog.Logger
	measures []string
	wake     chan struct{}
	stop     context.CancelFunc
	stopped  chan struct{}
	postedID string // postedID belongs to the agent's goroutine.

	mu        sync.Mutex
	condition Condition
	revised   bool // revised says that the condition has changed since it was posted.
}

// Join posts a party's condition in a tuplespace, here or elsewhere, and evaluates options for
// it until ctx ends or exe closes. If the link breaks it joins again. The error is
// [object.ErrSorry] if the topic has no facilitator there.
//
// The condition stands until [Agent.Leave], or until the party has been silent for three rounds.
func Join(ctx context.Context, exe *object.Executable, space *object.Shadow, party Party) (*Agent, error) {
	a := &Agent{
		party:   party,
		topic:   kqml.Symbol(party.Topic),
		space:   space,
		logger:  exe.Logger().With("topic", party.Topic, "party", party.Name),
		wake:    make(chan struct{}, 1),
		stopped: make(chan struct{}),
	}
	if err := a.enter(ctx); err != nil {
		return nil, fmt.Errorf("joining the negotiation of %s: %w", party.Topic, err)
	}
	ctx, a.stop = context.WithCancel(ctx)
	goWithin(ctx, exe, a.run)
	return a, nil
}

func (a *Agent) enter(ctx context.Context) error {
	if err := checkTopic(a.party.Topic); err != nil {
		return err
	}
	if a.party.Name == "" {
		return fault.Errorf(object.ErrBadArgument, "the party needs a name")
	}
	var n negotiation
	entry, err := tuplewire.Read.Call(ctx, a.space, tuplewire.FindArgs{Template: template("negotiation", a.topic)})
	if errors.Is(err, object.ErrSorry) {
		return fault.Errorf(object.ErrSorry, "it has no facilitator in %s", a.space.Name())
	}
	if err != nil {
		return err
	}
	if err := kqml.Unmarshal(entry, &n); err != nil {
		return err
	}
	a.measures = n.Measures
	if err := a.Revise(a.party.Condition); err != nil {
		return err
	}
	return a.post(ctx)
}

// Revise has the agent post another condition. It does not wait: of several in quick
// succession, only the last may be posted.
func (a *Agent) Revise(c Condition) error {
	if err := c.check(a.measures); err != nil {
		return err
	}
	if entry, _ := kqml.Marshal(c); len(entry.String())+len(a.party.Name) > maxEntry/2 {
		return fault.Errorf(object.ErrLimit, "the condition is too large: the limit is %d bytes", maxEntry/2)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.condition = c.clone()
	a.revised = true
	blocking.Nudge(a.wake)
	return nil
}

// Leave stops the agent, and takes its condition back.
func (a *Agent) Leave(ctx context.Context) error {
	a.stop()
	select {
	case <-a.stopped:
	case <-ctx.Done():
		return ctx.Err()
	}
	own := template("win-condition", a.topic, kqml.Word(":id"), kqml.String(a.postedID))
	if _, err := tuplewire.Take.Call(ctx, a.space, tuplewire.FindArgs{Template: own}); !errors.Is(err, object.ErrSorry) {
		return err
	}
	return nil
}

// post sends the condition if it has been revised. Leave waits for it, so as to take the right one.
func (a *Agent) post(ctx context.Context) error {
	a.mu.Lock()
	condition := a.condition
	revised := a.revised
	a.revised = false
	a.mu.Unlock()
	if !revised {
		return nil
	}
	a.postedID = rand.Text()
	entry, err := named.Marshal(winCondition{
		Topic:     a.topic,
		Party:     a.party.Name,
		ID:        a.postedID,
		Condition: condition,
	})
	if err == nil {
		_, err = tuplewire.Put.Call(context.WithoutCancel(ctx), a.space, tuplewire.PutArgs{Tuple: entry})
	}
	return err
}

func (a *Agent) postAgain() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.revised = true
}

// run follows the negotiation until ctx ends, and joins it again whenever the watch fails.
func (a *Agent) run(ctx context.Context) {
	defer close(a.stopped)
	defer a.stop()
	backoff := retry.Backoff{First: firstPause, Longest: longestPause}
	for {
		began := time.Now()
		err := a.attend(ctx)
		if time.Since(began) > longestPause {
			backoff.Reset()
		}
		pause := backoff.Next()
		if blocking.Sleep(ctx, pause) != nil {
			return
		}
		if pause == firstPause {
			a.logger.Warn("the negotiation is out of reach; trying again", "error", err)
		}
		a.postAgain()
	}
}

// attend follows the options until the watch fails.
func (a *Agent) attend(ctx context.Context) error {
	watching, cancel := context.WithTimeout(ctx, watchLife)
	defer cancel()
	question, err := tuplewire.Watch.Message(tuplewire.TemplateArgs{Template: template("options", a.topic)})
	if err != nil {
		return err
	}
	slot, err := a.space.Open(watching, question)
	if err != nil {
		return err
	}
	defer slot.Close()
	latest := make(chan kqml.Value, 1)
	failed := make(chan error, 1)
	slot.Then(func(_ context.Context, m kqml.Message, err error) {
		if err != nil {
			failed <- err
		} else if m.Is(kqml.Tell) {
			select {
			// Later options end the round of earlier ones.
			case <-latest:
			default:
			}
			latest <- m.Content()
		}
	})
	for err == nil {
		if err = a.post(ctx); err != nil {
			break
		}
		select {
		case entry := <-latest:
			err = a.evaluate(ctx, entry)
		case <-a.wake:
		case err = <-failed:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// evaluate answers the options of a round, by conceding or by saying which of them the party rejects.
func (a *Agent) evaluate(ctx context.Context, entry kqml.Value) error {
	var o options
	isOwn := func(name string) bool { return fold.Case(name) == fold.Case(a.party.Name) }
	if !entry.At(0).Is("options") || kqml.Unmarshal(entry, &o) != nil {
		return nil // The entry is not a facilitator's.
	}
	if !slices.ContainsFunc(o.Parties, isOwn) {
		a.postAgain() // The party has been dropped for its silence.
		return nil
	}
	a.mu.Lock()
	condition := a.condition
	a.mu.Unlock()
	for _, conflict := range o.Conflicts {
		if a.party.Concede == nil || !slices.ContainsFunc(conflict.Parties, isOwn) {
			continue
		}
		if revised, ok := a.party.Concede(condition.clone(), conflict); ok && !revised.Quality.equal(condition.Quality) {
			if err := a.Revise(revised); err != nil {
				a.logger.Error("a concession was refused", "error", err)
				break
			}
			return nil
		}
	}
	e := evaluation{Topic: a.topic, Round: o.Round, Party: a.party.Name, Rejects: map[string]string{}}
	for _, p := range o.Policies {
		if breach := condition.Quality.breach(p); breach != "" {
			e.Rejects[p.Name] = breach
		} else if a.party.Veto == nil {
			continue
		} else if err := a.party.Veto(p); err != nil {
			e.Rejects[p.Name] = fmt.Sprintf("%.200v", err)
		}
	}
	answer, err := named.Marshal(e)
	if err != nil {
		return err
	}
	// If the evaluation is lost, the deadline decides.
	return tuplewire.Put.Send(ctx, a.space, tuplewire.PutArgs{Tuple: answer})
}
