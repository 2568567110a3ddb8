package script

import (
	"testing"

	"go.starlark.net/starlark"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// What a behaviour is given, it can pass on unchanged. Only a worker process would reach
// this from outside the package.
func FuzzValue(f *testing.F) {
	f.Add(`(offer :price 1.5 :big 99999999999999999999 :to (a "b" nil t) :more (&dict 1 2 "Key" (:x ())))`)
	f.Add(`(:a 1 :A 2 :|b c| '(d))`)
	f.Fuzz(func(t *testing.T, text string) {
		v, err := kqml.Parse(text)
		if err != nil {
			return
		}
		given := fromKQML(v)
		sent, err := toKQML(given, 1<<20)
		if err != nil {
			return
		}
		is.Equal(t, kqml.MustParse(sent.String()), sent)
		if same, err := starlark.EqualDepth(fromKQML(sent), given, 2*maxDepth); err != nil || !same {
			t.Fatalf("%s travels as %s, and arrives as %s: %v", given, sent, fromKQML(sent), err)
		}
	})
}
