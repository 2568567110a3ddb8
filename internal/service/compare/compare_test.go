package compare_test

import (
	"testing"

	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func word(text string) compare.Value { return compare.Of(kqml.Word(text)) }

func TestOrder(t *testing.T) {
	for _, c := range []struct {
		a, b compare.Value
		want int
	}{
		{word("9"), word("10"), -1},
		{word("5"), word("5.0"), 0},
		{word("9007199254740992"), word("9007199254740993"), -1},
		{word("Pisa"), compare.String("pisa"), 0},
		{compare.String("Pisa"), compare.String("pisa"), -1},
		{compare.Decimal("0.1"), compare.Decimal("0.10000000000000000001"), -1},
		{compare.Decimal("1e400"), compare.Decimal("1e401"), -1},
		{compare.Decimal("1.50"), compare.Decimal("15e-1"), 0},
	} {
		order, ok := compare.Order(c.a, c.b)
		reversed, _ := compare.Order(c.b, c.a)
		if !ok || order != c.want || reversed != -c.want {
			t.Errorf("%v and %v give %d, %v, and %d when reversed; want %d", c.a, c.b, order, ok, reversed, c.want)
		}
	}
}

func TestOrderLeavesUnlikeValuesToTheCaller(t *testing.T) {
	for _, other := range []compare.Value{word("abc"), compare.String("5"), compare.Of(kqml.List()), {}} {
		_, ok := compare.Order(word("5"), other)
		is.Equal(t, ok, false)
	}
}

func TestOperators(t *testing.T) {
	for symbol, want := range map[string][3]bool{
		"=":  {false, true, false},
		"!=": {true, false, true},
		"<":  {true, false, false},
		"<=": {true, true, false},
		">":  {false, false, true},
		">=": {false, true, true},
		"~":  {},
	} {
		o := compare.OperatorOf(symbol)
		is.Equal(t, [3]bool{o.Holds(-1), o.Holds(0), o.Holds(1)}, want)
	}
}
