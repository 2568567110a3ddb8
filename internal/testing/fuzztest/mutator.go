package fuzztest

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

func values(text string) []kqml.Value { return slices.Collect(kqml.MustParse(text).Items()) }

var (
	numbers = values(`(0 1 -1 2 -2 255 65536 2147483647 -2147483648 4294967296 9223372036854775806 9223372036854775807
		-9223372036854775808 18446744073709551615 0.5 -0.0 1e308 -1e308 5e-324 1e999)`)
	texts = values(`("" " " "0s" "1ns" "-1s" "2562047h" "0001-01-01T00:00:00Z" "9999-12-31T23:59:59Z" "NaN" "-Inf" "AA==" "@" "a@" "../x"
		"'" "(" "İ" "tcp://nowhere:1" "tcp://alpha:6200" "tls://alpha:6200" "ws://alpha:6200" "nats://nowhere")`)
	oddities = append(values(`(nil t () (()) (nil) (:a) * ?x &key : @ || |a b| 'a resident facilitator (a . *) $a.b)`),
		kqml.Word(strings.Repeat("long", 300)), kqml.String("\x00\n"), kqml.MustParse(strings.Repeat("(", 500)+strings.Repeat(")", 500)))
	verbs = values(`(ask-one ask-all ask-if achieve request tell reply error sorry deny subscribe unsubscribe discard stream-all standby
		generator next rest ready eos insert delete-one delete-all register unregister advertise forward broadcast)`)
)

// A mutator changes the structure of a value, which stays KQML.
type mutator struct {
	*rand.Rand
	word   kqml.Value   // the fuzzer's own
	donors []kqml.Value // other messages of the scene
}

func (m *mutator) pick(from []kqml.Value) kqml.Value { return from[m.IntN(len(from))] }

func (m *mutator) spoil(v kqml.Value) kqml.Value {
	for range 1 + m.IntN(2)*m.IntN(3) {
		content := v.Get(kqml.Content)
		switch message, err := v.Message(); {
		case err != nil || content.IsZero():
			v = m.within(v)
		case m.IntN(12) == 0:
			v = kqml.List(slices.Replace(slices.Collect(v.Items()), 0, 1, m.pick(verbs))...)
		case m.IntN(8) == 0:
			v = m.within(v)
		default:
			v = message.With(kqml.Content, m.change(kqml.Content, content)).Value()
		}
	}
	return v
}

func isKeyword(v kqml.Value) bool { return strings.HasPrefix(v.String(), ":") }

// change changes v, which follows key, or a part of it.
func (m *mutator) change(key string, v kqml.Value) kqml.Value {
	if v.Len() > 0 && m.IntN(4+strings.Count(v.String(), " ")) > 0 {
		return m.within(v)
	}
	n, isNumber := v.Float()
	switch choice := m.IntN(10); {
	case choice < 4 && isNumber, choice == 0:
		return m.pick(numbers)
	case choice < 6 && isNumber:
		return kqml.Int(int64(n) + m.Int64N(7) - 3)
	case choice < 3 && v.Kind() == kqml.KindString:
		return m.changeText(v.Text())
	case choice < 5 && v.Kind() == kqml.KindString, choice == 1:
		return m.pick(texts)
	case choice < 8:
		return m.borrow(key)
	case choice == 8 || m.IntN(2) == 0:
		return m.pick(oddities)
	}
	return m.word
}

// within changes the items of a list.
func (m *mutator) within(v kqml.Value) kqml.Value {
	items := slices.Collect(v.Items())
	if len(items) == 0 {
		return kqml.List(m.change("", v))
	}
	i := m.index(items)
	start, key := i, ""
	if i > 0 && isKeyword(items[i-1]) {
		start = i - 1
		key = items[i-1].String()
	}
	switch m.IntN(16 + 2*strings.Count(items[i].String(), " ")) {
	case 0, 1, 2:
		items = slices.Delete(items, start, i+1)
	case 3:
		items = items[:start]
	case 4:
		items = slices.Insert(items, start, slices.Repeat(items[start:i+1], min(1<<m.IntN(8), 1+(16<<10)/len(v.String())))...)
	case 5:
		j := m.index(items)
		items[i], items[j] = items[j], items[i]
	case 6:
		for key, value := range m.part().Params() {
			items = append(items, kqml.Word(key), value)
		}
	default:
		items[i] = m.change(key, items[i])
	}
	return kqml.List(items...)
}

// index prefers large items, and passes over most keywords.
func (m *mutator) index(items []kqml.Value) (chosen int) {
	total := 0
	for i, item := range items {
		weight := 8 * (1 + strings.Count(item.String(), " "))
		if isKeyword(item) {
			weight = 1
		}
		total += weight
		if m.IntN(total) < weight {
			chosen = i
		}
	}
	return chosen
}

// changeText cuts a text or replaces one of its words, as it may be a rule or a script.
func (m *mutator) changeText(text string) kqml.Value {
	words := strings.Split(text, " ")
	if m.IntN(2) == 0 {
		return kqml.String(text[:m.IntN(len(text)+1)])
	}
	words[m.IntN(len(words))] = m.pick([]kqml.Value{m.pick(numbers), m.word, kqml.String(words[m.IntN(len(words))])}).Text()
	return kqml.String(strings.Join(words, " "))
}

// part returns any part of a donor.
func (m *mutator) part() kqml.Value {
	v := m.pick(m.donors)
	for v.Len() > 0 && m.IntN(4) > 0 {
		items := slices.Collect(v.Items())
		v = items[m.index(items)]
	}
	return v
}

// borrow prefers what has followed the same keyword elsewhere, which is likely to pass the first checks.
func (m *mutator) borrow(key string) kqml.Value {
	for range 100 {
		if v := m.part().Get(key); !v.IsZero() {
			return v
		}
	}
	return m.part()
}
