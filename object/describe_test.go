package object_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

type (
	coin struct {
		Cents int `kqml:",required" doc:"At least 50."`
	}
	tree struct {
		Born  time.Time
		Rings map[kqml.Symbol][]byte
		Twigs []*tree
	}
	turnstile struct {
		Gate kqml.Symbol `kqml:"gate,readonly"`
	}
)

var (
	passage = object.NewSubprotocol("passage", object.Doc("One at a time."), object.States("gate", "locked", "open", "jammed"))
	pay     = object.Achieve[coin, bool](passage, "pay", object.Doc("Opens it."), object.Leads("locked", "open"))
	push    = object.Tell[struct{}](passage, "push", object.Leads("open", "locked"))
	repair  = object.Achieve[struct{}, struct{}](passage, "repair", object.Leads("jammed", "locked"), object.Leads("locked", "locked"))
	survey  = object.Ask[struct{ Within time.Duration }, tree](passage, "survey")
	_       = object.Emits[coin](passage, "paid")
	deposit = object.Achieve[kqml.Value, kqml.Value](passage, "insert", object.Performative())

	turnstileKind = must(object.NewKind("turnstile",
		object.Handle(pay, (*turnstile).pay),
		object.HandleNotice(push, func(*turnstile, context.Context, struct{}) error { return nil }),
		object.HandleLater(repair, func(_ *turnstile, _ context.Context, none struct{}, r object.Reply[struct{}]) error {
			return r.Send(none)
		}),
		object.HandleFunc(survey, func(context.Context, struct{ Within time.Duration }) (tree, error) { return tree{}, nil }),
		object.HandleFunc(deposit, func(_ context.Context, v kqml.Value) (kqml.Value, error) { return kqml.List(v), nil })))
)

func (s *turnstile) pay(_ context.Context, c coin) (bool, error) {
	if c.Cents < 50 {
		return false, errors.New("too little")
	}
	if c.Cents > 500 {
		s.Gate = "jammed"
	}
	return true, nil
}

func TestAgentsDescribeAndKeepTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		net := objecttest.NewNetwork(t, 1)
		alpha := net.Start(object.Config{Name: "alpha"})
		must(alpha.Add("stile", turnstileKind, &turnstile{}))
		addPuppet(alpha, "puppet", nil)
		net.Play("testdata/describe.txt", alpha.URLs()[0])
	})
}

// Local calls with plain types skip the text, and with it the usual dispatch.
func TestLocalCallsKeepTheirTurnToo(t *testing.T) {
	exe := must(object.Start(object.Config{}))
	defer exe.Close()
	ctx, stile := t.Context(), must(exe.Add("stile", turnstileKind, &turnstile{})).Shadow()
	states := must(object.Watch[string](ctx, stile, "gate"))
	must(pay.Call(ctx, stile, coin{50}))
	is.Failure(t, is.Err(pay.Call(ctx, stile, coin{50})), object.ErrOutOfTurn, "in state open", "needs locked")
	is.OK(t, push.Send(ctx, stile, struct{}{}))
	for _, want := range []string{"locked", "open", "locked"} {
		is.Equal(t, must(states.Next(ctx)), want)
	}
	is.Equal(t, must(deposit.Call(ctx, stile, kqml.Int(7))).String(), "(7)")
}

func TestMistakenTraitsAreNamed(t *testing.T) {
	states := object.States("gate", "a", "b")
	for want, given := range map[string][2][]object.Trait{
		"no state c":          {{states}, {object.Leads("a", "c")}},
		"no state a":          {nil, {object.Leads("a", "a")}},
		"leads from a twice":  {{states}, {object.Leads("a", "b"), object.Leads("a", "a")}},
		"A is declared twice": {{object.States("gate", "a", "A")}},
		"then its states":     {{object.States("gate")}},
		"for the members":     {{object.Leads("a", "b")}},
		"by the subprotocol":  {nil, {states}},
		"is named ask-if":     {nil, {object.Performative()}},
	} {
		op := object.Ask[struct{}, int](object.NewSubprotocol("faulty", given[0]...), "op", given[1]...)
		_, err := object.NewKind("faulty", object.HandleFunc(op, func(context.Context, struct{}) (int, error) { return 0, nil }))
		is.Failure(t, err, nil, want)
	}
	exe := must(object.Start(object.Config{}))
	defer exe.Close()
	kind := must(object.NewKind("gated", object.Speaks(object.NewSubprotocol("gated", states))))
	for _, state := range []any{nil, &struct {
		Gate string `kqml:"gate"`
	}{}} {
		is.Failure(t, is.Err(exe.Add("gate", kind, state)), nil, `kqml:"gate,readonly"`)
	}
}
