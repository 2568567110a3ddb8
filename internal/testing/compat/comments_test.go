package compat_test

import (
	"go/doc"
	"slices"
	"strings"
	"testing"
)

func (s *source) comment() (text string) {
	for _, file := range s.files {
		text += file.Doc.Text()
	}
	return text
}

func TestEveryPackageHasAComment(t *testing.T) {
	for _, pkg := range packages() {
		if s := tree()[pkg]; len(s.files) > 0 && s.comment() == "" {
			t.Errorf("%s has no package comment", short(pkg))
		}
	}
}

func TestEveryPublicPackageShowsItsUse(t *testing.T) {
	for _, pkg := range publicPackages() {
		s := tree()[pkg]
		if text := s.comment(); !strings.HasPrefix(text, "Package "+s.files[0].Name.Name+" ") || !strings.Contains(text, "\n\n\t") {
			t.Errorf("the comment of %s must start with its name, and show some use in an indented block", short(pkg))
		}
		if !slices.ContainsFunc(doc.Examples(s.tests...), func(e *doc.Example) bool { return e.Output != "" }) {
			t.Errorf("%s has no Example with checked output", short(pkg))
		}
	}
}
