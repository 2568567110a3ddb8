package database

import (
	"cmp"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// matcher tests objects as SQL tests rows. A missing property is nil.
func (p pattern) matcher() func(stored) bool {
	ties := p.ties()
	return func(o stored) bool {
		return !slices.ContainsFunc(p.terms, func(t term) bool { return !t.holds(o.get(t.key)) }) &&
			!slices.ContainsFunc(ties, func(keys [2]string) bool { return !term{comparison: "=", value: o.get(keys[0])}.holds(o.get(keys[1])) })
	}
}

func (t term) holds(v kqml.Value) bool {
	if t.isVariable() {
		return true
	}
	order, comparable := compare(v, t.value)
	if !comparable {
		return t.comparison == "!="
	}
	return slices.Contains(comparisons[t.comparison], order)
}

// compare orders numbers by value, times by instant, and other words and strings by
// their text. A number is equal to a string only if it is spelled so, and a list only to its like.
func compare(a, b kqml.Value) (order int, comparable bool) {
	x, y := a.Text(), b.Text()
	switch {
	case isNull(a) || isNull(b):
		return 0, isNull(a) && isNull(b)
	case a.Kind() > kqml.KindString || b.Kind() > kqml.KindString:
		return 0, a == b
	case x == y:
		return 0, true
	}
	if isNumber(a) || isNumber(b) {
		if m, n := sqldb.Exactly(a.String()), sqldb.Exactly(b.String()); m != nil && n != nil {
			return m.Cmp(n), true
		}
		return 0, false
	}
	if s, err := time.Parse(time.RFC3339, x); err == nil {
		if t, err := time.Parse(time.RFC3339, y); err == nil {
			return s.Compare(t), true
		}
	}
	return cmp.Compare(x, y), true
}

func isNumber(v kqml.Value) bool { return sqldb.IsNumber(v.String()) }
