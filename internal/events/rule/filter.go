// Package rule decides which events a subscription wants. A filter is a KQML
// pattern, or a rule:
//
//	rule cheap onAgvent quote, offer where price > 250 and seller.city == "Pisa"
//
// An event is (type :key value ...). A [Relation] is a bare expression in the same
// language, about two nodes. docs/pubsub.md describes the language.
package rule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/logic"
	"github.com/bondkqml/bond/kqml"
)

// A Filter is immutable, and safe for concurrent use.
type Filter struct {
	text, key string
	types     []string // types is folded and sorted, and is nil if any type will do.
	onAgvent  bool

	pattern   kqml.Pattern // pattern is zero for a rule.
	condition *expr        // condition is nil for a pattern.
}

var enclosedRule = regexp.MustCompile(`(?is)^(\s*)\((\s*rule\s+\S+\s+on(?:Agvent|Event)\s.*)\)\s*$`)

// Parse reads a rule, or a pattern if text is any other list or a star.
// The error for a rule gives the column.
func Parse(text string) (*Filter, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("the subscription is too long: the limit is %d bytes", maxLength)
	}
	text = enclosedRule.ReplaceAllString(strings.TrimPrefix(text, "\uFEFF"), "$1 $2")
	if start := strings.TrimSpace(text); start == "" {
		return nil, errors.New("the subscription is empty: write a pattern such as (quote . *), or a rule such as rule all onEvent quote")
	} else if start[0] == '(' || start == "*" {
		return parsePattern(text)
	}
	parsed, err := parse(ruleParser(), text)
	if err != nil {
		return nil, err
	}
	f := &Filter{
		text:      strings.TrimSpace(text),
		condition: literal(boolean(true)),
		onAgvent:  strings.EqualFold(parsed.On, "onAgvent"),
	}
	if parsed.Where != nil {
		if f.condition, err = parsed.Where.whole(true); err != nil {
			return nil, err
		}
	}
	for _, name := range parsed.Types {
		f.types = append(f.types, fold.Case(name))
	}
	slices.Sort(f.types)
	f.types = slices.Compact(f.types)
	f.key = strings.Join(f.types, ",") + " " + f.condition.key
	return f, nil
}

func parsePattern(text string) (*Filter, error) {
	v, err := kqml.Parse(text)
	if err != nil {
		return nil, err
	}
	f := &Filter{text: v.String(), key: normalPattern(v).String()}
	if f.pattern, err = kqml.CompilePattern(v); err != nil {
		return nil, err
	}
	if head := f.pattern.Head(); head != "" {
		f.types = []string{fold.Case(head)}
	}
	return f, nil
}

// normalPattern folds words, and sorts the pairs that follow &key.
func normalPattern(v kqml.Value) kqml.Value {
	if v.Kind() == kqml.KindWord {
		return kqml.Word(fold.Case(v.String()))
	}
	if v.Kind() != kqml.KindList {
		return v
	}
	var items []kqml.Value
	for item := range v.Items() {
		items = append(items, normalPattern(item))
	}
	if i := slices.Index(items, kqml.Word("&key")) + 1; i > 0 {
		pairs := slices.SortedFunc(slices.Chunk(items[i:], 2), func(a, b []kqml.Value) int { return strings.Compare(a[0].String(), b[0].String()) })
		items = append(items[:i:i], slices.Concat(pairs...)...)
	}
	return kqml.List(items...)
}

// String returns the filter as it was written.
func (f *Filter) String() string { return f.text }

// Key is the same for filters that differ only in a rule's name, case, spacing,
// parentheses, the spelling of numbers, or the order of things that have none.
// Filters with the same key match the same events.
func (f *Filter) Key() string { return f.key }

// Types returns, in lower case, the types that the filter can match, or nil for any.
// The slice must not be changed.
func (f *Filter) Types() []string { return f.types }

// OnAgvent reports whether the filter is a rule that says onAgvent. It matches the
// same events as one that says onEvent.
func (f *Filter) OnAgvent() bool { return f.onAgvent }

// Match reports whether the filter wants the event.
func (f *Filter) Match(event kqml.Value) bool {
	if f.types != nil && !slices.Contains(f.types, typeOf(event)) {
		return false
	}
	return f.accepts(&subject{event: event})
}

// accepts is Match for an event whose type is right.
func (f *Filter) accepts(s *subject) bool {
	if f.condition == nil {
		return f.pattern.Match(s.event)
	}
	return f.condition.test(s) == logic.True
}

func typeOf(event kqml.Value) string { return fold.Case(event.At(0).String()) }
