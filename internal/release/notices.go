package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// notices gathers the licences of Go and of each module that the target links.
func (t target) notices(root string) ([]byte, error) {
	const format = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}\t{{$.Dir}}{{end}}{{end}}"
	list, err := t.goTool(root, "list", "-deps", "-f", format, programs)
	if err != nil {
		return nil, err
	}
	goRoot, err := t.goTool(root, "env", "GOROOT")
	if err != nil {
		return nil, err
	}
	goRoot = licensedRoot(goRoot)
	linked := []linkedPackage{{"Go", goRoot, goRoot}}
	for line := range strings.SplitSeq(list, "\n") {
		if parts := strings.Split(line, "\t"); len(parts) == 3 {
			linked = append(linked, linkedPackage{parts[0], parts[1], parts[2]})
		}
	}
	return noticesOf(linked)
}

// licensedRoot allows for Homebrew, which moves Go's licence up a folder.
func licensedRoot(goRoot string) string {
	if _, err := os.Stat(filepath.Join(goRoot, "LICENSE")); err != nil {
		return filepath.Dir(goRoot)
	}
	return goRoot
}

type linkedPackage struct{ module, moduleDir, dir string }

var noticeName = regexp.MustCompile(`(?i)^(licen[sc]e|copying|notice|patents)`)

// noticesOf looks in every folder from a package's up to its module's, since
// borrowed code has a licence of its own.
func noticesOf(linked []linkedPackage) ([]byte, error) {
	paths := map[string]string{} // by heading
	for _, p := range linked {
		found := false
		for dir := p.dir; ; dir = filepath.Dir(dir) {
			entries, err := os.ReadDir(dir)
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				if path := filepath.Join(dir, e.Name()); !e.IsDir() && noticeName.MatchString(e.Name()) && filepath.Ext(path) != ".go" {
					paths[p.module+": "+filepath.ToSlash(path[len(p.moduleDir)+1:])], found = path, true
				}
			}
			if len(dir) <= len(p.moduleDir) {
				break
			}
		}
		if !found {
			return nil, fmt.Errorf("%s has no licence file in %s, so it cannot be shipped", p.module, p.moduleDir)
		}
	}
	text := []byte("bondexec and bondmon contain the software below, under these terms.\n")
	for _, heading := range slices.Sorted(maps.Keys(paths)) {
		terms, err := os.ReadFile(paths[heading])
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "\n==== %s ====\n\n%s", heading, terms)
	}
	return text, nil
}
