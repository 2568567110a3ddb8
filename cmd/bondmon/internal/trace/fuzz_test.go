package trace_test

import (
	"os"
	"strings"
	"testing"

	"github.com/bondkqml/bond/cmd/bondmon/internal/trace"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// Whatever is read from a file can be redacted, saved, and read again.
func FuzzRead(f *testing.F) {
	f.Add(string(is.Must(os.ReadFile("testdata/cut.log"))))
	f.Add(string(is.Must(os.ReadFile("testdata/format-4.kqml"))))
	f.Add(`(traced :at "2026-01-02T15:04:05.006Z" :from "a" :to "b" :message (ask-one :reply-with q)) (traced :note "gap") (traced :at 1)`)
	f.Add("; plain\n(achieve :sender a :receiver b :content (set x '(:token \"tcp://a:b@c\")))\n(tell :in-reply-to q")
	f.Add("<EXIT T=\"0:0:1\" S=\"\xff\" />\n<ERROR T=\"0:0:2\" S=\"a\">\n\xff\n</ERROR>") // a log that is not UTF-8
	f.Fuzz(func(t *testing.T, text string) {
		var entries []trace.Entry
		var err error
		is.Frugal(t, 4<<20+1000*len(text), func() { entries, err = trace.Read(strings.NewReader(text)) })
		if len(entries) == 0 {
			is.Failure(t, err, nil)
		}
		for _, e := range entries {
			if !e.Message.IsZero() {
				shown := observe.Redact(e.Message, false)
				is.Equal(t, is.Must(kqml.ParseMessage(shown.String())), shown)
			}
			line, err := e.Line()
			is.OK(t, err)
			again, err := trace.Read(strings.NewReader(line + "\n"))
			is.OK(t, err)
			is.Equal(t, len(again), 1)
			is.Equal(t, again[0].Message, e.Message)
		}
	})
}
