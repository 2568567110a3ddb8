package rule

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// Both are checked before the parser runs, which has no limit of its own.
const (
	maxLength = 4096
	maxDepth  = 32 // of parentheses, and of signs or negations in a row
)

type ruleSyntax struct {
	Name  string       `parser:"'rule' @Name"`
	On    string       `parser:"@On"`
	Types []string     `parser:"@Name (',' @Name)*"`
	Where *disjunction `parser:"(Where @@)?"`
}

type disjunction struct {
	Terms []*conjunction `parser:"@@ ('or' @@)*"`
}

type conjunction struct {
	Terms []*negation `parser:"@@ ('and' @@)*"`
}

type negation struct {
	Pos      lexer.Position
	Negated  *negation `parser:"  ('not' | '!') @@"`
	Left     *sum      `parser:"| @@"`
	Relation string    `parser:"  (@Relation"`
	Right    *sum      `parser:"  @@)?"`
}

type sum struct {
	First *product   `parser:"@@"`
	Signs []string   `parser:"(@('+' | '-')"`
	Rest  []*product `parser:"@@)*"`
}

type product struct {
	First *operand   `parser:"@@"`
	Signs []string   `parser:"(@('*' | '/')"`
	Rest  []*operand `parser:"@@)*"`
}

type operand struct {
	Pos     lexer.Position
	Negated *operand     `parser:"  '-' @@"`
	Number  string       `parser:"| @Number"`
	String  string       `parser:"| @String"`
	Field   string       `parser:"| @Field"`
	Args    []*sum       `parser:"  ('(' @@ (',' @@)* ')')?"` // if the field is a function's name
	Group   *disjunction `parser:"| '(' @@ ')'"`
}

// In a field, a hyphen before a letter is part of the name, as in unit-price.
const fieldName = `[\pL_][\pL\pN_]*(?:-\pL[\pL\pN_]*)*`

var (
	space, stray = lexer.Rule{Name: "space", Pattern: `\s+`}, lexer.Rule{Name: "Stray", Pattern: `&&|\|\||.`}

	conditionTokens = []lexer.Rule{
		space,
		{Name: "Number", Pattern: `(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?`},
		{Name: "String", Pattern: `(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`},
		{Name: "Field", Pattern: fieldName + `(?:\.` + fieldName + `)*`},
		{Name: "Relation", Pattern: `==|!=|<=|>=|<|>`},
		stray,
	}
)

var ruleParser = sync.OnceValue(func() *participle.Parser[ruleSyntax] {
	tokens := lexer.MustStateful(lexer.Rules{
		"Root": {
			space,
			{Name: "On", Pattern: `(?i)on(?:Agvent|Event)\b`},
			{Name: "Where", Pattern: `(?i)where\b`, Action: lexer.Push("Condition")},
			{Name: "Name", Pattern: `[\pL\pN_][\pL\pN_./:-]*`},
			stray,
		},
		"Condition": conditionTokens,
	})
	return participle.MustBuild[ruleSyntax](participle.Lexer(tokens), participle.CaseInsensitive("Name", "Field"), participle.UseLookahead(0))
})

var expressionParser = sync.OnceValue(func() *participle.Parser[disjunction] {
	tokens := lexer.MustStateful(lexer.Rules{"Root": conditionTokens})
	return participle.MustBuild[disjunction](participle.Lexer(tokens), participle.CaseInsensitive("Field"), participle.UseLookahead(0))
})

func parse[S any](parser *participle.Parser[S], text string) (*S, error) {
	if err := checkTokens(parser.Lexer(), text); err != nil {
		return nil, err
	}
	parsed, err := parser.ParseString("", text)
	_, isRule := any(parsed).(*ruleSyntax)
	if fault, ok := errors.AsType[*participle.UnexpectedTokenError](err); ok {
		return nil, errorAt(fault.Position(), "%s", explain(fault, isRule))
	} else if fault, ok := errors.AsType[participle.Error](err); ok {
		return nil, errorAt(fault.Position(), "%s", fault.Message())
	}
	return parsed, err
}

// slips are what people write for something else.
var slips = map[string]string{
	"=": "write == to compare", "&&": "write and", "||": "write or",
	`"`: "this string is never closed", "'": "this string is never closed",
	"“": curly, "”": curly, "‘": curly, "’": curly,
	"\u00A0": "this is a no-break space; write a plain one",
}

const curly = `this is a curly quote; write a straight one (")`

func checkTokens(tokens lexer.Definition, text string) error {
	lex, err := tokens.Lex("", strings.NewReader(text))
	if err != nil {
		return err
	}
	all, err := lexer.ConsumeAll(lex)
	depth, prefixes := 0, 0
	for _, t := range all {
		switch word := strings.ToLower(t.Value); word {
		case "(":
			depth++
		case ")":
			depth--
		case "-", "!", "not":
			prefixes++
		default:
			prefixes = 0
		}
		if depth > maxDepth || prefixes > maxDepth {
			return errorAt(t.Pos, "the rule is nested too deeply: the limit is %d levels", maxDepth)
		} else if slip := slips[t.Value]; slip != "" {
			return errorAt(t.Pos, "%s", slip)
		} else if strings.ToValidUTF8(t.Value, "") != t.Value {
			return errorAt(t.Pos, "these bytes are not UTF-8")
		}
	}
	return err
}

// expectations put into words how participle's messages go on after "expected".
var expectations = [][2]string{
	{`"rule"`, "rule NAME onEvent TYPE, or a pattern in parentheses"},
	{"<name> <on>", "the rule's name"},
	{"<on>", "onAgvent or onEvent"},
	{"<name>", "a type"},
	{`")"`, ")"},
	{"", "a number, a string, a field or ("},
}

func explain(fault *participle.UnexpectedTokenError, isRule bool) string {
	found := fmt.Sprintf("%q", fault.Unexpected.Value)
	if fault.Unexpected.EOF() {
		found = "the end of the rule"
	}
	_, expected, ok := strings.Cut(strings.TrimPrefix(fault.Message(), fmt.Sprintf("unexpected token %q", fault.Unexpected)), "(expected ")
	if !ok && fault.Position().Column == 1 && fault.Position().Line == 1 {
		if ok = true; isRule {
			expected = `"rule"`
		}
	}
	for _, e := range expectations {
		if ok && strings.HasPrefix(expected, e[0]) {
			return "expected " + e[1] + ", found " + found
		}
	}
	return "did not expect " + found + " here"
}

func errorAt(at lexer.Position, format string, args ...any) error {
	place := fmt.Sprintf("column %d", at.Column)
	if at.Line > 1 {
		place = fmt.Sprintf("line %d, %s", at.Line, place)
	}
	return fmt.Errorf("%s: %s", place, fmt.Sprintf(format, args...))
}
