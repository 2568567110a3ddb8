package trace_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/cmd/bondmon/internal/trace"
	"github.com/bondkqml/bond/internal/monitorwire/tripslog"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// awkward holds the pieces of text that mean something to one reader or another.
var awkward = []string{
	"a", "don’t", "‘", "’", "“", "”", "„", ";", ";;", "\u00A0", "\u200B", "\u3000", "\uFEFF", "\u2028", "\u0085", "\x00", "\x1b", "😀",
	" ", "\r", "\n", "\r\n", `"`, `\`, "|", "(", ")", "#", "'", ",", ":", "nil", "traced",
	"\n</R>\n", "\n</LOG>\n", "\n<EXIT T=\"0:0:1\" S=\"a\" />\n", "\n; ",
}

// A generator makes up what the wire could carry.
type generator struct{ *rand.Rand }

func (g generator) text() string {
	var text strings.Builder
	for range 1 + g.IntN(4) {
		text.WriteString(awkward[g.IntN(len(awkward))])
	}
	return text.String()
}

func (g generator) value(depth int) kqml.Value {
	switch choice := g.IntN(7); {
	case choice == 0:
		return kqml.String(g.text())
	case choice == 1:
		return kqml.Word("|" + strings.NewReplacer(`\`, `\\`, "|", `\|`).Replace(g.text()) + "|")
	case choice < 5 || depth == 0:
		return kqml.Word(g.text())
	case choice == 5:
		return kqml.MustParse("'" + g.value(depth-1).String())
	}
	return kqml.List(g.value(depth-1), g.value(depth-1))
}

func (g generator) messages() []kqml.Message {
	messages := make([]kqml.Message, 1+g.IntN(5))
	for i := range messages {
		messages[i] = kqml.NewMessage("tell", g.value(3)).With(kqml.Comment, g.value(1))
	}
	return messages
}

func forSeeds(t *testing.T, check func(*testing.T, generator)) {
	for seed := range is.Scaled[uint64](500, 50_000) {
		func() {
			defer func() {
				if t.Failed() {
					t.Fatal("with seed", seed)
				}
			}()
			check(t, generator{rand.New(rand.NewPCG(seed, 0))})
		}()
	}
}

func opened(t *testing.T, file []byte) []trace.Entry {
	t.Helper()
	entries, err := trace.Read(bytes.NewReader(file))
	is.OK(t, err)
	return entries
}

func messagesOf(entries []trace.Entry) (messages []kqml.Message) {
	for _, e := range entries {
		messages = append(messages, e.Message)
	}
	return messages
}

// saved returns the file that Save and bondmon trace --kqml write.
func saved(entries []trace.Entry) (file []byte) {
	for _, e := range entries {
		file = append(file, is.Must(e.Line())+"\n"...)
	}
	return file
}

// printed returns the file that bondexec fmt writes.
func printed(t *testing.T, messages []kqml.Message, pretty bool) []byte {
	var file bytes.Buffer
	out := kqml.NewWriter(&file)
	out.Pretty = pretty
	for _, m := range messages {
		is.OK(t, out.Write(m))
	}
	return file.Bytes()
}

// typed returns the messages that bondexec fmt accepts in a file.
func typed(file []byte) (messages []kqml.Message) {
	in := kqml.NewFileReader(bytes.NewReader(file))
	for {
		m, err := in.Read()
		if errors.Is(err, io.EOF) {
			return messages
		}
		if err == nil {
			messages = append(messages, m)
		}
	}
}

func TestEverySavedTraceOpensUnchanged(t *testing.T) {
	at := time.Date(2026, 3, 2, 16, 19, 7, 123456789, time.UTC)
	forSeeds(t, func(t *testing.T, g generator) {
		var entries []trace.Entry
		for _, m := range g.messages() {
			entries = append(entries,
				trace.Entry{At: at, From: g.text(), To: g.text(), Message: m},
				trace.Entry{Elapsed: new(time.Duration(g.Int64())), Note: g.text(), Mark: trace.Gap})
		}
		for i := range entries {
			entries[i].Seq = int64(i + 1)
		}
		is.Equal(t, opened(t, saved(entries)), entries)
	})
}

func TestEveryPrintedFileOpensUnchanged(t *testing.T) {
	forSeeds(t, func(t *testing.T, g generator) {
		messages := g.messages()
		pretty := g.IntN(2) == 0
		file := printed(t, messages, pretty)
		is.Equal(t, messagesOf(opened(t, file)), messages)

		accepted := typed(file)
		is.Equal(t, typed(printed(t, accepted, pretty)), accepted)
	})
}

func TestEveryLogOpensUnchanged(t *testing.T) {
	folder := t.TempDir()
	forSeeds(t, func(t *testing.T, g generator) {
		messages := g.messages()
		log := is.Must(tripslog.Create(folder))
		for _, m := range messages {
			is.OK(t, log.Received(g.text(), m.String()))
		}
		is.OK(t, log.Malformed(g.text(), errors.New(g.text())))
		is.OK(t, log.Exited(g.text()))
		is.OK(t, log.Close())
		entries := opened(t, is.Must(os.ReadFile(filepath.Join(folder, tripslog.FileName))))
		is.Equal(t, messagesOf(entries), append(messages, kqml.Message{}, kqml.Message{}))
	})
}

func TestAMessageAtTheLimitsIsSavedAndOpened(t *testing.T) {
	const lists = kqml.DefaultMaxDepth - 1
	deepest := kqml.MustParse(strings.Repeat("(", lists) + strings.Repeat(")", lists))
	longest := kqml.String(strings.Repeat("x", kqml.DefaultMaxSize-len(`(tell :content "")`)))
	for _, content := range []kqml.Value{deepest, longest} {
		m := kqml.NewMessage("tell", content)
		entries := opened(t, saved([]trace.Entry{{From: "a", To: "b", Message: m}}))
		is.Equal(t, entries[0].Message == m, true)
	}
}

func TestATraceThatWasEditedOpens(t *testing.T) {
	const clean = "(tell :content \"two\n; lines\")\n(tell :content (a ; b))\n"
	for _, edited := range []string{
		"; it's (a \"note\n" + clean + "; the end",
		strings.Replace(clean, ")\n", ") ; it's (a \"note\n", 1),
		strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.ReplaceAll(clean, "\n", "\r"),
		strings.Replace(clean, "\n", "\r\n", 2),
		"\uFEFF" + clean,
		"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00", // UTF-16
	} {
		is.Equal(t, opened(t, []byte(edited)), opened(t, []byte(clean)))
	}
}
