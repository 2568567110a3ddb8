package database

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/compare"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A pattern is (NAME :key value ...): a query, or a row to store.
type pattern struct {
	name  string // name is as the client spelled it.
	terms []term
}

// A term is one keyword and what follows it.
type term struct {
	key        string // key is as the client spelled it, without its colon.
	comparison string // comparison is empty for a variable.
	value      kqml.Value
}

const maxTerms = 2000

func (t term) isVariable() bool { return t.comparison == "" }
func (t term) isOrdering() bool { return strings.ContainsAny(t.comparison, "<>") }

func isNull(v kqml.Value) bool { return v.IsZero() || v.Is("nil") }

func bad(format string, args ...any) error {
	return fault.Errorf(object.ErrBadArgument, format, args...)
}

func parsePattern(content kqml.Value) (p pattern, err error) {
	items := slices.Collect(content.Items())
	if len(items) == 0 || items[0].Kind() != kqml.KindWord || strings.HasPrefix(items[0].String(), ":") {
		return p, bad("expected (TABLE :column value ...), found %.80q", content)
	}
	p.name = items[0].String()
	p.terms, err = parseTerms(items[1:])
	return p, err
}

// parseRow takes a value that looks like a test for itself.
func parseRow(content kqml.Value) (pattern, error) {
	p, err := parsePattern(content)
	return p, cmp.Or(err, checkStorable(p.terms))
}

func parseTerms(items []kqml.Value) (terms []term, err error) {
	if len(items) > 2*maxTerms {
		return nil, fault.Errorf(object.ErrLimit, "too many keywords: the limit is %d", maxTerms)
	}
	for pair := range slices.Chunk(items, 2) {
		key, isKeyword := strings.CutPrefix(pair[0].String(), ":")
		if !isKeyword || key == "" {
			return nil, bad("expected a :keyword, found %.80s", pair[0])
		}
		if len(pair) == 1 {
			return nil, bad(":%.80s has no value", key)
		}
		terms = append(terms, term{key: key, comparison: "=", value: pair[1]})
	}
	return terms, nil
}

func looksLikeVariable(v kqml.Value) bool { return strings.HasPrefix(v.String(), "?") }

func checkStorable(terms []term) error {
	seen := map[string]bool{}
	for _, t := range terms {
		if seen[sqldb.Canonical(t.key)] {
			return bad(":%.80s is given twice", t.key)
		}
		if looksLikeVariable(t.value) {
			return bad(":%.80s: the variable %.80s cannot be stored; text goes in double quotes", t.key, t.value)
		}
		seen[sqldb.Canonical(t.key)] = true
	}
	return nil
}

func parseChanges(set kqml.Value) ([]term, error) {
	if set.Len() == 0 {
		return nil, bad(":set needs (:column value ...), found %.80s", set)
	}
	terms, err := parseTerms(slices.Collect(set.Items()))
	return terms, cmp.Or(err, checkStorable(terms))
}

func parseQuery(content kqml.Value) (p pattern, err error) {
	if p, err = parsePattern(content); err != nil {
		return p, err
	}
	for i := range p.terms {
		t := &p.terms[i]
		if head := t.value.At(0).String(); compare.OperatorOf(head) != 0 && t.value.Len() == 2 {
			t.comparison = head
			t.value = t.value.At(1)
		} else if head != "" && strings.Trim(head, "<>=!") == "" {
			return p, bad(":%.80s: %.80s is no test: write one of = != < <= > >=, and one value", t.key, t.value)
		} else if looksLikeVariable(t.value) {
			t.comparison = ""
		}
		switch {
		case t.isOrdering() && isNull(t.value):
			return p, bad(":%.80s: nothing is less or more than nil", t.key)
		case !t.isVariable() && looksLikeVariable(t.value):
			return p, bad(":%.80s: a test takes a value, not the variable %.80s", t.key, t.value)
		}
	}
	return p, nil
}

// shown returns the keys that an answer has, or nil for all: a query with variables
// is answered in its own form.
func (p pattern) shown() (keys []string) {
	if !slices.ContainsFunc(p.terms, term.isVariable) {
		return nil
	}
	seen := map[string]bool{}
	for _, t := range p.terms {
		if name := sqldb.Canonical(t.key); !seen[name] {
			keys = append(keys, t.key)
			seen[name] = true
		}
	}
	return keys
}

// ties returns the pairs of keys that share a variable, and so must be equal. A lone ?
// is a different one each time.
func (p pattern) ties() (pairs [][2]string) {
	first := map[string]string{}
	for _, t := range p.terms {
		name := fold.Case(t.value.String())
		if earlier, ok := first[name]; ok && t.isVariable() {
			pairs = append(pairs, [2]string{earlier, t.key})
		} else if t.isVariable() && name != "?" {
			first[name] = t.key
		}
	}
	return pairs
}
