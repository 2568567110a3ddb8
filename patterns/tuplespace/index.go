package tuplespace

import (
	"container/list"
	"iter"
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// A key says that a tuple has an atom at a position, or after a keyword. Every tuple
// has the zero key.
type key struct {
	position int // from 1
	keyword  string
	atom     string
}

func atomOf(v kqml.Value) string {
	if v.Kind() == kqml.KindWord {
		return strings.ToLower(strings.ToUpper(v.String()))
	}
	return v.String()
}

func isKeyword(v kqml.Value) bool { return strings.HasPrefix(v.String(), ":") }

// keysOfTuple includes, once, every key of every template that the tuple matches.
func keysOfTuple(tuple kqml.Value) []key {
	keys, position, before := make([]key, 1, 8), 0, kqml.Value{}
	for item := range tuple.Items() {
		if position++; item.Kind() != kqml.KindList && !isKeyword(item) {
			atom := atomOf(item)
			keys = append(keys, key{position: position, atom: atom})
			if k := (key{keyword: atomOf(before), atom: atom}); isKeyword(before) && !slices.Contains(keys, k) {
				keys = append(keys, k)
			}
		}
		before = item
	}
	return keys
}

// keysOfTemplate starts with the zero key, and tends to end with the most telling one.
func keysOfTemplate(template kqml.Pattern) []key {
	keys, position, keyed, before := make([]key, 1, 4), 0, false, kqml.Value{}
	for item := range template.Value().Items() {
		switch position++; {
		case item.Is("&key"):
			keyed = true
		case !keyed && item.Is("."):
			return keys
		case item.Kind() == kqml.KindList || item.Is("*") || isKeyword(item):
		case keyed:
			keys = append(keys, key{keyword: atomOf(before), atom: atomOf(item)})
		default:
			keys = append(keys, key{position: position, atom: atomOf(item)})
		}
		before = item
	}
	return keys
}

// An index files things under keys, oldest first.
type index[T any] map[key]*list.List

// A filing is one place of one thing in an index.
type filing struct {
	key     key
	element *list.Element
}

func (x index[T]) add(k key, thing T) filing {
	if x[k] == nil {
		x[k] = list.New()
	}
	return filing{k, x[k].PushBack(thing)}
}

func (x index[T]) remove(f filing) {
	if x[f.key].Remove(f.element); x[f.key].Len() == 0 {
		delete(x, f.key)
	}
}

func (x index[T]) count(k key) int {
	if x[k] == nil {
		return 0
	}
	return x[k].Len()
}

func (x index[T]) under(k key) iter.Seq[T] {
	return func(yield func(T) bool) {
		if x[k] == nil {
			return
		}
		for e := x[k].Front(); e != nil && yield(e.Value.(T)); {
			e = e.Next()
		}
	}
}
