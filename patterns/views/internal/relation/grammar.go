package relation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/syntax/parsing"
)

// Both are checked before the parser runs, which has no limit of its own.
const (
	maxLength = 64 << 10
	maxDepth  = 32
)

type selectSyntax struct {
	Items []*itemSyntax `parser:"'select' @@ (',' @@)*"`
	First *tableSyntax  `parser:"'from' @@"`
	Joins []*joinSyntax `parser:"@@*"`
	Where *orSyntax     `parser:"('where' @@)? ';'?"`
}

type itemSyntax struct {
	Column *columnSyntax `parser:"@@"`
	Alias  name          `parser:"('as'? (?! 'from') @(Name | Quoted))?"`
}

type columnSyntax struct {
	Pos   lexer.Position
	Parts []name `parser:"(?! 'from') @(Name | Quoted | '*') ('.' @(Name | Quoted | '*'))?"`
}

type tableSyntax struct {
	Pos    lexer.Position
	Source name `parser:"@(Name | Quoted)"`
	Table  name `parser:"('.' @(Name | Quoted))?"`
	Alias  name `parser:"('as'? (?! 'inner' | 'join' | 'on' | 'where') @(Name | Quoted))?"`
}

type joinSyntax struct {
	Table *tableSyntax `parser:"(',' | 'inner' 'join' | 'join') @@"`
	On    *orSyntax    `parser:"('on' @@)?"`
}

type orSyntax struct {
	Terms []*andSyntax `parser:"@@ ('or' @@)*"`
}

type andSyntax struct {
	Terms []*testSyntax `parser:"@@ ('and' @@)*"`
}

type testSyntax struct {
	Pos      lexer.Position
	Nots     []string         `parser:"@'not'*"`
	Group    *orSyntax        `parser:"( '(' @@ ')'"`
	Left     *operandSyntax   `parser:"| @@"`
	Relation string           `parser:"  ( @Relation"`
	Right    *operandSyntax   `parser:"    @@"`
	Is       []string         `parser:"  | 'is' @'not'? @'null'"`
	Not      bool             `parser:"  | @'not'?"`
	In       []*operandSyntax `parser:"    ( 'in' '(' @@ (',' @@)* ')'"`
	Between  []*operandSyntax `parser:"    | 'between' @@ 'and' @@ ) )? )"`
}

type operandSyntax struct {
	Word   string        `parser:"  @(Number | 'true' | 'false' | 'null')"`
	String string        `parser:"| @String"`
	Column *columnSyntax `parser:"| @@"`
}

// A name has lost its quotes.
type name string

func (n *name) Capture(tokens []string) error {
	text := tokens[0]
	if strings.ContainsAny(text[:1], "\"`") {
		text = unquote(text)
	}
	*n = name(text)
	return nil
}

func unquote(quoted string) string {
	mark := quoted[:1]
	return strings.ReplaceAll(quoted[1:len(quoted)-1], mark+mark, mark)
}

// There is no arithmetic, so a name may have the hyphens and the @ of an object's.
var tokens = lexer.MustSimple([]lexer.SimpleRule{
	{Name: "space", Pattern: `\s+|--[^\n]*|(?s:/\*.*?\*/)`},
	{Name: "Number", Pattern: `-?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?`},
	{Name: "String", Pattern: `'(?:''|[^'])*'`},
	{Name: "Quoted", Pattern: "\"(?:\"\"|[^\"])+\"|`(?:``|[^`])+`"},
	{Name: "Name", Pattern: `[\pL_][\pL\pN_$]*(?:[-@][\pL\pN_]+)*`},
	{Name: "Relation", Pattern: `==?|!=|<>|<=|>=|<|>`},
	{Name: "Stray", Pattern: `\|\||.`},
})

var parser = sync.OnceValue(func() *participle.Parser[selectSyntax] {
	return participle.MustBuild[selectSyntax](participle.Lexer(tokens), participle.CaseInsensitive("Name"), participle.UseLookahead(1))
})

