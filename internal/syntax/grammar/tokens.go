package grammar

import (
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// The tokens are regular, apart from #n"..., which is why participle's own
// lexers will not do.
const (
	space lexer.TokenType = iota + 1
	open
	closed
	quote
	backquote
	comma
	keyword
	word
	quotedString
	countedString
)

const wordPart = `(?:[^ \t\n\r\f\v()"'\x60#|]|\|(?:[^|\\]|\\.)*\|)`

// rules are tried in order.
var rules = []struct {
	kind    lexer.TokenType
	name    string
	pattern *regexp.Regexp
}{
	{space, "Space", anchored(`[ \t\n\r\f\v]+`)},
	{open, "Open", anchored(`\(`)},
	{closed, "Close", anchored(`\)`)},
	{quote, "Quote", anchored(`'`)},
	{backquote, "Backquote", anchored("`")},
	{comma, "Comma", anchored(`,`)},
	{keyword, "Keyword", anchored(`:` + wordPart + `*`)},
	{word, "Word", anchored(wordPart + `+`)},
	{quotedString, "String", anchored(`"(?:[^"\\]|\\.)*"`)},
	{countedString, "Count", anchored(`#[0-9]+"`)},
}

var escape = regexp.MustCompile(`(?s)\\(.)`)

func anchored(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?s)^` + pattern) }

func tokenize(text string) ([]lexer.Token, error) {
	at := lexer.Position{Line: 1, Column: 1}
	if !utf8.ValidString(text) {
		return nil, participle.Errorf(at, "expected UTF-8")
	}
	var tokens []lexer.Token
	for text != "" {
		token, size, err := firstToken(text, at)
		if err != nil {
			return nil, err
		}
		if token.Type != space {
			tokens = append(tokens, token)
		}
		at.Advance(text[:size])
		text = text[size:]
		if (token.Type == word || token.Type == keyword) && strings.IndexAny(text[:min(1, len(text))], "'`#") == 0 {
			return nil, participle.Errorf(at, "expected the word to end before %q", text[:1])
		}
	}
	return append(tokens, lexer.EOFToken(at)), nil
}

func firstToken(text string, at lexer.Position) (token lexer.Token, size int, err error) {
	for _, rule := range rules {
		match := rule.pattern.FindString(text)
		if match == "" {
			continue
		}
		token = lexer.Token{Type: rule.kind, Value: match, Pos: at}
		size = len(match)
		switch rule.kind {
		case quotedString:
			token.Value = escape.ReplaceAllString(match[1:size-1], "$1")
		case countedString:
			count, err := strconv.Atoi(match[1 : size-1])
			rest := []rune(text[size:])
			if err != nil || count > len(rest) {
				return token, 0, participle.Errorf(at, "expected as many characters as the count says")
			}
			token.Type = quotedString
			token.Value = string(rest[:count])
			size += len(token.Value)
		}
		return token, size, nil
	}
	return token, 0, participle.Errorf(at, "expected a word, a string or a parenthesis")
}

// checkDepth counts lists and quotation marks alike.
func checkDepth(tokens []lexer.Token, maxDepth int) error {
	var enclosing []lexer.TokenType
	for _, token := range tokens {
		switch token.Type {
		case open, quote, backquote, comma:
			enclosing = append(enclosing, token.Type)
			if len(enclosing) > maxDepth {
				return participle.Errorf(token.Pos, "expected at most %d levels", maxDepth)
			}
			continue
		case closed:
			enclosing = enclosing[:max(0, len(enclosing)-1)]
		}
		for len(enclosing) > 0 && enclosing[len(enclosing)-1] != open {
			enclosing = enclosing[:len(enclosing)-1]
		}
	}
	return nil
}

// tokenizer presents the rules to participle.
type tokenizer struct{}

func (tokenizer) Symbols() map[string]lexer.TokenType {
	symbols := map[string]lexer.TokenType{"EOF": lexer.EOF}
	for _, rule := range rules {
		symbols[rule.name] = rule.kind
	}
	return symbols
}

func (tokenizer) Lex(_ string, r io.Reader) (lexer.Lexer, error) {
	text, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	tokens, err := tokenize(string(text))
	return &tokenList{tokens}, err
}

// A tokenList ends with EOF, which it repeats.
type tokenList struct{ tokens []lexer.Token }

func (l *tokenList) Next() (lexer.Token, error) {
	token := l.tokens[0]
	if !token.EOF() {
		l.tokens = l.tokens[1:]
	}
	return token, nil
}
