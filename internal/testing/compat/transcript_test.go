package compat_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// A line is one message of a transcript, as in: alpha -> beta (tell ...).
//
// Tokens, times and the order of concurrent messages differ from run to run. So two transcripts are
// compared by their forms, which keep verbs, receivers, keywords and nesting, and drop the values.
type line struct {
	from, to string
	kqml.Message
}

type transcript []line

func readTranscript(t *testing.T, path string) (all transcript) {
	t.Helper()
	for _, text := range readLines(t, path) {
		from, rest, _ := strings.Cut(text, " -> ")
		to, message, _ := strings.Cut(rest, " ")
		all = append(all, line{from, to, is.Must(kqml.ParseMessage(strings.ReplaceAll(message, "␤", "\n")))})
	}
	return all
}

var randomLabel = regexp.MustCompile(`q\d{7,}`)

// text numbers the labels, and shows a line feed in a string as ␤.
func (all transcript) text() (lines []string) {
	var labels []string
	for _, l := range all {
		message := randomLabel.ReplaceAllStringFunc(l.String(), func(label string) string {
			if !slices.Contains(labels, label) {
				labels = append(labels, label)
			}
			return fmt.Sprint("q", slices.Index(labels, label)+1)
		})
		lines = append(lines, l.from+" -> "+l.to+" "+strings.ReplaceAll(message, "\n", "␤"))
	}
	return lines
}

// topic names what a message is about, as in: achieve counting add.
func (l line) topic() string {
	words := []string{l.Verb(), l.Get(kqml.Ontology).Text(), head(l.Content())}
	if l.from == onNATS {
		words = append(words, "on", l.to)
	}
	return strings.ToLower(strings.Join(strings.Fields(strings.Join(words, " ")), " "))
}

func isKeyword(v kqml.Value) bool { return v.Kind() == kqml.KindWord && v.Text()[0] == ':' }

var fixedWord = regexp.MustCompile(`^[a-zA-Z][a-zA-Z.-]*$`)

// head returns the word that starts a list, unless it may be a generated name.
func head(list kqml.Value) string {
	if first := list.At(0); first.Kind() == kqml.KindWord && fixedWord.MatchString(first.Text()) {
		return first.Text()
	}
	return ""
}

// question returns the place of the message that line i answers, or -1. Several may
// have its label, so the nearest one before it that went the other way is taken.
func (all transcript) question(i int) int {
	answer := all[i]
	label := answer.Get(kqml.InReplyTo)
	hasLabel := func(l line) bool { return !label.IsZero() && l.Get(kqml.ReplyWith) == label }
	for q, l := range slices.Backward(all[:i]) {
		if hasLabel(l) && l.from == answer.to && l.to == answer.from {
			return q
		}
	}
	return slices.IndexFunc(all, hasLabel)
}

// formsOf returns those of line i: one for each keyword's path, so that a new one changes no other.
func (all transcript) formsOf(i int) []string {
	l, topic := all[i], all[i].topic()
	if q := all.question(i); q >= 0 {
		topic = all[q].topic() + ", answered by " + topic
	} else if receiver, _, _ := strings.Cut(l.Get(kqml.Receiver).Text(), "@"); fixedWord.MatchString(receiver) {
		topic += " to " + receiver
	}
	forms := []string{topic}
	for key, value := range l.Params() {
		if !slices.Contains([]string{kqml.Sender, kqml.Receiver, kqml.ReplyWith, kqml.InReplyTo, kqml.Ontology}, key) {
			forms = appendPaths(forms, topic+": "+key, value)
		}
	}
	return forms
}

func appendPaths(paths []string, path string, v kqml.Value) []string {
	if _, ok := v.Float(); ok {
		return append(paths, path+" number")
	}
	if v.Kind() != kqml.KindList {
		return append(paths, path+" text") // a symbol is a word or a string, by its spelling
	}
	items := slices.Collect(v.Items())
	path += " ("
	if isKeyword(v.At(1)) {
		path += head(v)
	}
	paths = append(paths, path)
	for i := 0; i < len(items); i++ {
		if isKeyword(items[i]) && i+1 < len(items) {
			paths = appendPaths(paths, path+" "+items[i].Text(), items[i+1])
			i++
		} else {
			paths = appendPaths(paths, path, items[i])
		}
	}
	return paths
}

func (all transcript) forms() (forms []string) {
	for i := range all {
		forms = append(forms, all.formsOf(i)...)
	}
	return without(forms, nil)
}

// abridged keeps the lines that show a form for the first time and have only steady ones, and the
// questions that those answer.
func (all transcript) abridged(steady []string) (kept transcript) {
	var shown []string
	wanted := map[int]bool{}
	for i := range all {
		forms, q := all.formsOf(i), all.question(i)
		if q >= 0 {
			forms = append(forms, all.formsOf(q)...)
		}
		if len(without(forms, steady)) == 0 && len(without(forms, shown)) > 0 {
			shown, wanted[i], wanted[q] = append(shown, forms...), true, true
		}
	}
	for i, l := range all {
		if wanted[i] {
			kept = append(kept, l)
		}
	}
	return kept
}
