package kqml_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/bondkqml/bond/internal/syntax/grammar"
	"github.com/bondkqml/bond/kqml"
)

func TestReaderReprintsCanonically(t *testing.T) {
	for in, want := range map[string]string{
		"(  TeLL\t:Content\r\n ( f(g)(h) ) )":       "(TeLL :Content (f (g) (h)))",
		`(a :b ("q\"x\\y\n"#5"a)"b("" ()))`:         `(a :b ("q\"x\\yn" "a)\"b(" "" ()))`,
		`(a :b (#4"café #0" end))`:                  `(a :b ("café" "" end))`,
		"(a :b (007 1.50 ONT::|x (y)| a,b ;c . x))": "(a :b (007 1.50 ONT::|x (y)| a,b ;c . x))",
		"(a :b (' q `(r , s)))":                     "(a :b ('q `(r ,s)))",
	} {
		if got := readSplit(in, 3); !slices.Equal(got, []string{want}) {
			t.Errorf("%q reads as %q, want %q", in, got, want)
		}
	}
}

func TestReaderSkipsFaultsWhole(t *testing.T) {
	for in, want := range map[string]string{
		"stray (words)\n":                     "1:1: text outside a message",
		"; (tell :content (commented out))\n": "1:1: text outside a message",
		"\n  )\n":                             "2:3: this parenthesis closes nothing",
		"()":                                  "1:2: the message is empty",
		"(tell :a b loose)":                   "1:12: expected a :keyword, found loose",
		"(tell\n :content)":                   "2:2: :content has no value",
		`("tell" :a b)`:                       `1:2: the verb must be a word, not "tell"`,
		"(tell :é (a ,b))":                    "1:13: a comma may start",
		"(tell :a (don't))":                   "1:14: ' cannot be part of a word",
		"(tell :a #.(run) :b (inner :c d))":   "1:10: # may only start a counted string",
		"(tell :a \"caf\xe9\")":               "1:14: the text is not UTF-8",
		"(a :b ((((((c)))))))":                "1:11: message is nested too deeply: the nesting limit is 5",
		"(a :b ''''''c)":                      "1:11: message is nested too deeply",
		"(a :b " + strings.Repeat("(c) ", 200) + ")": "1:1: message is too large: the size limit is 400 bytes",
	} {
		got := readSplit(in+"(next)", 7)
		if len(got) != 2 || !strings.HasPrefix(got[0], "error "+want) || got[1] != "(next)" {
			t.Errorf("%q reads as %q, want %q and then (next)", in, got, want)
		}
	}
}

func TestABalancedFaultSwallowsNothing(t *testing.T) {
	for _, content := range []string{`#\(`, `#\)`, `#\"`, `#\|`, `#\\`, `#\#`, `#\é`, `#\Space`, `x#\(`, `#\(#\(`, "#2\"\xa9\xa9"} {
		for size := 1; size < 5; size++ {
			got := readSplit("(tell :content (a "+content+") :b (inner))(next)", size)
			if len(got) != 2 || !strings.HasPrefix(got[0], "error ") || got[1] != "(next)" {
				t.Errorf("%q in pieces of %d reads as %q", content, size, got)
			}
		}
	}
}

func TestAFaultKeepsTheLabelWhereverItStands(t *testing.T) {
	for in, want := range map[string]string{
		"(tell :content \"caf\xe9\" :reply-with q)":                             "q",
		"(t\xe9ll :reply-with q)":                                               "q",
		`("tell" :reply-with q)`:                                                "q",
		"(tell :content (don't)\r\n:REPLY-WITH\tq :sender a)":                   "q",
		`(tell :content (#\( :reply-with inner):reply-with"q 1")`:               `"q 1"`,
		`(tell :a #x :b " :reply-with text " :reply-with (q  (1)))`:             "(q (1))",
		`(tell :content :reply-with q)`:                                         "q",
		`(tell :a #x :aspect :reply-with :content b)`:                           "",
		`(tell :a #x :reply-with first :reply-with second)`:                     "first",
		`(tell :a #x :reply-with #y)`:                                           "",
		`(tell :a #x :reply-with q :content (cut`:                               "q",
		`(tell :content ((((((((deep)))))))) :reply-with q)`:                    "q",
		`(tell :content "` + strings.Repeat("long ", 5000) + `" :reply-with q)`: "q",
	} {
		for _, size := range []int{1, 7, len(in)} {
			r := kqml.NewReader(&chunked{text: in, sizes: []int{size}})
			r.MaxDepth = testDepth
			r.MaxSize = testSize
			_, err := r.Read()
			fault, ok := errors.AsType[*kqml.SyntaxError](err)
			if !ok {
				t.Fatalf("%.80q gave %v", in, err)
			}
			r.SkipRest(fault)
			if got := fault.Partial.Get(kqml.ReplyWith).String(); got != want {
				t.Errorf("%.80q in pieces of %d has the label %q, want %q", in, size, got, want)
			}
			if rest := readAll(r); len(rest) > 0 {
				t.Errorf("%.80q left %q", in, rest)
			}
		}
	}
}

