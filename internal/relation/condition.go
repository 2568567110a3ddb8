package relation

import (
	"cmp"
	"strings"
	"time"

	"github.com/alecthomas/participle/v2/lexer"

	"github.com/bondkqml/bond/internal/sqldb"
	"github.com/bondkqml/bond/kqml"
)

type operator uint8

const (
	compare operator = iota
	isNull
	not
	and
	or
)

// An outcome is a set of the ways in which a comparison can come out.
type outcome uint8

const (
	less outcome = 1 << iota
	equal
	greater
)

var relations = map[string]outcome{
	"=": equal, "==": equal, "<>": less | greater, "!=": less | greater, "<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

type condition struct {
	op    operator
	reads Set
	terms []*condition

	left, right operand
	wanted      outcome
	ofTimes     bool
}

type field struct{ source, column int }

type operand struct {
	field
	literal kqml.Value
	form    sqldb.Form
	text    string // as the query has it
}

func (o operand) constant() bool { return !o.literal.IsZero() }

func (o operand) reads() Set {
	if o.constant() {
		return 0
	}
	return SetOf(o.source)
}

func (o operand) in(t Tuple) kqml.Value {
	if o.constant() {
		return o.literal
	}
	return t[o.source].Cells[o.column]
}

// A verdict is SQL's truth. In this order, AND is the least and OR the greatest.
type verdict int8

const (
	no verdict = iota - 1
	unknown
	yes
)

func verdictOf(holds bool) verdict {
	if holds {
		return yes
	}
	return no
}

func (c *condition) test(t Tuple) verdict {
	switch c.op {
	case isNull:
		return verdictOf(null(c.left.in(t)))
	case compare:
		a, b := c.left.in(t), c.right.in(t)
		if null(a) || null(b) {
			return unknown
		}
		return verdictOf(c.wanted&(less<<(order(a, b, c.ofTimes)+1)) != 0)
	case not:
		return -c.terms[0].test(t)
	}
	settled := verdictOf(c.op == or)
	result := -settled
	for _, term := range c.terms {
		if v := term.test(t); v == settled {
			return v
		} else if v == unknown {
			result = unknown
		}
	}
	return result
}

func combine(op operator, terms ...*condition) *condition {
	if len(terms) == 1 && op != not {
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
	return combineEach(or, s.Terms, func(s *andSyntax) (*condition, error) { return combineEach(and, s.Terms, b.negation) })
}

func (b binder) negation(s *testSyntax) (*condition, error) {
	c, err := b.predicate(s)
	if inverted := s.Not || len(s.Is) == 2; err == nil && inverted != (len(s.Nots)%2 == 1) {
		c = combine(not, c)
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
	against := func(wanted outcome, syntax *operandSyntax) (*condition, error) {
		right, err := b.operand(s.Pos, syntax)
		if err != nil {
			return nil, err
		}
		return comparison(s.Pos, left, wanted, right)
	}
	switch {
	case s.Right != nil:
		return against(relations[s.Relation], s.Right)
	case s.Is != nil:
		return &condition{op: isNull, left: left, reads: left.reads()}, nil
	case s.In != nil:
		return combineEach(or, s.In, func(item *operandSyntax) (*condition, error) { return against(equal, item) })
	case s.Between != nil:
		return combineEach(and, []int{0, 1}, func(i int) (*condition, error) { return against(relations[[]string{">=", "<="}[i]], s.Between[i]) })
	}
	return against(less|greater, &operandSyntax{Word: "false"})
}

func (b binder) operand(at lexer.Position, s *operandSyntax) (operand, error) {
	switch word := strings.ToLower(s.Word); {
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

func comparison(at lexer.Position, left operand, wanted outcome, right operand) (*condition, error) {
	ofTimes := left.form == sqldb.Instant || right.form == sqldb.Instant
	ofDates := left.form == sqldb.Date || right.form == sqldb.Date
	for _, o := range []*operand{&left, &right} {
		if t, ok := sqldb.ParseTime(o.literal.Text()); ofTimes && ok {
			o.literal, o.form = kqml.String(t.UTC().Format(time.RFC3339Nano)), sqldb.Instant
		} else if ofDates && o.constant() && o.form == sqldb.Text && (!ok || len(o.literal.Text()) != len(time.DateOnly)) {
			return nil, errorAt(at, "%.40s is no date: write one as '2026-01-31'", o.text)
		}
	}
	asText := ofDates && (left.form == sqldb.Text || right.form == sqldb.Text)
	if a, b := families[left.form], families[right.form]; a != "" && b != "" && a != b && !asText {
		return nil, errorAt(at, "cannot compare %s, which is %s, with %s, which is %s", left.text, a, right.text, b)
	} else if cmp.Or(a, b) == families[sqldb.Binary] && wanted != equal && wanted != less|greater {
		return nil, errorAt(at, "%s is bytes, which have no order", left.text)
	}
	return &condition{op: compare, left: left, right: right, wanted: wanted, ofTimes: ofTimes, reads: left.reads() | right.reads()}, nil
}
