package kqml_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bondkqml/bond/internal/syntax/grammar"
	"github.com/bondkqml/bond/kqml"
)

// Low limits let small inputs reach them.
const (
	testDepth = 5
	testSize  = 400
)

type fataler interface{ Fatalf(string, ...any) }

// chunked gives out text in pieces of the given sizes, over and over.
type chunked struct {
	text  string
	sizes []int
	turn  int
}

func (c *chunked) Read(p []byte) (int, error) {
	if c.text == "" {
		return 0, io.EOF
	}
	size := c.sizes[c.turn%len(c.sizes)]
	n := copy(p, c.text[:min(size, len(c.text))])
	c.text, c.turn = c.text[n:], c.turn+1
	return n, nil
}

// readAll returns each message, and each error after "error ".
func readAll(r *kqml.Reader) []string {
	var results []string
	for {
		m, err := r.Read()
		switch {
		case errors.Is(err, io.EOF):
			return results
		case err != nil:
			results = append(results, "error "+err.Error())
		default:
			text := "(" + m.Verb()
			for key, value := range r.Params() {
				text += " " + key + " " + value.String()
			}
			text += ")"
			if text != m.String() {
				text = "error the parameters of " + m.String() + " make " + text
			}
			results = append(results, text)
		}
	}
}

func readSplit(text string, sizes ...int) []string {
	r := kqml.NewReader(&chunked{text: text, sizes: sizes})
	r.MaxDepth, r.MaxSize = testDepth, testSize
	return readAll(r)
}

// spell writes a reference node in canonical form, independently of kqml.
func spell(n grammar.Node) string {
	switch n.Kind {
	case "word":
		return n.Text
	case "string":
		return `"` + strings.NewReplacer(`"`, `\"`, `\`, `\\`).Replace(n.Text) + `"`
	case "list":
		var items []string
		for _, item := range n.Items {
			items = append(items, spell(item))
		}
		return "(" + strings.Join(items, " ") + ")"
	}
	return n.Kind + spell(n.Items[0])
}

func sameValue(v kqml.Value, n grammar.Node) bool {
	switch n.Kind {
	case "word":
		return v.Kind() == kqml.KindWord && v.Text() == n.Text
	case "string":
		return v.Kind() == kqml.KindString && v.Text() == n.Text
	case "list":
		return v.Kind() == kqml.KindList && slices.EqualFunc(slices.Collect(v.Items()), n.Items, sameValue)
	}
	return v.Kind() == kqml.KindQuotation && v.String() == spell(n)
}

// agree checks the reader against the reference, and reports whether both
// accepted text as one message.
func agree(t fataler, text string, sizes []int) bool {
	whole := readSplit(text, len(text)+1)
	if split := readSplit(text, sizes...); !slices.Equal(whole, split) {
		t.Fatalf("%q\nwhole: %q\nin pieces of %v: %q", text, whole, sizes, split)
	}
	if len(text) > testSize || strings.Contains(text, "\uFEFF") {
		return false // the reference has no size limit and skips no marks
	}
	want, err := grammar.Parse(text, testDepth)
	accepted := len(whole) == 1 && whole[0][0] == '('
	if accepted != (err == nil) {
		t.Fatalf("%q\nreader: %q\nreference: %v", text, whole, err)
	}
	if !accepted {
		return false
	}
	m := kqml.MustParseMessage(text)
	if whole[0] != spell(want) || m.String() != whole[0] || !sameValue(m.Value(), want) {
		t.Fatalf("%q\nreader: %s\nParseMessage: %s\nreference: %s", text, whole[0], m, spell(want))
	}
	for _, written := range []string{m.String(), m.Pretty()} {
		if again, err := kqml.ParseMessage(written); again != m {
			t.Fatalf("%q reads back as %q, %v", written, again, err)
		}
	}
	return true
}

var (
	gaps   = rapid.SampledFrom([]string{" ", " ", " ", " ", "  ", "\r\n", "\t", ""})
	scraps = rapid.SampledFrom([]string{
		"(", ")", `"`, "|", `\`, "'", "`", ",", "#", `#2"`, ":", ";", " ", "\n", "a", "7", "é", "😀", "\xff", "\x80", "\x00",
	})
	atoms = rapid.SampledFrom([]string{
		"a", "ONT::V1", "-1.50e3", ":k", ".", "a,b", ";", "?x", "café", `W::|two (words)|`, `|a\|b|`, `a\`,
		`""`, `"x y"`, `"q\"x\\y\n"`, "\"two\nlines\"", `"(|"`, `#0"`, `#4"caf` + "é", `#3")"\`, `#01"😀`,
	})
)

func drawValue(t *rapid.T, depth int) string {
	switch choice := rapid.IntRange(0, 9).Draw(t, "form"); {
	case choice < 6 || depth > testDepth:
		return atoms.Draw(t, "atom")
	case choice < 9:
		text := "("
		for range rapid.IntRange(0, 3).Draw(t, "items") {
			text += gaps.Draw(t, "gap") + drawValue(t, depth+1)
		}
		return text + gaps.Draw(t, "gap") + ")"
	}
	return rapid.SampledFrom([]string{"'", "`", "`,", "' ", ","}).Draw(t, "mark") + drawValue(t, depth+1)
}

// drawMessage draws a message that is often sound and often slightly damaged.
func drawMessage(t *rapid.T) string {
	text := "(" + gaps.Draw(t, "gap") + "tell"
	for range rapid.IntRange(0, 3).Draw(t, "parameters") {
		text += " :key" + gaps.Draw(t, "gap") + drawValue(t, 1)
	}
	text += ")"
	for range rapid.SampledFrom([]int{0, 0, 1, 2}).Draw(t, "damage") {
		at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
		text = text[:at] + scraps.Draw(t, "scrap") + text[at+rapid.IntRange(0, 1).Draw(t, "cut"):]
	}
	return text
}

var pieceSizes = rapid.SliceOfN(rapid.IntRange(1, 9), 1, 5)

func TestReaderAgreesWithReference(t *testing.T) {
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			verdicts[agree(t, drawMessage(t), pieceSizes.Draw(t, "sizes"))]++
		}
	})
	if verdicts[true] < 300 || verdicts[false] < 300 {
		t.Errorf("the generator is lopsided: accepted %d, refused %d", verdicts[true], verdicts[false])
	}
}

func TestStreamsReadAlikeHoweverSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		messages := rapid.SliceOfN(rapid.Custom(drawMessage), 1, 200).Draw(t, "messages")
		agree(t, strings.Join(messages, gaps.Draw(t, "gap")), pieceSizes.Draw(t, "sizes"))
	})
}

func TestBuiltMessagesReadBack(t *testing.T) {
	text := rapid.Map(rapid.SliceOfN(scraps, 0, 6), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			word, str, key := text.Draw(t, "word"), text.Draw(t, "string"), text.Draw(t, "key")
			value := kqml.List(kqml.Word(word), kqml.String(str), kqml.Value{})
			m := kqml.NewMessage(text.Draw(t, "verb"), kqml.Value{}).With(key, value)
			got, err := kqml.ParseMessage(m.String())
			if err != nil || got != m || got.Value().Len() != 3 || got.Get(key) != value || value.Len() != 3 {
				t.Fatalf("%s reads back as %s, %v", m, got, err)
			}
			if want := strings.ToValidUTF8(word, "\uFFFD"); value.At(0).Text() != want {
				t.Fatalf("Word(%q) is %s", word, value.At(0))
			}
			if want := strings.ToValidUTF8(str, "\uFFFD"); value.At(1).Text() != want {
				t.Fatalf("String(%q) is %s", str, value.At(1))
			}
		}
	})
}

func addSeeds(f *testing.F) {
	for _, seed := range []string{
		`(ask-one :receiver counter :reply-with q :content (get value))`,
		"( tell\t:content (f(g)\"a\\n\" #3\"a)b |x y| 'q `(r ,s)) )",
		"stray\n(a :b (don't))(c)", "(a :b ((((((((", "; note\r\n(a :b “c”)", "\xff\xfe(\x00a\x00)\x00",
	} {
		f.Add(seed, uint8(1))
	}
}

func FuzzReader(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string, size uint8) { agree(t, text, []int{int(size) + 1}) })
}

func FuzzFileReader(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		whole := readAll(kqml.NewFileReader(strings.NewReader(text)))
		split := readAll(kqml.NewFileReader(&chunked{text: text, sizes: []int{int(size) + 1}}))
		if !slices.Equal(whole, split) {
			t.Fatalf("whole: %q\nsplit: %q", whole, split)
		}
	})
}
