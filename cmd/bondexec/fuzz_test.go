package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// A state file is refused by name, or its ticket survives being saved again.
func FuzzState(f *testing.F) {
	f.Add(`(bond-subscription :format 1 :rule "(quote . *)" :client "c1" :token "t" :home "alpha" :move 2 :received 7)   `)
	f.Add("; nothing\n(bond-subscription :format 2)")
	path := filepath.Join(f.TempDir(), "state")
	f.Fuzz(func(t *testing.T, text string) {
		is.OK(t, os.WriteFile(path, []byte(text), 0o600))
		s, err := openState(path)
		if err != nil {
			is.Mentions(t, err.Error(), path)
			return
		}
		defer s.close()
		ticket := s.ticket
		is.OK(t, s.save(ticket))
		again, err := openState(path)
		is.OK(t, err)
		is.Equal(t, again.ticket, ticket)
		is.Equal(t, again.rule, s.rule)
	})
}

// Words from a shell are refused, or become one sound value.
func FuzzArguments(f *testing.F) {
	f.Add("add\t:n\t2 3\t(a \"b\")\t“c”")
	f.Add("(get ; note\n value)")
	f.Fuzz(func(t *testing.T, words string) {
		if v, err := contentOf(strings.Split(words, "\t")); err == nil {
			is.Equal(t, is.Must(kqml.Parse(v.String())), v)
		}
	})
}
