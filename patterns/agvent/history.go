package agvent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/agventview"
	"github.com/bondkqml/bond/internal/dispatch"
)

// This file remembers the latest journeys, for monitors.

const (
	maxJourneys = 32
	maxSteps    = 64
)

type history struct {
	historyMu sync.Mutex
	journeys  []agventview.Journey
}

// record notes what a clone did where its path ends. Later news of the same place adds to it.
func (h *history) record(c clone, step agventview.Step) {
	h.historyMu.Lock()
	defer h.historyMu.Unlock()
	i := slices.IndexFunc(h.journeys, func(j agventview.Journey) bool { return j.ID == c.Journey })
	if i < 0 {
		if len(h.journeys) == maxJourneys {
			h.journeys = slices.Delete(h.journeys, 0, 1)
		}
		name := c.Content.At(0).String()
		i, h.journeys = len(h.journeys), append(h.journeys, agventview.Journey{ID: strings.Clone(c.Journey), Type: clip(name, 80), At: time.Now()})
	}
	j := &h.journeys[i]
	if k := slices.IndexFunc(j.Steps, func(s agventview.Step) bool { return slices.Equal(s.Path, c.Path) }); k >= 0 {
		known := &j.Steps[k]
		if known.Did != agventview.Ran { // another clone may only pass
			known.Did = cmp.Or(step.Did, known.Did)
		}
		known.Reports, known.Failure = known.Reports+step.Reports, cmp.Or(known.Failure, step.Failure)
	} else if len(j.Steps) < maxSteps || step.Failure != "" && len(j.Steps) < maxSteps+4 {
		for _, place := range c.Path {
			step.Path = append(step.Path, clip(place, 80))
		}
		j.Steps = append(j.Steps, step)
	}
}

func (s *server) overview(context.Context, struct{}) (o agventview.Overview, err error) {
	err = s.station.Use(func(n *dispatch.Node) error {
		k := n.Knowledge()
		o = agventview.Overview{Types: first(k.Types), Subscriptions: first(k.Subscriptions), Subscribed: len(k.Subscriptions), Routes: first(k.Routes)}
		o.Waiting, o.Unlisted = n.WaitingLists()
		return nil
	})
	s.historyMu.Lock()
	defer s.historyMu.Unlock()
	for _, j := range s.journeys {
		j.Steps = slices.Clone(j.Steps)
		o.Journeys = append(o.Journeys, j)
	}
	return o, err
}

func first[T any](all []T) []T { return all[:min(len(all), agventview.MaxListed)] }
