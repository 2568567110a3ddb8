package shape

import (
	"iter"
	"reflect"
	"slices"

	"github.com/bondkqml/bond/internal/syntax/exact"
	"github.com/bondkqml/bond/kqml"
)

// An unknown field is a keyword in a stored text for which the type has no field.
// Every stored text in this file has been unmarshalled without an error.

// Unknown returns the path of an unknown field in stored, such as items.discount,
// or "" if there is none. A type with a form of its own has none.
func (s *Shape) Unknown(stored kqml.Value) string {
	switch {
	case s.HasOwnForm() || stored.Kind() != kqml.KindList:
	case s.goType.Kind() == reflect.Pointer:
		return s.elem.Unknown(stored)
	case s.key != nil:
		for key, value := range pairs(stored) {
			if path := s.key.Unknown(key); path != "" {
				return path
			}
			if path := s.elem.Unknown(value); path != "" {
				return path
			}
		}
	case s.elem != nil:
		for item := range stored.Items() {
			if path := s.elem.Unknown(item); path != "" {
				return path
			}
		}
	case s.goType.Kind() == reflect.Struct:
		if own := s.unknownParams(stored); len(own) > 0 {
			return own[0].String()[1:]
		}
		return s.NestedUnknown(stored)
	}
	return ""
}

// NestedUnknown is like [Shape.Unknown], but passes over those at the top level
// of a struct.
func (s *Shape) NestedUnknown(stored kqml.Value) string {
	if s.HasOwnForm() {
		return ""
	}
	for keyword, value := range stored.Params() {
		f := s.field(keyword)
		if f == nil {
			continue
		}
		if path := f.shape.Unknown(value); path != "" {
			return join(f.Name, path)
		}
	}
	return ""
}

// unknownParams returns the keywords and values of a struct's own unknown fields.
func (s *Shape) unknownParams(stored kqml.Value) []kqml.Value {
	var params []kqml.Value
	for keyword, value := range stored.Params() {
		if s.field(keyword) == nil {
			params = append(params, kqml.Word(keyword), value)
		}
	}
	return params
}

// pairs yields the entries of a map, in either form that kqml.Unmarshal takes.
func pairs(list kqml.Value) iter.Seq2[kqml.Value, kqml.Value] {
	return func(yield func(key, value kqml.Value) bool) {
		var keyword kqml.Value
		for item := range list.Items() {
			more := true
			switch {
			case !keyword.IsZero():
				more = yield(kqml.Word(keyword.String()[1:]), item)
				keyword = kqml.Value{}
			case item.Kind() == kqml.KindList:
				more = yield(item.At(0), item.At(1))
			default:
				keyword = item
			}
			if !more {
				return
			}
		}
	}
}

// A Change is one value in three texts. A text is zero where the value is absent.
type Change struct {
	Stored kqml.Value // as it was loaded, with its unknown fields
	Before kqml.Value // as this program wrote it then
	After  kqml.Value // as this program writes it now
}

// Keep returns a struct's After with the unknown fields of its Stored. Those at
// the top level are always kept. A nested one is kept if the record that holds
// it is unchanged, as it may describe the others. If one cannot be kept, dropped
// is its path.
func (s *Shape) Keep(c Change) (kept kqml.Value, dropped string) {
	var params []kqml.Value
	for _, f := range s.fields {
		value, dropped := f.shape.keepNested(Change{c.Stored.Get(f.Name), c.Before.Get(f.Name), c.After.Get(f.Name)})
		if dropped != "" {
			return kqml.Value{}, join(f.Name, dropped)
		}
		if !value.IsZero() {
			params = append(params, kqml.Word(":"+f.Name), value)
		}
	}
	return kqml.List(append(params, s.unknownParams(c.Stored)...)...), ""
}

func (s *Shape) keepNested(c Change) (kept kqml.Value, dropped string) {
	unknown := s.Unknown(c.Stored)
	switch {
	case unknown == "":
		return c.After, ""
	case c.After == c.Before:
		return c.Stored, ""
	case c.After.Kind() != kqml.KindList:
		return kqml.Value{}, unknown
	case s.goType.Kind() == reflect.Pointer:
		return s.elem.keepNested(c)
	case s.key != nil:
		return s.keepInMap(c)
	case s.elem != nil:
		return s.keepInList(c)
	case len(s.unknownParams(c.Stored)) > 0:
		return kqml.Value{}, unknown
	}
	return s.Keep(c)
}

// keepInMap follows each record by its key.
func (s *Shape) keepInMap(c Change) (kept kqml.Value, dropped string) {
	before := map[kqml.Value]kqml.Value{}
	for key, value := range pairs(c.Before) {
		before[key] = value
	}
	after := slices.Collect(c.After.Items())
	places := map[kqml.Value]int{}
	for i, pair := range after {
		places[pair.At(0)] = i
	}
	for key, stored := range pairs(c.Stored) {
		if unknown := s.key.Unknown(key); unknown != "" {
			return kqml.Value{}, unknown // this program cannot tell such keys apart
		}
		unknown := s.elem.Unknown(stored)
		if unknown == "" {
			continue
		}
		key = s.key.respell(key)
		i, found := places[key]
		if !found {
			return kqml.Value{}, unknown
		}
		value, dropped := s.elem.keepNested(Change{stored, before[key], after[i].At(1)})
		if dropped != "" {
			return kqml.Value{}, dropped
		}
		after[i] = kqml.List(key, value)
	}
	return kqml.List(after...), ""
}

// respell returns a stored value as this program writes it, or the zero Value.
func (s *Shape) respell(stored kqml.Value) kqml.Value {
	variable := reflect.New(s.goType).Interface()
	if kqml.Unmarshal(stored, variable) != nil {
		return kqml.Value{}
	}
	spelled, _ := kqml.Marshal(exact.Form{Value: variable}) // zero after an error
	return spelled
}

// keepInList follows each record to where it now lies.
func (s *Shape) keepInList(c Change) (kept kqml.Value, dropped string) {
	stored := slices.Collect(c.Stored.Items())
	before := slices.Collect(c.Before.Items())
	after := slices.Collect(c.After.Items())
	places := follow(before, after)
	for i, item := range stored {
		unknown := s.elem.Unknown(item)
		if unknown == "" {
			continue
		}
		j, found := places[i]
		if !found {
			return kqml.Value{}, unknown
		}
		after[j], dropped = s.elem.keepNested(Change{item, before[i], after[j]})
		if dropped != "" {
			return kqml.Value{}, dropped
		}
	}
	return kqml.List(after...), ""
}

// follow maps the index of an item in before to its index in after. It leaves
// out an item that has gone, or that cannot be told from one that has.
func follow(before, after []kqml.Value) map[int]int {
	was := indexes(before)
	now := indexes(after)
	places := map[int]int{}
	for text, from := range was {
		to := now[text]
		moved := slices.ContainsFunc(from, func(i int) bool { return i >= len(after) || after[i] != text })
		for rank, i := range from {
			switch {
			case !moved:
				places[i] = i
			case len(to) >= len(from): // items that look alike keep their order
				places[i] = to[rank]
			case len(after) == len(before) && (after[i] == text || was[after[i]] == nil): // edited in place
				places[i] = i
			}
		}
	}
	return places
}

func indexes(items []kqml.Value) map[kqml.Value][]int {
	found := map[kqml.Value][]int{}
	for i, item := range items {
		found[item] = append(found[item], i)
	}
	return found
}
