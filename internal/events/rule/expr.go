package rule

import (
	"cmp"
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/syntax/parsing"
	"github.com/bondkqml/bond/kqml"
)

// This file turns syntax into expressions in a normal form.

type operator uint8

const (
	opLiteral operator = iota
	opField
	opAdd
	opSubtract
	opMultiply
	opDivide
	opAbs
	opMin
	opMax
	opDistance
	opPoint // A point can only be an argument of distance.
	opEqual // This and the later operators give truths.
	opUnequal
	opLess
	opAtMost
	opNot
	opAnd
	opOr
)

var symbols = []string{opAdd: "+", "-", "*", "/", "abs", "min", "max", "distance", "point", "==", "!=", "<", "<=", "not", "and", "or"}

type expr struct {
	op    operator
	args  []*expr
	value value          // value is set for a literal.
	key   string         // key is the normal form, which for a field is its dotted name.
	pos   lexer.Position // pos is set for a field or a call.
}

func literal(v value) *expr { return &expr{op: opLiteral, value: v, key: v.key()} }

// apply makes an expression in normal form. It turns > into <, flattens nested ands and ors, and sorts
// arguments whose order does not matter.
func apply(symbol string, args ...*expr) *expr {
	if symbol[0] == '>' {
		symbol = "<" + symbol[1:]
		args = []*expr{args[1], args[0]}
	}
	e := &expr{op: operator(slices.Index(symbols, symbol))}
	for _, arg := range args {
		if arg.op == e.op && e.op >= opAnd {
			e.args = append(e.args, arg.args...)
		} else {
			e.args = append(e.args, arg)
		}
	}
	if slices.Contains([]operator{opAdd, opMultiply, opEqual, opUnequal, opAnd, opOr}, e.op) {
		slices.SortFunc(e.args, func(a, b *expr) int { return strings.Compare(a.key, b.key) })
	}
	parts := []string{symbol}
	for _, arg := range e.args {
		parts = append(parts, arg.key)
	}
	e.key = "(" + strings.Join(parts, " ") + ")"
	return e
}

// A term is syntax that gives an expression. With asCondition, it is an error if
// that could never be true or false.
type term interface {
	build(asCondition bool) (*expr, error)
}

// whole builds a complete expression, and checks that its points are where they may be.
func (d *disjunction) whole(asCondition bool) (*expr, error) {
	e, err := d.build(asCondition)
	if err != nil {
		return nil, err
	}
	return e, e.checkPoints(false)
}

func (d *disjunction) build(asCondition bool) (*expr, error) { return join("or", d.Terms, asCondition) }

func (c *conjunction) build(asCondition bool) (*expr, error) {
	return join("and", c.Terms, asCondition)
}

func join[T term](symbol string, terms []T, asCondition bool) (_ *expr, err error) {
	if len(terms) == 1 {
		return terms[0].build(asCondition)
	}
	args := make([]*expr, len(terms))
	for i, t := range terms {
		if args[i], err = t.build(true); err != nil {
			return nil, err
		}
	}
	return apply(symbol, args...), nil
}

func (n *negation) build(asCondition bool) (*expr, error) {
	if n.Negated != nil {
		e, err := n.Negated.build(true)
		if err != nil {
			return nil, err
		}
		return apply("not", e), nil
	}
	if n.Right != nil {
		return chain(n.Left, []string{n.Relation}, []*sum{n.Right})
	}
	e, err := n.Left.build(false)
	if err == nil && asCondition && !e.mayBeCondition() {
		return nil, parsing.Errorf(n.Pos, "this is a value, not a condition: compare it with something")
	}
	return e, err
}

func (e *expr) mayBeCondition() bool {
	return e.op == opField || e.op >= opEqual || e.value.Kind == compare.KindBoolean
}

func (s *sum) build(bool) (*expr, error) { return chain(s.First, s.Signs, s.Rest) }

func (p *product) build(bool) (*expr, error) { return chain(p.First, p.Signs, p.Rest) }

// chain applies operators from the left.
func chain[T term](first T, signs []string, rest []T) (*expr, error) {
	left, err := first.build(false)
	for i, t := range rest {
		right, later := t.build(false)
		if err = cmp.Or(err, later); err == nil {
			left = apply(signs[i], left, right)
		}
	}
	return left, err
}

func (o *operand) build(bool) (*expr, error) {
	switch field := fold.Case(o.Field); {
	case o.Negated != nil:
		e, err := o.Negated.build(false)
		if err != nil {
			return nil, err
		}
		if e.value.isNumber() {
			return literal(calculate(opSubtract, integer(0), e.value)), nil
		}
		return apply("-", literal(integer(0)), e), nil
	case o.Group != nil:
		return o.Group.build(false)
	case o.Args != nil:
		return o.call(field)
	case o.String != "":
		return literal(value(compare.String(unquote(o.String)))), nil
	case o.Number != "":
		if v := valueOf(kqml.Word(o.Number)); v.isNumber() {
			return literal(v), nil
		}
		return nil, parsing.Errorf(o.Pos, "%s is too large a number", o.Number)
	case field == "true" || field == "false":
		return literal(boolean(field == "true")), nil
	case field == "and" || field == "or" || field == "not":
		return nil, parsing.Errorf(o.Pos, "expected a number, a string, a field or (, found %q", o.Field)
	default:
		return &expr{op: opField, key: field, pos: o.Pos}, nil
	}
}

// unquote reads a string as KQML does: a backslash makes the next byte literal.
func unquote(quoted string) string {
	var text []byte
	for i := 1; i < len(quoted)-1; i++ {
		if quoted[i] == '\\' {
			i++
		}
		text = append(text, quoted[i])
	}
	return string(text)
}
