package kqml_test

import (
	"encoding/json"
	"io"
	"testing"

	"github.com/bondkqml/bond/kqml"
)

func TestMessageParameters(t *testing.T) {
	m := kqml.MustParseMessage("(TELL :aspect :sender :Content (x) :content (y) :to b)")
	for got, want := range map[string]string{
		m.Get(kqml.Sender).String():                  "",
		m.Content().String():                         "(x)",
		m.Get("TO").String():                         "b",
		m.With(kqml.Sender, kqml.Word("a")).String(): "(TELL :aspect :sender :Content (x) :content (y) :to b :sender a)",
		m.With(kqml.Content, kqml.Int(1)).String():   "(TELL :aspect :sender :Content 1 :to b)",
		m.With(kqml.Content, kqml.Value{}).String():  "(TELL :aspect :sender :to b)",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if !m.Is(kqml.Tell) || m.Is(kqml.Untell) || m.Verb() != "TELL" {
		t.Errorf("the verb of %s is misread", m)
	}
}

func TestValueParts(t *testing.T) {
	v := kqml.MustParse("(spoke stray :who \"A \\\"B\\\"\" :n -12 :x .5 :q '(a b) :t `(,a) :last)")
	n, _ := v.Get("n").Int()
	x, _ := v.Get(":X").Float()
	quoted, _ := v.Get("q").Quoted()
	if v.Len() != 13 || v.Get("who").Text() != `A "B"` || n != -12 || x != 0.5 || quoted.Len() != 2 {
		t.Errorf("misread: %d items, %s, %d, %v, %s", v.Len(), v.Get("who"), n, x, quoted)
	}
	if inner, ok := v.Get("t").Quoted(); ok {
		t.Errorf("a comma escaped from its backquote: %s", inner)
	}
	if _, ok := kqml.Word("inf").Float(); ok || !v.Get("last").IsZero() || !v.At(13).IsZero() || kqml.String("a").Is("a") {
		t.Error("found something that is not there")
	}
}

func TestValuesSurviveJSON(t *testing.T) {
	type both struct {
		V kqml.Value
		M kqml.Message
	}
	want := both{kqml.MustParse(`(a "b")`), kqml.MustParseMessage("(tell :content x)")}
	text, _ := json.Marshal(want)
	var got both
	if err := json.Unmarshal(text, &got); err != nil || got != want {
		t.Errorf("%s gives %v, %v", text, got, err)
	}
}

func TestWriterRefusesTheZeroMessage(t *testing.T) {
	if err := kqml.NewWriter(io.Discard).Write(kqml.Message{}); err == nil {
		t.Error("wrote nothing without an error")
	}
}