func TestReaderReportsWhatWasLeftOpen(t *testing.T) {
	for in, want := range map[string]string{
		"(a :b (c d":  "error 1:7: this parenthesis is never closed",
		`(a :b "c))`:  "error 1:7: this string is never closed",
		`(a :b x|c))`: "error 1:8: this | is never closed",
		`(a :b #9"c)`: "error 1:7: this string is shorter than its count",
	} {
		if got := readSplit(in, 2); !slices.Equal(got, []string{want}) {
			t.Errorf("%q reads as %q, want %q", in, got, want)
		}
	}
}

// endless repeats one byte, and counts what was taken.
type endless struct {
	c     byte
	taken int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.c
	}
	e.taken += len(p)
	return len(p), nil
}

func TestLimitsAreReportedBeforeTheMessageEnds(t *testing.T) {
	for c, want := range map[byte]error{'x': kqml.ErrTooLarge, '(': kqml.ErrTooDeep} {
		tail := &endless{c: c}
		r := kqml.NewReader(io.MultiReader(strings.NewReader("(ask-one :reply-with q :content "), tail))
		r.MaxSize = 1 << 20
		_, err := r.Read()
		fault, _ := errors.AsType[*kqml.SyntaxError](err)
		if !errors.Is(err, want) || tail.taken > 2<<20 || fault.Partial.Get(kqml.ReplyWith) != kqml.Word("q") {
			t.Errorf("endless %c: got %v after %d bytes, partial %.80s", c, err, tail.taken, fault.Partial)
		}
	}
}

func TestReserveBoundsTheBuffer(t *testing.T) {
	full := errors.New("no room")
	held := 0
	long := func(n int) string { return "(a :b " + strings.Repeat("x", n) + ")" }
	r := kqml.NewReader(io.MultiReader(strings.NewReader(long(1<<20)+long(100<<10)), strings.NewReader("(c)")))
	r.Reserve = func(n int) error {
		if held+n > 256<<10 {
			return full
		}
		held += n
		return nil
	}
	if _, err := r.Read(); !errors.Is(err, full) {
		t.Fatalf("got %v, want the refusal", err)
	}
	if got := readAll(r); !slices.Equal(got, []string{long(100 << 10), "(c)"}) || held != 0 {
		t.Errorf("then read %.50q, still holding %d bytes", got, held)
	}
}

func TestReaderPassesOnStreamErrors(t *testing.T) {
	broken := errors.New("broken")
	r := kqml.NewReader(iotest.DataErrReader(io.MultiReader(strings.NewReader("(a)(b"), iotest.ErrReader(broken))))
	if m, err := r.Read(); !m.Is("a") || err != nil {
		t.Fatalf("got %v, %v", m, err)
	}
	if _, err := r.Read(); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
}

func inUTF16(text string, bigEndian bool) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		pair := []byte{byte(unit), byte(unit >> 8)}
		if bigEndian {
			slices.Reverse(pair)
		}
		out = append(out, pair...)
	}
	return string(out)
}

func TestFilesReadLikeCleanOnes(t *testing.T) {
	const clean = "(a :b \"two\nlines 😀\")\n(c :d (é ;e don’t dogs’))\n"
	want := readAll(kqml.NewReader(strings.NewReader(clean)))
	for name, text := range map[string]string{
		"mark":     "\uFEFF" + clean,
		"CRLF":     strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":       strings.ReplaceAll("; note\n"+clean, "\n", "\r"),
		"UTF-16LE": inUTF16("\uFEFF"+clean, false),
		"UTF-16BE": inUTF16("\uFEFF"+clean, true),
		"comments": "; it's (a) \"note\n\n" + strings.TrimSpace(clean) + " ; the end",
	} {
		if got := readAll(kqml.NewFileReader(iotest.OneByteReader(strings.NewReader(text)))); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestFileSlipsAreNamed(t *testing.T) {
	for in, want := range map[string]string{
		"(a :b “c d”)":              "1:7: curly quotes",
		"(a :b (‘c d’))":            "1:8: curly quotes",
		"(a :b \"c d”)":             "1:11: curly quotes",
		"(a :b (c ; it's odd\n d))": "1:10: a ; inside a message",
		"(a :b\u00A0c :d e)":        "1:6: a no-break",
		"(a :b \"caf\xe9\")":        "1:11: the text is not UTF-8",
	} {
		if got := readAll(kqml.NewFileReader(strings.NewReader(in))); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q reads as %q, want %q", in, got, want)
		}
	}
}

func TestReferenceRefusesDepthBeforeDescending(t *testing.T) {
	if _, err := grammar.Parse("(a :b "+strings.Repeat("(", 20_000), kqml.DefaultMaxDepth); err == nil || !strings.Contains(err.Error(), "512 levels") {
		t.Fatalf("got %v", err)
	}
}

// TestCorpus runs when BOND_CORPUS names a folder of real messages.
func TestCorpus(t *testing.T) {
	dir := os.Getenv("BOND_CORPUS")
	if dir == "" {
		t.Skip("BOND_CORPUS is not set")
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.kqml"))
	if len(files) == 0 {
		t.Fatalf("no .kqml files in %s", dir)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		want, err := grammar.Parse("(all :messages ("+string(text)+"))", kqml.DefaultMaxDepth)
		if err != nil {
			t.Fatal(err)
		}
		got := readAll(kqml.NewReader(strings.NewReader(string(text))))
		if !slices.EqualFunc(got, want.Items[2].Items, func(text string, n grammar.Node) bool { return text == spell(n) }) {
			t.Errorf("%s: the reader and the reference differ", file)
		}
	}
}
