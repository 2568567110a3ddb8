package facilitation

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/lean"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
)

// An advertIndex files each advert twice: where a query finds it, and where one that replaces it does.
type advertIndex struct {
	byTopic lean.Map[string, *lean.List[*advert]]
	byKey   lean.Map[advertKey, []*advert]
	added   uint64
}

type advertKey struct {
	party
	content uint64
}

var advertSeed = maphash.MakeSeed()

func keyOfAdvert(who party, template kqml.Message) advertKey {
	return advertKey{who, maphash.String(advertSeed, fold.Case(template.Content().String()))}
}

// topicOf returns the head of m's content, or "" unless that matches only itself.
func topicOf(m kqml.Message) string {
	head := fold.Case(m.Content().At(0).String())
	// The verb ask has several spellings.
	if !fields.IsName(head) || strings.HasPrefix(head, "ask") {
		return ""
	}
	return head
}

func (x *advertIndex) add(a *advert) {
	key := keyOfAdvert(a.party, a.template)
	topic := topicOf(a.template)
	if x.byTopic.Get(topic) == nil {
		x.byTopic.Set(topic, new(lean.List[*advert]))
	}
	x.added++
	a.serial = x.added
	x.byTopic.Get(topic).Add(a)
	x.byKey.Set(key, append(x.byKey.Get(key), a))
}

func (x *advertIndex) remove(key advertKey, pick func(*advert) bool) (removed []*advert) {
	rest := slices.DeleteFunc(x.byKey.Get(key), func(a *advert) bool {
		a.withdrawn = pick(a)
		if a.withdrawn {
			removed = append(removed, a)
			topic := topicOf(a.template)
			filed := x.byTopic.Get(topic)
			filed.Left()
			if filed.Len() == 0 {
				x.byTopic.Delete(topic)
			}
		}
		return a.withdrawn
	})
	x.byKey.Set(key, rest)
	if len(rest) == 0 {
		x.byKey.Delete(key)
	}
	return removed
}

// candidates returns the adverts that might cover the query, oldest first.
func (x *advertIndex) candidates(query kqml.Message) (found []*advert) {
	if topic := topicOf(query); topic != "" {
		found = x.byTopic.Get(topic).AppendTo(found)
		found = x.byTopic.Get("").AppendTo(found)
	} else {
		for _, filed := range x.byTopic.All() {
			found = filed.AppendTo(found)
		}
	}
	slices.SortFunc(found, func(a, b *advert) int { return cmp.Compare(a.serial, b.serial) })
	return found
}
