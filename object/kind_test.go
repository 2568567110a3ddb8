package object_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

type capped struct {
	Max int `kqml:"max"`
	counter
}

func (c *capped) add(ctx context.Context, a amount) (int, error) {
	return c.counter.add(ctx, amount{min(a.N, c.Max-c.Value)})
}

func (c *capped) act(context.Context, cue) (string, error) { return "capped", nil }

func TestKindsExtend(t *testing.T) {
	kind := must(object.NewKind("capped", object.Handle(add, (*capped).add), object.Extends(counterKind), object.Handle(act, (*capped).act)))
	nearAndFar(t, func(t *testing.T, w *world, caller *object.Executable) {
		must(w.alpha.Add("capped", kind, &capped{Max: 10}))
		c := find(caller, "capped")
		equal(t, must(add.Call(w.ctx, c, amount{50})), 10)
		check(t, bump.Send(w.ctx, c, amount{5})) // inherited, so not capped
		equal(t, must(object.Get[int](w.ctx, c, "value")), 15)
		equal(t, fmt.Sprint(must(object.Get[[]string](w.ctx, c, "subprotocols"))), "[property-access counting acting]")
	})
}

func TestFaultyKindsAreRefused(t *testing.T) {
	handleAdd := object.Handle(add, (*counter).add)
	fails(t, second(object.NewKind("k", handleAdd)), nil, "counting only in part", "no handler for bump")
	fails(t, second(object.NewKind("k", object.Speaks(counting))), nil, "add, bump")
	fails(t, second(object.NewKind("k", handleAdd, handleAdd)), nil, "counting.add twice")
	fails(t, second(object.NewKind("two words")), nil, "cannot name a kind")
	fails(t, second(object.NewKind("k", object.Speaks(object.NewSubprotocol("acting")), object.Extends(puppetKind))), nil, "two subprotocols")

	odd := object.NewSubprotocol("odd")
	object.Ask[int, int](odd, "number")
	object.Ask[struct{ C chan int }, int](odd, "channel")
	object.Tell[amount](odd, "a) (b")
	object.Tell[amount](odd, "CHANNEL")
	fails(t, second(object.NewKind("k", object.Speaks(odd))), nil, "must be a plain struct", "field c", "cannot name", "declared twice")
}

func TestFaultyObjectsAreRefused(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		fails(t, second(w.alpha.Add("Counter", counterKind, &counter{})), object.ErrNameTaken)
		fails(t, second(w.alpha.Add("a@b", counterKind, &counter{})), nil, "cannot name an object")
		fails(t, second(w.alpha.Add("c", counterKind, counter{})), nil, "must point to a struct")
		fails(t, second(w.alpha.Add("c", counterKind, (*counter)(nil))), nil, "not be nil")
		fails(t, second(w.alpha.Add("c", counterKind, &puppet{})), nil, "neither is nor embeds")
	})
}

func TestOntologyTellsOperationsApart(t *testing.T) {
	answers := func(s *object.Subprotocol, name string) object.Option {
		return object.HandleFunc(object.Ask[amount, kqml.Symbol](s, name),
			func(context.Context, amount) (kqml.Symbol, error) { return kqml.Symbol(s.Name()), nil })
	}
	left, right := object.NewSubprotocol("left"), object.NewSubprotocol("right")
	kind := must(object.NewKind("both", answers(left, "who"), answers(right, "who"), answers(right, "get")))
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		both := must(w.alpha.Add("both", kind, &counter{})).Shadow()
		for question, want := range map[string]string{
			"(ask-one :ontology RIGHT :content (who))": "right",
			"(ask-one :content (get :n 1))":            "right",
			"(ask-one :content (get value))":           "(value 0)",
		} {
			equal(t, must(both.Ask(w.ctx, message(question))).Content().String(), want)
		}
		fails(t, second(both.Ask(w.ctx, message("(ask-one :content (who))"))), object.ErrUnknownOperation, "left and right", ":ontology")
	})
}
