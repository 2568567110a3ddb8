package rule

import (
	"fmt"
	"slices"

	"github.com/alecthomas/participle/v2/lexer"

	"github.com/bondkqml/bond/internal/base/fold"
)

// explain says what should stand in the place of a token that the parser has refused. The parser
// tells that only in its message, so it is worked out from the tokens that it has accepted.
func explain(refused lexer.Token, all []lexer.Token, isRule bool) string {
	var accepted []string
	for _, t := range all {
		if t.Pos.Offset < refused.Pos.Offset {
			accepted = append(accepted, fold.Case(t.Value))
		}
	}
	found := fmt.Sprintf("%q", refused.Value)
	if refused.EOF() {
		found = "the end of the rule"
	}
	expected := expectedInExpression
	if isRule {
		expected = expectedInRule
	}
	if what := expected(accepted); what != "" {
		return "expected " + what + ", found " + found
	}
	return "did not expect " + found + " here"
}

// expectedInRule returns what must follow the first words of a rule, or "" if it may end there.
func expectedInRule(words []string) string {
	if where := slices.Index(words, "where"); where >= 0 {
		return expectedInExpression(words[where+1:])
	}
	switch {
	case len(words) == 0:
		return "rule NAME onEvent TYPE, or a pattern in parentheses"
	case len(words) == 1:
		return "the rule's name"
	case len(words) == 2:
		return "onAgvent or onEvent"
	case len(words) == 3 || words[len(words)-1] == ",":
		return "a type"
	}
	return ""
}

// expectedInExpression does the same for an expression, in which operands and operators take turns.
func expectedInExpression(words []string) string {
	needsOperand := true
	startsCondition := true // Anywhere else, "not" is the name of a field.
	depth := 0
	for _, word := range words {
		switch {
		case word == "(":
			depth++
			startsCondition = needsOperand // After an operand it opens a function's arguments.
			needsOperand = true
		case word == ")":
			depth--
		case !needsOperand:
			startsCondition = word == "and" || word == "or"
			needsOperand = true
		case word == "-":
			startsCondition = false
		default:
			needsOperand = startsCondition && (word == "not" || word == "!")
		}
	}
	switch {
	case needsOperand:
		return "a number, a string, a field or ("
	case depth > 0:
		return ")"
	}
	return ""
}
