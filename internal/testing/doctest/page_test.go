package doctest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
)

var root = is.Must(filepath.Abs("../../.."))

// languages are the labels that a fence may have. The list is closed so that no
// Go code escapes its test under another label, or none.
var languages = []string{"go", "console", "sh", "toml", "kqml", "lisp", "json", "ini", "text"}

type page struct {
	path   string // from the root
	prose  string // with an empty line for each line of a block
	blocks []block
}

type block struct {
	language, text string
	line           int // of the text's first line
}

func allPages(t *testing.T) (pages []page) {
	for _, path := range is.Must(filepath.Glob(filepath.Join(root, "docs", "*.md"))) {
		pages = append(pages, readPage(t, "docs/"+filepath.Base(path)))
	}
	return append(pages, readPage(t, "README.md"))
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	p, inside := page{path: path}, false
	for i, line := range strings.Split(readFile(t, path), "\n") {
		label, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && inside:
			inside = false
		case fence:
			if !slices.Contains(languages, label) {
				t.Fatalf("%s:%d: label this block with one of %v", path, i+1, languages)
			}
			p.blocks, inside = append(p.blocks, block{language: label, line: i + 2}), true
		case inside:
			p.blocks[len(p.blocks)-1].text += line + "\n"
		default:
			p.prose += line
		}
		p.prose += "\n"
	}
	if inside {
		t.Fatalf("%s: the last block is not closed", path)
	}
	return p
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	is.OK(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func (p page) blocksOf(language string) []block {
	return slices.DeleteFunc(slices.Clone(p.blocks), func(b block) bool { return b.language != language })
}
