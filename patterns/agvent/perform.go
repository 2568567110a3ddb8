package agvent

import (
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/agventview"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file runs a behaviour on a server, and shows it the knowledge base.

func (st *stay) perform(c clone) {
	if !st.behavior.OnServer {
		st.fail(c, object.ErrBadArgument.Errorf("a clone was sent to a server, but there is no %s to run there", script.OnServer))
		return
	}
	var consulted time.Duration
	result := st.runInTurn(st.ctx, c.Publisher, script.Job{
		Hash: st.behavior.Hash, Source: st.behavior.Source, Hook: script.OnServer,
		Content: c.Content, Goals: c.Goals, Beliefs: c.Beliefs, Path: c.Path, Server: st.name,
	}, func(question string, content kqml.Value) (kqml.Value, error) {
		if consulted > st.limits.Time {
			return kqml.Value{}, object.ErrLimit.Errorf("the behaviour's questions took too long: the time limit is %v", st.limits.Time)
		}
		defer func(began time.Time) { consulted += time.Since(began) }(time.Now())
		return st.consult(question, content)
	})
	st.record(c, agventview.Step{Did: agventview.Ran, Reports: len(result.Reports)})
	var o outcome
	for _, content := range result.Reports {
		o.Reports = append(o.Reports, report{target: target{Server: st.name}, Content: content})
	}
	switch st.gather(c, o); {
	case result.Fault != nil && errors.Is(result.Fault, object.ErrLimit):
		st.exceed(c, result.Fault)
	case time.Duration(st.tally.took.Add(int64(result.Took+consulted))) > st.limits.Time:
		st.exceed(c, object.ErrLimit.Errorf("the agvent's clones ran too long: the time limit for one server is %v", st.limits.Time))
	case result.Fault != nil:
		st.fail(c, result.Fault)
	default:
		st.spread(c, result.Clones)
	}
}

// A row is a subscription as a script sees it.
type row struct {
	dispatch.Subscription
	Via  string
	Hops int
}

// consult answers a script's question.
func (s *server) consult(question string, content kqml.Value) (v kqml.Value, err error) {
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
		err = object.ErrDenied.Errorf("a server does not answer %.40s", question)
	}
	if limit := min(s.limits.Memory/16, kqml.DefaultMaxSize/2); len(v.String()) > limit {
		return kqml.Value{}, object.ErrLimit.Errorf("the answer is too large for the worker's memory: the limit is %d bytes", limit)
	}
	return v, err
}

func rowsOf(k *dispatch.Knowledge, subs []dispatch.Subscription) (kqml.Value, error) {
	rows, route := make([]row, len(subs)), dispatch.Route{}
	for i, sub := range subs {
		if sub.Server != route.Server {
			route = k.Route(sub.Server)
		}
		rows[i] = row{sub, route.Via, route.Hops}
	}
	return kqml.Marshal(rows)
}
