package trace_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/cmd/bondmon/internal/trace"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/testing/is"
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

func logged(text string) string { return "<R T=\"00:00:01.50\" S=\"A\">\n" + text + "\n</R>\n" }

func TestALogIsReadPastAnyBadEntry(t *testing.T) {
	for bad, shown := range map[string]string{
		logged(`(tell :content |x\|)`):                `|x\\|`,
		logged("(tell :content \"caf\xe9\")"):         "caf\uFFFD",
		logged(`(tell :content "open)`):               "line 4 is incomplete",
		logged(`(tell :content a|b)`):                 "line 4 is incomplete",
		logged(`(tell :content ((`):                   "line 4 is incomplete",
		logged(`(tell :content #x))`):                 "line 4 is not KQML",
		logged(""):                                    "line 4 is not KQML",
		"<R T=\"00:00:01.50\" S=\"A\">\n(tell :con\n": "no </R>",
		"<ERROR T=\"00:00:01.50\" S=\"A\">\nlost\n":   "no </ERROR>",
		"<R T=\"00:0\n(tell)\n</R>\n":                 "line 4: expected an entry",
		"Exception in thread\n\tat Log.java\n":        "line 4: expected an entry",
	} {
		entries, err := trace.Read(strings.NewReader(logged("(first)") + bad + logged(`(next :a "b" :c |d|)`) + logged("(last)")))
		is.OK(t, err)
		is.Equal(t, len(entries), 4)
		is.Mentions(t, entries[1].Note+entries[1].Message.String(), shown)
		is.Equal(t, outline(entries[2:]), []string{"A facilitator next 0 0s", "A facilitator last 0 0s"})
	}
}

func TestALogThatIsQuotedInAMessageStaysThere(t *testing.T) {
	quoted := kqml.NewMessage("tell", kqml.String("\n</R>\n<EXIT T=\"0:0:1\" S=\"A\" />\n</LOG>\n"))
	entries := is.Must(trace.Read(strings.NewReader(logged(quoted.String()))))
	is.Equal(t, len(entries), 1)
	is.Equal(t, entries[0].Message, quoted)
}

func TestADoubtfulDateGivesTimesFromTheStart(t *testing.T) {
	for _, header := range []string{
		"", `<LOG TIME="02:20" DATE="31.12.26">`, `<LOG TIME="14:20" DATE="3/2/26">`,
		`<LOG TIME="2:20 pm" DATE="3/2/26">`, `<LOG TIME="2:20 PM" DATE="03/02/26">`,
	} {
		entries := is.Must(trace.Read(strings.NewReader(header + "\n" + logged("(tell)"))))
		is.Equal(t, is.Must(entries[0].Line()), `(traced :elapsed "1.5s" :from "A" :to "facilitator" :message (tell))`)
	}
}

// testdata/format-2.kqml, which adds :elapsed, must open in every release. Never rewrite it.
func TestATraceOfFormat2Opens(t *testing.T) {
	entries := is.Must(trace.Read(strings.NewReader(string(is.Must(os.ReadFile("testdata/format-2.kqml"))))))
	is.Equal(t, outline(entries), []string{"ANN BOB request 0 0s", "BOB ANN reply 1 250ms", "BOB disconnected 0 0s"})
	is.Equal(t, *entries[2].Elapsed, 9*time.Second)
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

// testdata/format-3.kqml, which adds :mark, must open in every release. Never rewrite it.
func TestATraceOfFormat3Opens(t *testing.T) {
	entries := opened(t, is.Must(os.ReadFile("testdata/format-3.kqml")))
	var marks []kqml.Symbol
	for _, e := range entries {
		marks = append(marks, e.Mark)
	}
	is.Equal(t, marks, []kqml.Symbol{trace.Filtered, "", trace.Gap, trace.Unfiltered, ""})
	is.Equal(t, outline(entries[4:]), []string{"bob@alpha ann@alpha reply 2 2s"})
}

func TestAReplyJoinsTheCopyThatItsSenderGot(t *testing.T) {
	routed := kqml.MustParseMessage("(request :content (plan) :reply-with q)")
	reply := kqml.MustParseMessage("(reply :in-reply-to q)")
	s := trace.NewSequence()
	for _, e := range []trace.Entry{
		{From: "ann", To: "facilitator", Message: routed},
		{From: "ann", To: "bob", Message: routed},
		{From: "ann", To: "cy", Message: routed},
		{From: "BOB", To: "ann", Message: reply},
		{From: "ann", To: "facilitator", Message: routed}, // asked again
		{From: "ann", To: "bob", Message: routed},
		{From: "ann", To: "di", Message: kqml.MustParseMessage("(request :receiver di :content (rest) :reply-with q)")},
		{From: "bob", To: "ann", Message: reply},
		{From: "ann", To: "facilitator", Message: kqml.NewMessage("broadcast", routed.Value())},
		{From: "ann", To: "bob", Message: routed.With(kqml.Receiver, kqml.Word("bob"))},
		{From: "ann", To: "facilitator", Message: kqml.MustParseMessage("(recruit-all :reply-with q :content (request :content (plan)))")},
		{From: "ann", To: "cy", Message: routed.With(kqml.Receiver, kqml.Word("cy"))},
		{From: "ann", To: "cy", Message: routed.With(kqml.Receiver, kqml.Word("cy"))}, // asked again, directly
		{From: "ann", To: "facilitator", Message: routed},
		{From: "ann", To: "bob", Message: routed},
		{From: "ann", To: "bob", Message: routed}, // by a second subscription
	} {
		s.Add(e)
	}
	var copyOf, answers []int64
	for _, e := range s.Take() {
		copyOf = append(copyOf, e.CopyOf)
		answers = append(answers, e.Answers)
	}
	is.Equal(t, copyOf, []int64{0, 1, 1, 0, 0, 5, 0, 0, 0, 9, 0, 11, 0, 0, 14, 14})
	is.Equal(t, answers, []int64{0, 0, 0, 2, 0, 0, 0, 6, 0, 0, 0, 0, 0, 0, 0, 0})
}
