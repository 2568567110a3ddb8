package doctest

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeSpan    = regexp.MustCompile("``.*?``|`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)]*)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	for _, p := range allPages(t) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
			if strings.HasPrefix(match[1], "https://") {
				continue
			}
			target := p.path
			file, anchor, anchored := strings.Cut(match[1], "#")
			if file != "" {
				target = path.Join(path.Dir(p.path), file)
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s links to %s, which is not there", p.path, target)
			} else if anchored && !slices.Contains(readPage(t, target).anchors(), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", p.path, match[1], target)
			}
		}
	}
}

// anchors names the headings as GitHub does.
func (p page) anchors() (names []string) {
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	_, table, _ := strings.Cut(readFile(t, "README.md"), "\n## Manual\n")
	for _, p := range allPages(t) {
		if p.path != "README.md" && !strings.Contains(table, "]("+p.path+")") {
			t.Errorf("the README's table of pages lacks %s", p.path)
		}
	}
}
