package facilitation

import (
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/lean"
	"github.com/bondkqml/bond/kqml"
)

// An index files subscriptions under the verb and the head of the :content that
// their patterns demand, so that a message meets only those that might match.
type index struct {
	filed lean.Map[indexKey, *lean.List[*subscription]]
	// vague counts the subscriptions that leave the verb or head open, to save
	// looking for them.
	vague int
}

// An indexKey holds folded words. An empty one stands for any.
type indexKey struct{ verb, head string }

func keyOf(p kqml.Pattern) indexKey {
	return indexKey{fold.Case(p.Head()), fold.Case(p.Param(kqml.Content).Head())}
}

func (k indexKey) vagueness() int {
	if k.verb == "" || k.head == "" {
		return 1
	}
	return 0
}

func (x *index) add(s *subscription) {
	key := keyOf(s.pattern)
	if x.filed.Get(key) == nil {
		x.filed.Set(key, new(lean.List[*subscription]))
	}
	x.filed.Get(key).Add(s)
	x.vague += key.vagueness()
}

func (x *index) remove(s *subscription) {
	if s.removed {
		return
	}
	key := keyOf(s.pattern)
	s.removed = true
	x.vague -= key.vagueness()
	filed := x.filed.Get(key)
	filed.Left()
	if filed.Len() == 0 {
		x.filed.Delete(key)
	}
}

// candidates appends the subscriptions that might match.
func (x *index) candidates(dst []*subscription, verb, head string) []*subscription {
	if head != "" {
		dst = x.filed.Get(indexKey{verb, head}).AppendTo(dst)
	}
	if x.vague == 0 {
		return dst
	}
	if head != "" {
		dst = x.filed.Get(indexKey{"", head}).AppendTo(dst)
	}
	dst = x.filed.Get(indexKey{verb, ""}).AppendTo(dst)
	return x.filed.Get(indexKey{}).AppendTo(dst)
}

// here returns the subscriptions that were made at this executable.
func (x *index) here() (all []*subscription) {
	for _, filed := range x.filed.All() {
		all = filed.AppendTo(all)
	}
	return slices.DeleteFunc(all, func(s *subscription) bool { return s.remote != "" })
}
