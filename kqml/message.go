package kqml

import (
	"iter"
	"strings"
)

// A Message is a verb followed by keyword parameters. Verbs and keywords keep
// their spelling and are compared ignoring case. Of a repeated parameter the
// first counts. The zero Message means "none".
type Message struct{ list Value }

// NewMessage returns a message with the given verb and, unless it is the zero
// Value, the given :content. A verb that is not a word is put between pipes.
func NewMessage(verb string, content Value) Message {
	if content.IsZero() {
		return Message{Value{"(" + asWord(verb) + ")"}}
	}
	return Message{Value{"(" + asWord(verb) + " :content " + content.text + ")"}}
}

// Message returns v as a message, or a [*SyntaxError] if it has another shape.
func (v Value) Message() (Message, error) { return ParseMessage(v.text) }

// Value returns m as a list, to be embedded in another message.
func (m Message) Value() Value { return m.list }

// IsZero reports whether m is the zero Message.
func (m Message) IsZero() bool { return m.list.IsZero() }

// String returns m as KQML text.
func (m Message) String() string { return m.list.text }

// Verb returns the performative, as it was spelled.
func (m Message) Verb() string {
	verb, _ := cut(m.list.inside())
	return verb
}

// Is reports whether m has the given verb.
func (m Message) Is(verb string) bool { return Value{m.Verb()}.Is(verb) }

// WithoutPackage returns m without the Lisp package prefix that its verb may have, so
// that (common-lisp-user::ping) becomes (ping).
func (m Message) WithoutPackage() Message {
	verb := m.Verb()
	colon := strings.LastIndexByte(verb, ':')
	hasPrefix := colon > 0 && colon < len(verb)-1 && verb[0] != ':' && !strings.Contains(verb, "|")
	if !hasPrefix || !isWord(verb[colon+1:]) {
		return m
	}
	return Message{Value{"(" + m.list.text[len("(")+colon+1:]}}
}

// Params yields the parameters in order, each keyword with its colon.
func (m Message) Params() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		_, rest := cut(m.list.inside())
		for rest != "" {
			var key, value string
			key, rest = cut(rest)
			value, rest = cut(rest)
			if !yield(key, Value{value}) {
				return
			}
		}
	}
}

// Get returns the parameter with the given keyword, or the zero Value. The
// colon is optional.
func (m Message) Get(key string) Value {
	key = keyword(key)
	for k, value := range m.Params() {
		if strings.EqualFold(k, key) {
			return value
		}
	}
	return Value{}
}

// Content returns the :content parameter.
func (m Message) Content() Value { return m.Get(Content) }

// With returns a copy of m in which the parameter has the given value: in its
// old place if it had one, and otherwise last. The zero Value removes it.
// The zero Message stays as it is.
func (m Message) With(key string, value Value) Message {
	if m.IsZero() {
		return m
	}
	key = keyword(key)
	if text := m.list.text; !value.IsZero() && m.Get(key).IsZero() {
		return Message{Value{text[:len(text)-1] + " " + key + " " + value.text + ")"}}
	}
	var b strings.Builder
	b.Grow(len(m.list.text) + len(key) + len(value.text) + 2)
	add := func(key string, value Value) {
		if !value.IsZero() {
			b.WriteByte(' ')
			b.WriteString(key)
			b.WriteByte(' ')
			b.WriteString(value.text)
		}
	}
	b.WriteByte('(')
	b.WriteString(m.Verb())
	for k, old := range m.Params() {
		if strings.EqualFold(k, key) {
			old = value
			value = Value{}
		}
		add(k, old)
	}
	add(key, value)
	b.WriteByte(')')
	return Message{Value{b.String()}}
}

// keyword spells key as a word that starts with a colon.
func keyword(key string) string {
	if key == Content || key == Sender || key == Receiver || isWord(key) && key[0] == ':' {
		return key
	}
	return ":" + asWord(strings.TrimPrefix(key, ":"))
}

// MarshalText returns m as KQML text, for logs and JSON.
func (m Message) MarshalText() ([]byte, error) { return m.list.MarshalText() }

// UnmarshalText parses KQML text. Empty text gives the zero Message.
func (m *Message) UnmarshalText(text []byte) (err error) {
	*m = (Message{})
	if len(text) > 0 {
		*m, err = ParseMessage(string(text))
	}
	return err
}

// MarshalKQML embeds m as a list.
func (m Message) MarshalKQML() (Value, error) { return m.list, nil }

// UnmarshalKQML takes an embedded message. The word nil gives the zero Message.
func (m *Message) UnmarshalKQML(v Value) (err error) {
	*m = (Message{})
	if !v.Is("nil") {
		*m, err = v.Message()
	}
	return err
}
