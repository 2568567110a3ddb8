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
	position int // position counts from 1.
	keyword  string
	atom     string
}

// atomOf gives the same text for words that [strings.EqualFold] takes for equal. Lower case alone
// would keep apart letters such as s and ſ.
func atomOf(v kqml.Value) string {
	if v.Kind() == kqml.KindWord {
		return strings.ToLower(strings.ToUpper(v.String()))
	}
	return v.String()
}

func isKeyword(v kqml.Value) bool { return strings.HasPrefix(v.String(), ":") }

// keysOfTuple includes, once, every key of every template that the tuple matches.
func keysOfTuple(tuple kqml.Value) []key {
	keys := make([]key, 1, 8)
	position := 0
	before := kqml.Value{}
	for item := range tuple.Items() {
		position++
		if item.Kind() != kqml.KindList && !isKeyword(item) {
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
	keys := make([]key, 1, 4)
	position := 0
	keyed := false
	before := kqml.Value{}
	for item := range template.Value().Items() {
		position++
		switch {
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

// An indexEntry is one place of one thing in an index.
type indexEntry struct {
	key     key
	element *list.Element
}

func (x index[T]) add(k key, thing T) indexEntry {
	if x[k] == nil {
		x[k] = list.New()
	}
	return indexEntry{k, x[k].PushBack(thing)}
}

func (x index[T]) remove(f indexEntry) {
	x[f.key].Remove(f.element)
	if x[f.key].Len() == 0 {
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
		for e := x[k].Front(); e != nil; e = e.Next() {
			if !yield(e.Value.(T)) {
				return
			}
		}
	}
}
