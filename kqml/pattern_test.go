package kqml_test

import (
	"strings"
	"testing"

	"github.com/bondkqml/bond/kqml"
)

var patternCases = []struct {
	pattern string
	yes, no []string
}{
	{`(tell . *)`, []string{`(tell)`, `(TELL :content x)`}, []string{`()`, `tell`, `(untell)`, `("tell")`}},
	{`(* . *)`, []string{`(a)`, `((a) b)`}, []string{`()`, `a`}},
	{`(a * 1)`, []string{`(A (x y) 1)`}, []string{`(a x 1.0)`, `(a x)`, `(a x 1 2)`}},
	{`(say "Hi")`, []string{`(say "Hi")`}, []string{`(say "hi")`, `(say Hi)`}},
	{`(pair . (x y))`, []string{`(pair x y)`}, []string{`(pair z x y)`, `(pair x)`}},
	{`(x . y)`, []string{`(x . y)`}, []string{`(x y)`}},
	{`(x ?v &rest)`, []string{`(x ?v &rest)`}, []string{`(x 1 2)`}},
	{`(* &key)`, []string{`(a)`, `(a :b c)`}, []string{`()`}},
	{
		`(tell &key :content (spoke &key :who user :n *))`,
		[]string{`(tell :x 1 :CONTENT (spoke stray :n 1 :who USER))`},
		[]string{`(tell :content (spoke :who user))`, `(tell :content (spoke :who user :n))`, `(tell :x :content :y (spoke :who user :n 1))`, `(tell :content ())`},
	},
	{`(t &key :k 1)`, []string{`(t :k 1 :k 2)`}, []string{`(t :k 2 :k 1)`}},
}

func TestPatternsMatch(t *testing.T) {
	for _, c := range patternCases {
		p := kqml.MustPattern(c.pattern)
		for want, values := range map[bool][]string{true: c.yes, false: c.no} {
			for _, text := range values {
				if p.Match(kqml.MustParse(text)) != want {
					t.Errorf("%s against %s: want %v", c.pattern, text, want)
				}
			}
		}
	}
}

func TestBadPatternsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		`(tell &key :content)`:                              ":content has no value",
		`(tell &key content x)`:                             "expected a keyword after &key, found content",
		`(a (x &key :k 1 . *))`:                             "found .",
		strings.Repeat("(", 300) + strings.Repeat(")", 300): "256 elements",
		`("` + strings.Repeat("x", 70_000) + `")`:           "65536 bytes",
	} {
		if _, err := kqml.CompilePattern(kqml.MustParse(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", text, err, want)
		}
	}
}

// An index that trusts Head and Param must never hide a match.
func FuzzPattern(f *testing.F) {
	for _, c := range patternCases {
		for _, value := range append(c.yes, c.no...) {
			f.Add(c.pattern, value)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, value string) {
		source, _ := kqml.Parse(pattern)
		v, _ := kqml.Parse(value)
		p, err := kqml.CompilePattern(source)
		if err != nil {
			return
		}
		if head := p.Head(); p.Match(v) && head != "" && !v.At(0).Is(head) {
			t.Fatalf("%s matches %s, which does not start with %s", p, v, head)
		}
		if !strings.Contains(strings.ToLower(pattern), "&key") && !strings.Contains(pattern, ".") && !p.Match(source) {
			t.Fatalf("%s does not match itself", p)
		}
	})
}
