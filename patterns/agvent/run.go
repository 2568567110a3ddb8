package agvent

import (
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file runs a behaviour on a server, and shows it the knowledge base.

// runOnServer runs the server hook of a clone's behaviour, and sends on the clones that it makes.
func (h *hop) runOnServer(c clone) {
	if !h.behavior.OnServer {
		h.fail(c, fault.Errorf(object.ErrBadArgument, "a clone was sent to a server, but there is no %s to run there", script.OnServer))
		return
	}
	var consulted time.Duration
	result := h.runInTurn(h.ctx, c.Publisher, script.Job{
		Hash:    h.behavior.Hash,
		Source:  h.behavior.Source,
		Hook:    script.OnServer,
		Content: c.Content,
		Goals:   c.Goals,
		Beliefs: c.Beliefs,
		Path:    c.Path,
		Server:  h.name,
	}, func(question string, content kqml.Value) (kqml.Value, error) {
		if consulted > h.limits.Time {
			return kqml.Value{}, fault.Errorf(object.ErrLimit, "the behaviour's questions took too long: the time limit is %v", h.limits.Time)
		}
		defer func(began time.Time) { consulted += time.Since(began) }(time.Now())
		return h.answerScript(question, content)
	})
	h.record(c, agventview.Step{Did: agventview.Ran, Reports: len(result.Reports)})
	var o outcome
	for _, content := range result.Reports {
		o.Reports = append(o.Reports, report{target: target{Server: h.name}, Content: content})
	}
	h.gather(c, o)
	switch {
	case result.Fault != nil && errors.Is(result.Fault, object.ErrLimit):
		h.abortJourney(c, result.Fault)
	case time.Duration(h.usage.took.Add(int64(result.Took+consulted))) > h.limits.Time:
		h.abortJourney(c, fault.Errorf(object.ErrLimit, "the agvent's clones ran too long: the time limit for one server is %v", h.limits.Time))
	case result.Fault != nil:
		h.fail(c, result.Fault)
	default:
		h.sendClones(c, result.Clones)
	}
}

// A subscriptionRow is a subscription as a script sees it.
type subscriptionRow struct {
	dispatch.Subscription
	Via  string
	Hops int
}

// answerScript answers a script's question.
func (s *server) answerScript(question string, content kqml.Value) (v kqml.Value, err error) {
	switch k := s.knowledge(); question {
	case script.AskMatching:
		v, err = rowsOf(k, k.Matching(content))
	case script.AskSubscriptions:
		v, err = rowsOf(k, k.Subscriptions)
	case script.AskNeighbors:
		v, err = kqml.Marshal(append([]string{}, k.Neighbors...))
	case script.AskTypes:
		v, err = kqml.Marshal(append([]dispatch.Type{}, k.Types...))
	case script.AskRoutes:
		items := []kqml.Value{kqml.Word(script.DictMark)}
		for _, r := range k.Routes {
			items = append(items, kqml.String(r.Server), kqml.String(r.Via))
		}
		v = kqml.List(items...)
	default:
		err = fault.Errorf(object.ErrDenied, "a server does not answer %.40s", question)
	}
	if limit := min(s.limits.Memory/16, kqml.DefaultMaxSize/2); len(v.String()) > limit {
		return kqml.Value{}, fault.Errorf(object.ErrLimit, "the answer is too large for the worker's memory: the limit is %d bytes", limit)
	}
	return v, err
}

func rowsOf(k *dispatch.Knowledge, subs []dispatch.Subscription) (kqml.Value, error) {
	rows := make([]subscriptionRow, len(subs))
	route := dispatch.Route{}
	for i, sub := range subs {
		if sub.Server != route.Server {
			route = k.Route(sub.Server)
		}
		rows[i] = subscriptionRow{Subscription: sub, Via: route.Via, Hops: route.Hops}
	}
	return kqml.Marshal(rows)
}
