package agvent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
)

// This file remembers the latest journeys, for monitors.

const (
	maxJourneys = 32
	maxSteps    = 64
)

type history struct {
	historyMu sync.Mutex
	journeys  []recordedJourney
}

type recordedJourney struct {
	id, typeName string
	at           time.Time
	steps        []recordedStep
}

// A recordedStep with a receipt has its deed read from that, whenever a monitor asks.
type recordedStep struct {
	agventview.Step
	receipt *dispatch.Receipt
}

// record notes what a clone did where its path ends.
func (h *history) record(c clone, step agventview.Step) { h.add(c, recordedStep{Step: step}) }

// recordQueued notes that a clone has joined a subscriber's backlog.
func (h *history) recordQueued(c clone, receipt *dispatch.Receipt) {
	h.add(c, recordedStep{receipt: receipt})
}

// add merges later news of a place with what is known of it.
func (h *history) add(c clone, step recordedStep) {
	h.historyMu.Lock()
	defer h.historyMu.Unlock()
	j := h.journeyOf(c)
	if i := slices.IndexFunc(j.steps, func(s recordedStep) bool { return slices.Equal(s.Path, c.Path) }); i >= 0 {
		known := &j.steps[i]
		// That a clone ran here matters more than that another passed.
		if known.Did != agventview.Ran {
			known.Did = cmp.Or(step.Did, known.Did)
		}
		known.Reports += step.Reports
		known.Failure = cmp.Or(known.Failure, step.Failure)
		known.receipt = cmp.Or(step.receipt, known.receipt)
	} else if len(j.steps) < maxSteps || step.Failure != "" && len(j.steps) < maxSteps+4 {
		for _, place := range c.Path {
			step.Path = append(step.Path, clip(place, 80))
		}
		j.steps = append(j.steps, step)
	}
}

// journeyOf starts a record if the clone's journey has none, in place of the oldest if need be.
func (h *history) journeyOf(c clone) *recordedJourney {
	if i := slices.IndexFunc(h.journeys, func(j recordedJourney) bool { return j.id == c.Journey }); i >= 0 {
		return &h.journeys[i]
	}
	if len(h.journeys) == maxJourneys {
		h.journeys = slices.Delete(h.journeys, 0, 1)
	}
	typeName := clip(c.Content.At(0).String(), 80)
	h.journeys = append(h.journeys, recordedJourney{
		id:       strings.Clone(c.Journey),
		typeName: typeName,
		at:       time.Now(),
	})
	return &h.journeys[len(h.journeys)-1]
}

// viewJourneys reads receipts, so its caller must be using the dispatcher.
func (h *history) viewJourneys() (views []agventview.Journey) {
	h.historyMu.Lock()
	defer h.historyMu.Unlock()
	for _, j := range h.journeys {
		view := agventview.Journey{ID: j.id, Type: j.typeName, At: j.at}
		for _, step := range j.steps {
			if step.receipt != nil {
				step.Did = agventview.Action(step.receipt.Fate())
			}
			view.Steps = append(view.Steps, step.Step)
		}
		views = append(views, view)
	}
	return views
}

func (s *server) overview(context.Context, struct{}) (o agventview.Overview, err error) {
	err = s.dispatcher.Use(func(n *dispatch.Node) error {
		k := n.Knowledge()
		o = agventview.Overview{
			Types:         first(k.Types),
			Withdrawn:     n.WithdrawnTypes(),
			Subscriptions: first(k.Subscriptions),
			Subscribed:    len(k.Subscriptions),
			Routes:        first(k.Routes),
			Journeys:      s.viewJourneys(),
		}
		o.Waiting, o.Unlisted = n.WaitingLists()
		return nil
	})
	return o, err
}

func first[T any](all []T) []T { return all[:min(len(all), agventview.MaxListed)] }
