package cmdline

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Printable replaces each control character other than a line feed or tab with
// an escape such as \x1b, so that others' text cannot drive a terminal.
func Printable(text string) string { return escape(text, "\n\t") }

// OneLine is like Printable, but escapes line feeds and tabs too.
func OneLine(text string) string { return escape(text, "") }

func escape(text, except string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case unicode.Is(unicode.Bidi_Control, r):
			fmt.Fprintf(&b, `\u%04x`, r)
		case !unicode.IsControl(r) || strings.ContainsRune(except, r):
			b.WriteRune(r)
		case r == '\n':
			b.WriteString(`\n`)
		default:
			fmt.Fprintf(&b, `\x%02x`, r)
		}
	}
	return b.String()
}

// Stdout returns standard output, made [Safe], as an [Output].
func Stdout(ctx context.Context) io.Writer { return Output(ctx, Safe(os.Stdout)) }

// Safe returns f, through Printable if it is a terminal. Pipes and files get
// the exact bytes. Each write must hold whole characters.
func Safe(f *os.File) io.Writer {
	if IsTerminal(f) {
		return printableWriter{f}
	}
	return f
}

type printableWriter struct{ out io.Writer }

func (w printableWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.out, Printable(string(p)))
	return len(p), err
}
