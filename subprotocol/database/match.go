package database

import (
	"time"

	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// matcher tests objects as SQL tests rows. A missing property is nil.
func (p pattern) matcher() func(stored) bool {
	ties := p.ties()
	return func(o stored) bool {
		for _, t := range p.terms {
			if !t.holds(o.get(t.key)) {
				return false
			}
		}
		for _, keys := range ties {
			equality := term{comparison: "=", value: o.get(keys[0])}
			if !equality.holds(o.get(keys[1])) {
				return false
			}
		}
		return true
	}
}

// holds tests a value against the term. Values that cannot be compared are unequal.
func (t term) holds(v kqml.Value) bool {
	if t.isVariable() {
		return true
	}
	order, ok := orderValues(v, t.value)
	if !ok {
		return t.comparison == "!="
	}
	return compare.OperatorOf(t.comparison).Holds(order)
}

// orderValues orders numbers by value, times by instant, and other words and strings by their text.
// A number is equal to a string only if it is spelled so, and a list only to its like.
func orderValues(a, b kqml.Value) (order int, ok bool) {
	x := a.Text()
	y := b.Text()
	switch {
	case isNull(a) || isNull(b):
		return 0, isNull(a) && isNull(b)
	case a.Kind() > kqml.KindString || b.Kind() > kqml.KindString:
		return 0, a == b
	case x == y:
		return 0, true
	}
	if isNumber(a) || isNumber(b) {
		return compare.Order(comparand(a), comparand(b))
	}
	if s, err := time.Parse(time.RFC3339, x); err == nil {
		if t, err := time.Parse(time.RFC3339, y); err == nil {
			return s.Compare(t), true
		}
	}
	return compare.Order(compare.String(x), compare.String(y))
}

// comparand reads a word or a string as a number if it spells one, and otherwise as text.
func comparand(v kqml.Value) compare.Value {
	if isNumber(v) {
		return compare.Decimal(v.String())
	}
	return compare.String(v.Text())
}

func isNumber(v kqml.Value) bool { return sqldb.IsNumber(v.String()) }
