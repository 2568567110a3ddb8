package kqml

import (
	"errors"
	"io"
	"strings"
)

// A Writer prints messages, each followed by a line feed.
type Writer struct {
	// Pretty spreads long messages over several lines.
	Pretty bool

	out io.Writer
}

// NewWriter returns a Writer that makes one write to w for each message.
func NewWriter(w io.Writer) *Writer { return &Writer{out: w} }

// Write prints m.
func (w *Writer) Write(m Message) error {
	if m.IsZero() {
		return errors.New("kqml: cannot write the zero Message")
	}
	text := m.String()
	if w.Pretty {
		text = m.Pretty()
	}
	_, err := io.WriteString(w.out, text+"\n")
	return err
}

// Pretty returns m laid out for reading. It parses back to m.
func (m Message) Pretty() string { return m.list.Pretty() }

// Pretty returns v laid out for reading. It parses back to v.
func (v Value) Pretty() string {
	var b strings.Builder
	pretty(&b, v.text, 0, 0)
	return b.String()
}

const (
	prettyWidth = 80
	// Past this indent a list stays on one line, which also keeps the work
	// linear in the size of the value.
	prettyMaxIndent = 40
)

// pretty writes text, which starts at column on a line with the given indent.
func pretty(b *strings.Builder, text string, indent, column int) {
	isFilledList := len(text) > 2 && text[0] == '('
	fits := column+len(text) <= prettyWidth
	if !isFilledList || fits || indent >= prettyMaxIndent {
		b.WriteString(text)
		return
	}
	b.WriteByte('(')
	column++
	indent += 2
	afterAtom := true
	for rest, first := text[1:len(text)-1], true; rest != ""; first = false {
		var key, item string
		item, rest = cut(rest)
		if item[0] == ':' && rest != "" {
			key = item + " "
			item, rest = cut(rest)
		}
		atom := key == "" && item[0] != '('
		switch {
		case first:
		case atom && afterAtom && column+len(item) < prettyWidth:
			b.WriteByte(' ')
			column++
		default:
			b.WriteString("\n" + strings.Repeat(" ", indent))
			column = indent
		}
		b.WriteString(key)
		pretty(b, item, indent, column+len(key))
		column += len(key) + len(item)
		afterAtom = atom
	}
	b.WriteByte(')')
}
