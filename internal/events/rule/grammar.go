package rule

import (
	"errors"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/syntax/parsing"
)

// Both are checked before the parser runs, which has no limit of its own.
const (
	maxLength = 4096
	maxDepth  = 32 // maxDepth bounds nested parentheses, and signs or negations in a row.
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
	Args    []*sum       `parser:"  ('(' @@ (',' @@)* ')')?"` // A field with arguments is a function's name.
	Group   *disjunction `parser:"| '(' @@ ')'"`
}

// In a field, a hyphen before a letter is part of the name, as in unit-price.
const fieldName = `[\pL_][\pL\pN_]*(?:-\pL[\pL\pN_]*)*`

var (
	space = lexer.Rule{Name: "space", Pattern: `\s+`}
	stray = lexer.Rule{Name: "Stray", Pattern: `&&|\|\||.`}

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
	tokens, err := checkedTokens(parser.Lexer(), text)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.ParseString("", text)
	_, isRule := any(parsed).(*ruleSyntax)
	if fault, ok := errors.AsType[*participle.UnexpectedTokenError](err); ok {
		return nil, parsing.Errorf(fault.Position(), "%s", explain(fault.Unexpected, tokens, isRule))
	}
	if fault, ok := errors.AsType[participle.Error](err); ok {
		return nil, parsing.Errorf(fault.Position(), "%s", fault.Message())
	}
	return parsed, err
}

// commonMistakes are what people write for something else.
var commonMistakes = map[string]string{
	"=": "write == to compare", "&&": "write and", "||": "write or",
	`"`: "this string is never closed", "'": "this string is never closed",
	"“": curly, "”": curly, "‘": curly, "’": curly,
	"\u00A0": "this is a no-break space; write a plain one",
}

const curly = `this is a curly quote; write a straight one (")`

// checkedTokens returns the tokens of a text, unless they show a mistake by themselves.
func checkedTokens(tokens lexer.Definition, text string) ([]lexer.Token, error) {
	lex, err := tokens.Lex("", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	all, err := lexer.ConsumeAll(lex)
	depth := 0
	prefixes := 0
	for _, t := range all {
		switch word := fold.Case(t.Value); word {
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
			return nil, parsing.Errorf(t.Pos, "the rule is nested too deeply: the limit is %d levels", maxDepth)
		}
		if slip := commonMistakes[t.Value]; slip != "" {
			return nil, parsing.Errorf(t.Pos, "%s", slip)
		}
		if strings.ToValidUTF8(t.Value, "") != t.Value {
			return nil, parsing.Errorf(t.Pos, "these bytes are not UTF-8")
		}
	}
	return all, err
}
