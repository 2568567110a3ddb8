package kqml

import (
	"errors"
	"fmt"
	"strings"
)

// Limits on a pattern, which keep the cost of a match in proportion.
const (
	maxPatternSize     = 64 << 10
	maxPatternElements = 256
)

// A Pattern matches values as a TRIPS subscription does:
//
//	word, "string"  a word ignoring case; a string exactly
//	*               any one value
//	(a b)           a list of that length, element by element
//	(a b . *)       a list that starts so
//	(a &key :k P)   a list that starts so and has a :k that matches P
//
// The zero Pattern matches nothing.
type Pattern struct {
	source Value
	items  []Pattern // items are the elements of a list that are matched by position.
	keys   []keyPattern
	open   bool // open says that the list may go on after its items.
}

type keyPattern struct {
	key   string
	value Pattern
}

// CompilePattern makes a pattern of v, which may have up to 256 elements in all
// and 64 KiB.
func CompilePattern(v Value) (Pattern, error) {
	if v.IsZero() {
		return Pattern{}, errors.New("the pattern is missing")
	}
	if len(v.text) > maxPatternSize {
		return Pattern{}, fmt.Errorf("the pattern is too long: the limit is %d bytes", maxPatternSize)
	}
	budget := maxPatternElements
	return compile(v.Clone(), &budget)
}

// MustPattern compiles text that is known to be a pattern, and panics otherwise.
func MustPattern(text string) Pattern {
	p, err := CompilePattern(MustParse(text))
	if err != nil {
		panic(err)
	}
	return p
}

func compile(v Value, budget *int) (Pattern, error) {
	*budget--
	if *budget < 0 {
		return Pattern{}, fmt.Errorf("the pattern is too long: the limit is %d elements", maxPatternElements)
	}
	p := Pattern{source: v}
	for rest := v.inside(); rest != ""; {
		var item string
		item, rest = cut(rest)
		tail, beyond := cut(rest)
		switch dotted := item == "." && tail != "" && beyond == ""; {
		case strings.EqualFold(item, "&key"):
			p.open = true
			return p, p.compileKeys(rest, budget)
		case dotted && tail == "*":
			p.open = true
			return p, nil
		case dotted && tail[0] == '(':
			more, err := compile(Value{tail}, budget)
			p.items = append(p.items, more.items...)
			p.keys = more.keys
			p.open = more.open
			return p, err
		}
		element, err := compile(Value{item}, budget)
		if err != nil {
			return p, err
		}
		p.items = append(p.items, element)
	}
	return p, nil
}

func (p *Pattern) compileKeys(rest string, budget *int) error {
	for rest != "" {
		var key, value string
		key, rest = cut(rest)
		if key[0] != ':' {
			return fmt.Errorf("in the pattern %s, expected a keyword after &key, found %s", excerpt(p.source.text), excerpt(key))
		}
		if rest == "" {
			return fmt.Errorf("in the pattern %s, %s has no value; write %[2]s * for any", excerpt(p.source.text), excerpt(key))
		}
		value, rest = cut(rest)
		compiled, err := compile(Value{value}, budget)
		if err != nil {
			return err
		}
		p.keys = append(p.keys, keyPattern{key, compiled})
	}
	return nil
}

// Value returns the pattern as it was written.
func (p Pattern) Value() Value { return p.source }

// String returns the pattern as KQML text.
func (p Pattern) String() string { return p.source.text }

// Match reports whether v fits the pattern. For a message, pass its Value.
func (p Pattern) Match(v Value) bool { return p.match(v) }

func (p *Pattern) match(v Value) bool {
	switch kind := p.source.Kind(); {
	case v.IsZero():
		return false
	case kind == KindWord:
		return p.source.text == "*" || v.Is(p.source.text)
	case kind != KindList:
		return v == p.source
	case v.Kind() != KindList:
		return false
	}
	rest := v.inside()
	for i := range p.items {
		var item string
		item, rest = cut(rest)
		if !p.items[i].match(Value{item}) {
			return false
		}
	}
	for i := range p.keys {
		if !p.keys[i].value.match(param(rest, p.keys[i].key)) {
			return false
		}
	}
	return p.open || rest == ""
}

// param finds a keyword's value in a sequence, as [Value.Get] does in a list.
func param(rest, key string) Value {
	for rest != "" {
		var found, value string
		found, rest = cut(rest)
		if found[0] == ':' {
			value, rest = cut(rest)
			if strings.EqualFold(found, key) {
				return Value{value}
			}
		}
	}
	return Value{}
}

// Head returns the word that every matching list starts with, or "" if there is
// no such word. With Param, it lets many patterns be indexed.
func (p Pattern) Head() string {
	if len(p.items) == 0 || p.items[0].source.Kind() != KindWord || p.items[0].source.text == "*" {
		return ""
	}
	return p.items[0].source.text
}

// Param returns the pattern that follows a keyword after &key, or the zero
// Pattern.
func (p Pattern) Param(key string) Pattern {
	for _, k := range p.keys {
		if strings.EqualFold(k.key, keyword(key)) {
			return k.value
		}
	}
	return Pattern{}
}

// MarshalKQML writes the pattern as it was written.
func (p Pattern) MarshalKQML() (Value, error) { return p.source, nil }

// UnmarshalKQML compiles a pattern.
func (p *Pattern) UnmarshalKQML(v Value) (err error) {
	*p, err = CompilePattern(v)
	return err
}