func parse(text string) (*selectSyntax, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("the query is too long: the limit is %d bytes", maxLength)
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("the query is not UTF-8")
	}
	if err := checkTokens(text); err != nil {
		return nil, err
	}
	parsed, err := parser().ParseString("", text)
	if fault, ok := errors.AsType[*participle.UnexpectedTokenError](err); ok && fault.Unexpected.EOF() {
		return nil, errorAt(fault.Position(), "the query ends too soon; %s", outline)
	} else if ok {
		return nil, errorAt(fault.Position(), "did not expect %.40q here; %s", fault.Unexpected.Value, outline)
	} else if fault, ok := errors.AsType[participle.Error](err); ok {
		return nil, errorAt(fault.Position(), "something is missing here; %s", outline)
	}
	return parsed, err
}

const (
	outline = "a view is SELECT columns FROM source JOIN source ON a = b WHERE condition"
	curly   = "this is a curly quote; write a straight one"
)

var (
	commonMistakes = map[string]string{
		`"`: "this name is empty or never closed", "'": "this string is never closed", "\u00A0": "this is a no-break space; write a plain one",
		"“": curly, "”": curly, "‘": curly, "’": curly,
	}

	// unsupported is SQL that no policy can maintain, or that the grammar lacks, by its first one or two tokens.
	unsupported = map[string]string{
		"left join": "LEFT JOIN", "left outer": "LEFT JOIN", "right join": "RIGHT JOIN", "right outer": "RIGHT JOIN",
		"full join": "FULL JOIN", "full outer": "FULL JOIN", "outer join": "OUTER JOIN", "cross join": "CROSS JOIN", "natural": "NATURAL JOIN",
		"using (": "JOIN with USING", "group by": "GROUP BY", "having": "HAVING", "order by": "ORDER BY", "limit": "LIMIT", "distinct": "DISTINCT",
		"union": "UNION", "intersect": "INTERSECT", "except": "EXCEPT", "with": "WITH", "( select": "a subquery", "exists (": "a subquery",
		"like": "LIKE", "case": "CASE", "+": "arithmetic", "-": "arithmetic", "/": "arithmetic", "%": "arithmetic", "||": "concatenation",
		"is true": "IS TRUE", "is false": "IS FALSE", "ilike": "ILIKE", ": :": "a cast",
	}
	beforeGroups = []string{"select", "from", "join", "on", "where", "and", "or", "not", "in", "between"}
)

// checkTokens refuses what the parser would explain badly: deep nesting, common mistakes, and SQL that
// views do not support.
func checkTokens(text string) error {
	lex, err := tokens.LexString("", text)
	if err != nil {
		return err
	}
	all, err := lexer.ConsumeAll(lex)
	if err != nil {
		return err
	}
	depth := 0
	for i, t := range all[:len(all)-1] {
		word := fold.Case(t.Value)
		next := fold.Case(all[i+1].Value)
		depth += map[string]int{"(": 1, ")": -1}[word]
		isName := t.Type == tokens.Symbols()["Name"] && !slices.Contains(beforeGroups, word)
		isOperand := isName || t.Type == tokens.Symbols()["Number"]
		isBeforeOperator := next == "*" || strings.HasPrefix(next, "-")
		if isOperand && isBeforeOperator && unsupported[word] == "" {
			t = all[i+1]
			word = "-"
		}
		switch feature := unsupported[word] + unsupported[word+" "+next]; {
		case depth > maxDepth:
			return errorAt(t.Pos, "the query is nested too deeply: the limit is %d levels", maxDepth)
		case commonMistakes[word] != "":
			return errorAt(t.Pos, "%s", commonMistakes[word])
		// A column may have any name.
		case i > 0 && all[i-1].Value == "." && word != "-":
		case feature != "":
			return errorAt(t.Pos, "%s is not supported: a view selects, projects and makes inner joins", feature)
		case next == "(" && isName:
			return errorAt(t.Pos, "%.40s() is not supported: a view has no functions or aggregates", t.Value)
		case (word == "date" || word == "timestamp") && strings.HasPrefix(next, "'"):
			return errorAt(t.Pos, "write the string alone, without %s", t.Value)
		}
	}
	return nil
}

func errorAt(at lexer.Position, format string, args ...any) error {
	err := parsing.Errorf(at, format, args...)
	err.Subject = "the query"
	return err
}
