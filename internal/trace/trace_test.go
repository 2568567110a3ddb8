package trace_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/is"
	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/internal/trace"
	"github.com/bondkqml/bond/kqml"
)

func outline(entries []trace.Entry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(e.From, e.To, e.Message.Verb(), e.Note, e.Answers, e.Took)), " "))
	}
	return lines
}

func TestALogShowsEachMessageOnceUpToItsCut(t *testing.T) {
	text := string(is.Must(os.ReadFile("testdata/cut.log")))
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
		entries, err := trace.Read(strings.NewReader(saved))
		is.Failure(t, err, nil, "line 28", "cut short")
		is.Equal(t, outline(entries), []string{
			"ANN facilitator register 0 0s", "ANN BOB request 0 0s", "BOB ANN reply 2 250ms", "BOB: expected a list 0 0s", "BOB disconnected 0 0s",
		})
		is.Equal(t, entries[2].Message.Content().Text(), "two\n</R>\nlines")
		is.Equal(t, entries[2].At.Format(time.DateTime), "2026-03-02 16:19:07")
	}
}

func TestEveryCutOfALogKeepsWhatCameBefore(t *testing.T) {
	text, most := string(is.Must(os.ReadFile("testdata/cut.log"))), 0
	for n := range len(text) {
		entries, err := trace.Read(strings.NewReader(text[:n]))
		if len(entries) < most || err != nil && len(entries) > 0 && !strings.HasPrefix(err.Error(), "line ") {
			t.Fatalf("%d bytes gave %d entries and %v", n, len(entries), err)
		}
		most = len(entries)
	}
}

func TestASavedTraceReadsBack(t *testing.T) {
	entries, _ := trace.Read(is.Must(os.Open("testdata/cut.log")))
	var saved strings.Builder
	for _, e := range entries {
		saved.WriteString(is.Must(e.Line()) + "\n")
	}
	again := is.Must(trace.Read(strings.NewReader(saved.String())))
	is.Equal(t, outline(again), outline(entries))
	is.Equal(t, again[2].Message, entries[2].Message)
}

func TestForeignFilesAreNamedByLine(t *testing.T) {
	for text, want := range map[string]struct {
		entries int
		fault   string
	}{
		"":                                   {0, "no messages"},
		"{\"a\": 1}":                         {0, "line 1"},
		"<html>\n<body>":                     {0, "line 1"},
		"(tell :sender a)\n(tell :content (": {1, "line 2"},
		"<EXIT T=\"0:0:1\" S=\"a\" />\nOops": {1, "line 2"},
	} {
		entries, err := trace.Read(strings.NewReader(text))
		is.Failure(t, err, nil, want.fault)
		is.Equal(t, len(entries), want.entries)
	}
}

func TestRepeatsAreKeptAndCopiesAreNot(t *testing.T) {
	s := trace.NewSequence()
	tick := observe.Traced{From: "clock@alpha", To: "bell@beta", Message: kqml.MustParseMessage("(tell :content (tick))")}
	for _, place := range []string{"alpha", "alpha", "beta", "beta", "beta", "alpha"} {
		s.Sight(place, tick)
	}
	is.Equal(t, len(s.Take()), 3)
}

// testdata/format-1.kqml must open in every release. Never rewrite it.
func TestATraceOfFormat1Opens(t *testing.T) {
	entries := is.Must(trace.Read(strings.NewReader(string(is.Must(os.ReadFile("testdata/format-1.kqml"))))))
	is.Equal(t, outline(entries), []string{"ANN facilitator register 0 0s", "ANN BOB request 0 0s", "BOB ANN reply 2 250ms", "BOB: expected a list 0 0s", "BOB disconnected 0 0s"})
	is.Equal(t, entries[2].Message.Content().Text(), "two\n</R>\nlines")
}
