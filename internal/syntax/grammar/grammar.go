// Package grammar is the reference definition of KQML's syntax, written with
// participle. It is far slower than the reader in package kqml, which is
// property-tested against it, and shares no code with it.
package grammar

import (
	"errors"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

type message struct {
	Verb       string      `parser:"Open @(Word | Keyword)"`
	Parameters []parameter `parser:"@@* Close"`
}

type parameter struct {
	Key   string `parser:"@Keyword"`
	Value value  `parser:"@@"`
}

type value struct {
	Word       *string   `parser:"  @(Word | Keyword)"`
	String     *string   `parser:"| @String"`
	List       bool      `parser:"| @Open"`
	Items      []value   `parser:"  @@* Close"`
	Quoted     *value    `parser:"| Quote @@"`
	Backquoted *template `parser:"| Backquote @@"`
}

// A template is a value inside a backquote, where commas are allowed.
type template struct {
	Word   *string    `parser:"  @(Word | Keyword)"`
	String *string    `parser:"| @String"`
	List   bool       `parser:"| @Open"`
	Items  []template `parser:"  @@* Close"`
	Mark   string     `parser:"| @(Quote | Backquote | Comma)"`
	Marked *template  `parser:"  @@"`
}

var parser = sync.OnceValue(func() *participle.Parser[message] {
	return participle.MustBuild[message](participle.Lexer(tokenizer{}), participle.UseLookahead(0))
})

// A Node is a parsed value. Kind is "word", "string" or "list", or the mark of
// a quotation, which then has one item.
type Node struct {
	Kind  string
	Text  string
	Items []Node
}

// An Error says where text leaves the grammar, and what was expected there.
type Error struct {
	Line, Column int
	What         string
}

func (e *Error) Error() string { return e.What }

// Parse reads text that holds one message. It refuses nesting beyond maxDepth
// before it descends, as participle would overflow the stack and end the
// process.
func Parse(text string, maxDepth int) (Node, error) {
	m, err := parse(text, maxDepth)
	if fault, ok := errors.AsType[participle.Error](err); ok {
		at := fault.Position()
		return Node{}, &Error{
			Line:   at.Line,
			Column: at.Column,
			What:   strings.NewReplacer("<", "", ">", "").Replace(fault.Message()),
		}
	}
	if err != nil {
		return Node{}, err
	}
	items := []Node{{Kind: "word", Text: m.Verb}}
	for _, p := range m.Parameters {
		items = append(items, Node{Kind: "word", Text: p.Key}, p.Value.node())
	}
	return Node{Kind: "list", Items: items}, nil
}

func parse(text string, maxDepth int) (*message, error) {
	tokens, err := tokenize(text)
	if err != nil {
		return nil, err
	}
	if err := checkDepth(tokens, maxDepth); err != nil {
		return nil, err
	}
	peeking, err := lexer.Upgrade(&tokenList{tokens})
	if err != nil {
		return nil, err
	}
	return parser().ParseFromLexer(peeking)
}

func (v value) node() Node {
	switch {
	case v.Quoted != nil:
		return Node{Kind: "'", Items: []Node{v.Quoted.node()}}
	case v.Backquoted != nil:
		return Node{Kind: "`", Items: []Node{v.Backquoted.node()}}
	}
	return plainNode(v.Word, v.String, v.Items)
}

func (t template) node() Node {
	if t.Marked != nil {
		return Node{Kind: t.Mark, Items: []Node{t.Marked.node()}}
	}
	return plainNode(t.Word, t.String, t.Items)
}

func plainNode[T interface{ node() Node }](word, text *string, items []T) Node {
	switch {
	case word != nil:
		return Node{Kind: "word", Text: *word}
	case text != nil:
		return Node{Kind: "string", Text: *text}
	}
	list := Node{Kind: "list"}
	for _, item := range items {
		list.Items = append(list.Items, item.node())
	}
	return list
}
