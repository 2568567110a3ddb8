package kqml

import (
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Kind is one of the forms that a [Value] can have.
type Kind uint8

// The kinds of value. KindNone is that of the zero Value.
const (
	KindNone Kind = iota
	KindWord
	KindString
	KindList
	KindQuotation
)

// A Value is one KQML expression. The zero Value means "absent"; inside a list
// it is written as the word nil. Two values are == if they are spelled alike.
type Value struct{ text string }

// Word returns the word s. Text that would not read back as exactly that word,
// such as "two words" or "a)", becomes a string instead.
func Word(s string) Value {
	if isWord(s) {
		return Value{s}
	}
	return String(s)
}

// String returns the string s, with U+FFFD for any bytes that are not UTF-8.
func String(s string) Value {
	s = strings.ToValidUTF8(s, string(utf8.RuneError))
	return Value{string(appendQuoted(nil, s, '"'))}
}

// Int returns n as a word.
func Int(n int64) Value { return Value{strconv.FormatInt(n, 10)} }

// List returns the list of the given items.
func List(items ...Value) Value {
	size := 2
	for _, item := range items {
		size += len(item.text) + 1
	}
	var b strings.Builder
	b.Grow(size)
	b.WriteByte('(')
	for i, item := range items {
		if i > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(item.orNil())
	}
	b.WriteByte(')')
	return Value{b.String()}
}

func (v Value) orNil() string {
	if v.text == "" {
		return "nil"
	}
	return v.text
}

// Kind returns the form of v.
func (v Value) Kind() Kind {
	if v.text == "" {
		return KindNone
	}
	switch v.text[0] {
	case '(':
		return KindList
	case '"':
		return KindString
	case '\'', '`':
		return KindQuotation
	}
	return KindWord
}

// IsZero reports whether v is absent.
func (v Value) IsZero() bool { return v.text == "" }

// String returns v as KQML text on one line, apart from line feeds in strings.
func (v Value) String() string { return v.text }

// Clone returns a copy of v that does not keep alive the message that v was
// taken from. Use it before storing a small part of a large message.
func (v Value) Clone() Value { return Value{strings.Clone(v.text)} }

// Text returns the characters of a string, and the KQML text of anything else.
func (v Value) Text() string {
	if v.Kind() != KindString {
		return v.text
	}
	return unescape(v.text[1 : len(v.text)-1])
}

// Is reports whether v is the given word, ignoring case.
func (v Value) Is(word string) bool {
	return v.Kind() == KindWord && (v.text == word || strings.EqualFold(v.text, word))
}

// Int returns the integer that v spells, if it spells one.
func (v Value) Int() (int64, bool) {
	n, err := strconv.ParseInt(v.text, 10, 64)
	return n, err == nil
}

// Float returns the decimal number that v spells, if it spells one.
func (v Value) Float() (float64, bool) {
	if !isDecimal(v.text) {
		return 0, false
	}
	f, err := strconv.ParseFloat(v.text, 64)
	return f, err == nil
}

// isDecimal keeps words such as inf, nan and 0x10 away from ParseFloat.
func isDecimal(s string) bool {
	for _, c := range []byte(s) {
		isDigit := '0' <= c && c <= '9'
		isSign := c == '+' || c == '-'
		if !isDigit && !isSign && c != '.' && c != 'e' && c != 'E' {
			return false
		}
	}
	return true
}

// Quoted returns what a quotation quotes. It fails for any other value, and for
// a backquote with commas in it, which mean nothing outside.
func (v Value) Quoted() (Value, bool) {
	if v.Kind() != KindQuotation {
		return Value{}, false
	}
	inner, err := Parse(v.text[1:])
	return inner, err == nil
}

// Items yields the elements of a list, and nothing for any other value.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for rest := v.inside(); rest != ""; {
			var item string
			item, rest = cut(rest)
			if !yield(Value{item}) {
				return
			}
		}
	}
}

// Len returns the number of elements of a list, and 0 for any other value.
func (v Value) Len() int {
	n := 0
	for range v.Items() {
		n++
	}
	return n
}

// At returns element i of a list, or the zero Value if there is none.
func (v Value) At(i int) Value {
	for item := range v.Items() {
		if i == 0 {
			return item
		}
		i--
	}
	return Value{}
}

// Params yields the keyword and value pairs of a list such as (add :n 2), each
// keyword with its colon. Elements that belong to no pair are passed over.
func (v Value) Params() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for rest := v.inside(); rest != ""; {
			var key, value string
			key, rest = cut(rest)
			if key[0] != ':' || rest == "" {
				continue
			}
			value, rest = cut(rest)
			if !yield(key, Value{value}) {
				return
			}
		}
	}
}

// Get returns the first parameter with the given keyword, or the zero Value.
// Case is ignored and the colon is optional.
func (v Value) Get(key string) Value {
	key = strings.TrimPrefix(key, ":")
	for k, value := range v.Params() {
		if strings.EqualFold(k[1:], key) {
			return value
		}
	}
	return Value{}
}

// inside returns the text between a list's parentheses.
func (v Value) inside() string {
	if v.Kind() != KindList {
		return ""
	}
	return v.text[1 : len(v.text)-1]
}

// MarshalText returns v as KQML text, for logs and JSON.
func (v Value) MarshalText() ([]byte, error) { return []byte(v.text), nil }

// UnmarshalText parses KQML text. Empty text gives the zero Value.
func (v *Value) UnmarshalText(text []byte) (err error) {
	*v = (Value{})
	if len(text) > 0 {
		*v, err = Parse(string(text))
	}
	return err
}
