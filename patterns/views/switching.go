package views

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

// This file has the coordination and mediator agents, who pass a switching plan between them
// through the space, and the policy objects that the plan is about.

type switchingPlan struct {
	View    kqml.Symbol
	Round   int64 // Round is that of the agreement.
	Policy  Policy
	Create  kqml.Symbol // Create names the new policy object.
	Destroy kqml.Symbol `kqml:",omitempty"`
	Next    kqml.Symbol // Next is create, bind, destroy, or done.
	Failure string      `kqml:",omitempty"`
}

var anyPlan = kqml.MustPattern("(switching-plan . *)")

// post makes it the only plan.
func (p switchingPlan) post(space *tuplespace.Space, next kqml.Symbol) error {
	p.Next = next
	return space.Update(func(tx *tuplespace.Tx) error {
		for range tx.All(anyPlan) {
			tx.Take(anyPlan)
		}
		return tx.Put(p)
	})
}

func awaitPlan(ctx context.Context, space *tuplespace.Space, next string) (p switchingPlan, err error) {
	entry, err := space.Take(ctx, kqml.MustPattern("(switching-plan &key :next "+next+")"))
	if err == nil && kqml.Unmarshal(entry, &p) != nil {
		p.Failure = "the plan cannot be read"
	}
	return p, err
}

// coordinate makes a plan of each agreement that changes the policy, and creates and destroys the objects.
func (v *view) coordinate(life context.Context, space *tuplespace.Space, facilitator *negotiate.Facilitator) {
	var current *object.Object
	var inUse Policy
	made := 0
	for a := range facilitator.Watch(life) {
		wanted := Policy(a.Policy)
		for wanted != inUse && slices.Contains(allowed(v.config.Complete), wanted) {
			made++
			plan := switchingPlan{
				View:   kqml.Symbol(v.config.Name),
				Round:  a.Round,
				Policy: wanted,
				Create: kqml.Symbol(fmt.Sprintf("%s.policy-%d", v.config.Name, made)),
			}
			next, err := v.executePlan(life, space, plan, current)
			if err == nil {
				current = next
				inUse = wanted
				break
			}
			if blocking.Sleep(life, time.Second) != nil {
				break
			}
			v.exe.Logger().Warn("a switch has failed; trying again", "view", v.config.Name, "policy", wanted, "error", err)
		}
	}
	if current != nil {
		current.Remove()
	}
}

// executePlan creates the plan's policy object, waits for the mediator to hand over to it, and then
// removes the old one.
func (v *view) executePlan(life context.Context, space *tuplespace.Space, plan switchingPlan, old *object.Object) (*object.Object, error) {
	if old != nil {
		plan.Destroy = kqml.Symbol(old.Name())
	}
	kind, err := policyKind()
	if err = errors.Join(err, plan.post(space, "create")); err != nil {
		return nil, err
	}
	created, err := v.exe.Add(string(plan.Create), kind, &policyObject{
		View:     plan.View,
		Policy:   plan.Policy,
		Complete: plan.Policy.complete(),
		view:     v,
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(life, 2*v.exe.Limits().Wait)
	defer cancel()
	var outcome switchingPlan
	for err = plan.post(space, "bind"); err == nil && outcome.Create != plan.Create; {
		outcome, err = awaitPlan(ctx, space, "destroy")
	}
	if err == nil && outcome.Failure != "" {
		err = errors.New(outcome.Failure)
	}
	if err != nil {
		created.Remove()
		return nil, err
	}
	if old != nil {
		old.Remove()
	}
	_ = plan.post(space, "done") // The last plan is only a record, so a failure does no harm.
	return created, nil
}

// mediate binds the view to each new policy object, and hands over to it.
func (v *view) mediate(life context.Context, space *tuplespace.Space) {
	for {
		plan, err := awaitPlan(life, space, "bind")
		if err != nil && (life.Err() != nil || blocking.Sleep(life, time.Second) != nil) {
			return
		}
		if err != nil {
			continue
		}
		var policy *object.Shadow
		if policy, err = v.bind(life, string(plan.Create)); err == nil {
			_, err = handOver.Call(life, policy, struct{}{})
		}
		if err != nil {
			plan.Failure = err.Error()
		}
		_ = plan.post(space, "destroy") // If this fails, the coordinator's wait times out.
	}
}

// bind asks the directory. If there is none, or it is down, the executable's own names do.
func (v *view) bind(ctx context.Context, name string) (*object.Shadow, error) {
	name += "@" + v.exe.Name()
	asking, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if found, err := v.exe.Find(asking, name, kqml.List(kqml.Word("speaks"), kqml.Word(maintaining.Name()))); err == nil {
		return found, nil
	}
	return v.exe.Find(ctx, name)
}

var (
	maintaining = object.NewSubprotocol("view-policy", object.Doc("The policy that maintains a view."))
	handOver    = object.Achieve[struct{}, Policy](maintaining, "hand-over", object.Doc("Takes over the view's pending updates. Only its mediator may ask."))
)

type policyObject struct {
	View     kqml.Symbol `kqml:"view,readonly"`
	Policy   Policy      `kqml:"policy,readonly"`
	Complete bool        `kqml:"complete,readonly"`
	view     *view
	taken    bool
}

var policyKind = sync.OnceValues(func() (*object.Kind, error) {
	return object.NewKind("view-policy", object.OwnGoroutine(), object.Handle(handOver, (*policyObject).handOver))
})

// handOver runs between two items of the feeds, which go on flowing.
func (p *policyObject) handOver(ctx context.Context, _ struct{}) (Policy, error) {
	v := p.view
	if core.LinkOf(ctx) != nil || p.taken {
		return "", fault.Errorf(object.ErrDenied, "only the mediator of %s hands over, and only once", p.View)
	}
	p.taken = true
	return p.Policy, background.DoWithRetry(ctx, v.object, func(ctx context.Context) error {
		v.meter.point(time.Now())
		if v.meter.policy != "" {
			v.switches++
		}
		v.meter.policy = p.Policy
		v.session.usePolicy(ctx)
		return nil
	})
}
