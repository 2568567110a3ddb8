package rule

import (
	"math"

	"github.com/bondkqml/bond/internal/base/logic"
	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/syntax/parsing"
	"github.com/bondkqml/bond/kqml"
)

const maxCoordinates = 8

// arities holds the least and the most arguments of each function.
var arities = map[string][2]int{"abs": {1, 1}, "min": {2, 2}, "max": {2, 2}, "distance": {2, 2}, "point": {1, maxCoordinates}}

func (o *operand) call(name string) (_ *expr, err error) {
	switch arity, known := arities[name]; {
	case !known:
		return nil, parsing.Errorf(o.Pos, "there is no function %s: there are abs, distance, max, min and point", o.Field)
	case len(o.Args) < arity[0]:
		return nil, parsing.Errorf(o.Pos, "%s has too few arguments: it needs %d", name, arity[0])
	case len(o.Args) > arity[1]:
		return nil, parsing.Errorf(o.Pos, "%s has too many arguments: the most is %d", name, arity[1])
	}
	args := make([]*expr, len(o.Args))
	for i, arg := range o.Args {
		if args[i], err = arg.build(false); err != nil {
			return nil, err
		}
		if !args[i].mayBeNumber() {
			return nil, parsing.Errorf(arg.First.First.Pos, "%s needs a number here", name)
		}
	}
	e := apply(name, args...)
	e.pos = o.Pos
	return e, nil
}

func (e *expr) mayBeNumber() bool { return e.op < opEqual && (e.op != opLiteral || e.value.isNumber()) }

func (e *expr) checkPoints(allowed bool) error {
	if e.op == opPoint && !allowed {
		return parsing.Errorf(e.pos, "a point can only be an argument of distance")
	}
	for _, arg := range e.args {
		if err := arg.checkPoints(e.op == opDistance); err != nil {
			return err
		}
	}
	return nil
}

func (e *expr) call(s *subject) value {
	if e.op == opDistance {
		var a, b point
		e.args[0].point(s, &a)
		e.args[1].point(s, &b)
		return distance(&a, &b)
	}
	a := e.args[0].eval(s)
	b := e.args[len(e.args)-1].eval(s)
	if e.op == opAbs {
		b = calculate(opSubtract, integer(0), a)
	}
	switch {
	case !a.isNumber() || !b.isNumber():
		return value{}
	case (relate(compare.Less, a, b) == logic.True) == (e.op == opMin):
		return a
	}
	return b
}

// A point has no coordinates if it was made of something that is not a point.
type point struct {
	n  int
	at [maxCoordinates]float64
}

func (p *point) add(v value) bool {
	if !v.isNumber() || p.n == maxCoordinates {
		p.n = 0
		return false
	}
	p.at[p.n] = v.Real
	p.n++
	return true
}

// pointOf reads a number, a list of numbers, or one with keywords, as in (:x 1 :y 2).
func pointOf(v kqml.Value) (p point) {
	if v.Kind() != kqml.KindList {
		p.add(valueOf(v))
	}
	for item := range v.Items() {
		if item.String()[0] != ':' && !p.add(valueOf(item)) {
			break
		}
	}
	return p
}

// point evaluates an expression as a point. p must be empty.
func (e *expr) point(s *subject, p *point) {
	switch {
	case e.op == opField && s.self != nil:
		*p = s.located(e.key).point
	case e.op == opField:
		*p = pointOf(lookUp(s.event, e.key))
	case e.op != opPoint:
		p.add(e.eval(s))
	default:
		for _, arg := range e.args {
			if !p.add(arg.eval(s)) {
				return
			}
		}
	}
}

func distance(a, b *point) value {
	if a.n == 0 || a.n != b.n {
		return value{}
	}
	sum := 0.0
	for i := range a.n {
		sum += (a.at[i] - b.at[i]) * (a.at[i] - b.at[i])
	}
	return number(math.Sqrt(sum))
}
