package relation

import (
	"cmp"
	"time"

	"github.com/alecthomas/participle/v2/lexer"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
)

// This file turns the syntax of a condition into a condition on the sources' columns.

// operatorOf reads a comparison. SQL has two ways to spell some of them.
func operatorOf(symbol string) compare.Operator {
	switch symbol {
	case "==":
		return compare.Equal
	case "<>":
		return compare.Unequal
	}
	return compare.OperatorOf(symbol)
}

func combine(op operator, terms ...*condition) *condition {
	if len(terms) == 1 && op != opNot {
		return terms[0]
	}
	c := &condition{op: op, terms: terms}
	for _, term := range terms {
		c.reads |= term.reads
	}
	return c
}

func combineEach[S any](op operator, parts []S, build func(S) (*condition, error)) (_ *condition, err error) {
	terms := make([]*condition, len(parts))
	for i, part := range parts {
		if terms[i], err = build(part); err != nil {
			return nil, err
		}
	}
	return combine(op, terms...), nil
}

func (b binder) or(s *orSyntax) (*condition, error) {
	return combineEach(opOr, s.Terms, func(s *andSyntax) (*condition, error) { return combineEach(opAnd, s.Terms, b.negation) })
}

func (b binder) negation(s *testSyntax) (*condition, error) {
	c, err := b.predicate(s)
	if inverted := s.Not || len(s.Is) == 2; err == nil && inverted != (len(s.Nots)%2 == 1) {
		c = combine(opNot, c)
	}
	return c, err
}

func (b binder) predicate(s *testSyntax) (*condition, error) {
	if s.Group != nil {
		return b.or(s.Group)
	}
	left, err := b.operand(s.Pos, s.Left)
	if err != nil {
		return nil, err
	}
	against := func(wanted compare.Operator, syntax *operandSyntax) (*condition, error) {
		right, err := b.operand(s.Pos, syntax)
		if err != nil {
			return nil, err
		}
		return comparison(s.Pos, left, wanted, right)
	}
	switch {
	case s.Right != nil:
		return against(operatorOf(s.Relation), s.Right)
	case s.Is != nil:
		return &condition{op: opIsNull, left: left, reads: left.reads()}, nil
	case s.In != nil:
		return combineEach(opOr, s.In, func(item *operandSyntax) (*condition, error) { return against(compare.Equal, item) })
	case s.Between != nil:
		from, err := against(compare.Greater|compare.Equal, s.Between[0])
		if err != nil {
			return nil, err
		}
		to, err := against(compare.Less|compare.Equal, s.Between[1])
		if err != nil {
			return nil, err
		}
		return combine(opAnd, from, to), nil
	}
	return against(compare.Unequal, &operandSyntax{Word: "false"})
}

func (b binder) operand(at lexer.Position, s *operandSyntax) (operand, error) {
	switch word := fold.Case(s.Word); {
	case s.String != "":
		return operand{literal: kqml.String(unquote(s.String)), form: sqldb.Text, text: s.String}, nil
	case word == "null":
		return operand{literal: kqml.Word("nil"), form: sqldb.Untyped, text: s.Word}, nil
	case word == "true" || word == "false":
		return operand{literal: kqml.Word(word), form: sqldb.Boolean, text: s.Word}, nil
	case word != "" && !sqldb.IsNumber(word):
		return operand{}, errorAt(at, "%.40s is too large a number", word)
	case word != "":
		return operand{literal: kqml.Word(word), form: sqldb.Number, text: s.Word}, nil
	case s.Column.Parts[len(s.Column.Parts)-1] == "*":
		return operand{}, errorAt(s.Column.Pos, "a condition cannot have a *")
	}
	found, err := b.lookUp(s.Column)
	if err != nil {
		return operand{}, err
	}
	c := b.column(found[0])
	return operand{field: found[0], form: c.Form, text: b.tables[found[0].source].label() + "." + c.Name}, nil
}

// families groups the forms that compare with each other. One that is not here compares with any.
var families = map[sqldb.Form]string{
	sqldb.Integer: "a number", sqldb.Decimal: "a number", sqldb.Number: "a number", sqldb.Boolean: "a number",
	sqldb.Text: "text", sqldb.Date: "a date", sqldb.Instant: "a time", sqldb.Binary: "bytes",
}

// comparison checks that two operands can be compared, and decides whether that is as times, dates or
// numbers.
func comparison(at lexer.Position, left operand, wanted compare.Operator, right operand) (*condition, error) {
	ofTimes := left.form == sqldb.Instant || right.form == sqldb.Instant
	ofDates := left.form == sqldb.Date || right.form == sqldb.Date
	for _, o := range []*operand{&left, &right} {
		if t, ok := sqldb.ParseTime(o.literal.Text()); ofTimes && ok {
			o.literal = kqml.String(t.UTC().Format(time.RFC3339Nano))
			o.form = sqldb.Instant
		} else if ofDates && o.constant() && o.form == sqldb.Text && (!ok || len(o.literal.Text()) != len(time.DateOnly)) {
			return nil, errorAt(at, "%.40s is no date: write one as '2026-01-31'", o.text)
		}
	}
	asText := ofDates && (left.form == sqldb.Text || right.form == sqldb.Text)
	a := families[left.form]
	b := families[right.form]
	areUnlike := a != "" && b != "" && a != b
	if areUnlike && !asText {
		return nil, errorAt(at, "cannot compare %s, which is %s, with %s, which is %s", left.text, a, right.text, b)
	}
	needsOrder := wanted != compare.Equal && wanted != compare.Unequal
	if cmp.Or(a, b) == families[sqldb.Binary] && needsOrder {
		return nil, errorAt(at, "%s is bytes, which have no order", left.text)
	}
	c := &condition{op: opCompare, left: left, right: right, wanted: wanted, reads: left.reads() | right.reads()}
	switch {
	case ofTimes:
		c.as = sqldb.Instant
	case ofDates:
		c.as = sqldb.Date
	case cmp.Or(a, b) == families[sqldb.Number]:
		c.as = sqldb.Number
	}
	return c, nil
}
