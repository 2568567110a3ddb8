package views

import (
	"context"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

// A negotiationState is a view's own part in its negotiation: the task is the load that it measures.
type negotiationState struct {
	life        context.Context // life ends with the view.
	facilitator *negotiate.Facilitator
	agent       *negotiate.Agent
	quality     negotiate.Quality
	load        Load // load is the one that was last posted.
	starving    bool
}

// startNegotiation makes the view's tuplespace, and starts its facilitator, coordinator and mediator.
func (v *view) startNegotiation(life context.Context) error {
	c := v.config
	space, err := tuplespace.Host(v.exe, spaceOf(c.Name), tuplespace.Limits{Bytes: 32 << 20})
	if err != nil {
		return err
	}
	spaceObject := v.exe.Object(spaceOf(c.Name))
	facilitator, err := negotiate.Facilitate(life, v.exe, space, negotiate.Config{
		Topic:       c.Name,
		Parties:     append(v.query.Sources(), c.Name),
		Priorities:  v.priorities(),
		Deadline:    c.Deadline,
		Dwell:       c.Dwell,
		Margin:      c.Margin,
		Constraints: negotiate.Quality{AtMost: negotiate.Figures{"starves": 0}, AtLeast: negotiate.Figures{"complete": flag(c.Complete)}},
		Catalog: func(tasks map[string]negotiate.Task) []negotiate.Policy {
			return catalog(len(v.query.Sources()), tasks[fold.Case(c.Name)])
		},
	})
	if err != nil {
		spaceObject.Remove()
		return err
	}
	v.exe.Go(func(context.Context) { v.mediate(life, space) })
	v.exe.Go(func(context.Context) {
		defer spaceObject.Remove()
		v.coordinate(life, space, facilitator)
	})
	return v.object.Do(life, func(context.Context) error {
		v.negotiation.life = life
		v.negotiation.facilitator = facilitator
		return nil
	})
}

// priorities lets orders stand for a source that the query calls orders@shop.
func (v *view) priorities() map[string]float64 {
	all := map[string]float64{}
	for name, priority := range v.config.Priorities {
		all[fold.Case(name)] = priority
	}
	for _, source := range v.query.Sources() {
		source = fold.Case(source)
		short, _, _ := strings.Cut(source, "@")
		_, listed := all[source]
		if priority, ok := all[short]; ok && !listed {
			all[source] = priority
		}
	}
	return all
}

// joinNegotiation begins the task, once the sources are there to take part.
func (v *view) joinNegotiation(ctx context.Context) error {
	return background.DoWithRetry(ctx, v.object, func(context.Context) (err error) {
		if v.config.Policy == "" && v.negotiation.agent == nil {
			party := negotiate.Party{Topic: v.config.Name, Name: v.config.Name, Condition: v.condition()}
			v.negotiation.agent, err = negotiate.Join(v.negotiation.life, v.exe, v.exe.Local(spaceOf(v.config.Name)), party)
		}
		return err
	})
}

func (v *view) condition() negotiate.Condition {
	s := &v.negotiation
	s.load = v.meter.load
	s.starving = v.meter.starving
	c := negotiate.Condition{Task: task(s.load, s.starving), Quality: s.quality}
	if len(s.quality.Minimize)+len(s.quality.Maximize) == 0 {
		c.Quality.Minimize = negotiate.Figures{"messages": 1}
	}
	return c
}

// reportLoad revises the view's condition if its load has changed by enough.
func (v *view) reportLoad() {
	if s := &v.negotiation; s.agent != nil && (!v.meter.load.near(s.load) || v.meter.starving != s.starving) {
		_ = s.agent.Revise(v.condition()) // This cannot fail, as the condition has been checked.
	}
}

func (v *view) revise(_ context.Context, q negotiate.Quality) (negotiate.Quality, error) {
	if v.config.Policy != "" {
		return q, fault.Errorf(object.ErrSorry, "the policy of %s is fixed", v.config.Name)
	}
	if err := q.Check(measures); err != nil {
		return q, err
	}
	v.negotiation.quality = q
	if v.negotiation.agent != nil {
		return q, v.negotiation.agent.Revise(v.condition())
	}
	return q, nil
}
