package compat_test

import (
	"fmt"
	"go/ast"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object/objecttest"
)

// A scene has executables use some subprotocols. Its transcript is testdata/wire/NAME.txt.
type scene struct {
	name string
	play func(*stage)
	real bool // it runs on loopback and the real clock
}

var scenes = []scene{
	{"monitoring", monitoring, false}, {"directory", finding, false}, {"storage", storing, false}, {"trust", trusting, false},
	{"events", publishing, false}, {"agvents", roaming, false}, {"roles", voting, false}, {"views", viewing, false},
	{"placement", placing, false}, {"services", serving, true}, {"cluster", clustering, true},
}

func (c scene) path() string { return filepath.Join("testdata", "wire", c.name+".txt") }

// run plays the scene, and returns once the wanted forms have been seen or cannot be any more.
func (c scene) run(t *testing.T, wanted []string) (seen transcript, vocabulary []string) {
	body := func(t *testing.T) {
		s := &stage{T: t, ctx: t.Context()}
		if !c.real {
			s.net = objecttest.NewNetwork(t, 1)
		}
		c.play(s)
		s.settle()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
			seen = s.transcript()
			if !c.real || len(without(wanted, seen.forms())) == 0 || time.Now().After(deadline) {
				break
			}
		}
		vocabulary = s.vocabulary()
	}
	if c.real {
		body(t)
	} else {
		synctest.Test(t, body)
	}
	return seen, vocabulary
}

// rewrite leaves out what depends on a race, and so is missing from one of several runs. It leaves
// the file alone if that has the same forms.
func (c scene) rewrite(t *testing.T) {
	seen, _ := c.run(t, nil)
	steady := seen.forms()
	for range 11 {
		again, _ := c.run(t, nil)
		steady = without(steady, without(steady, again.forms()))
	}
	kept := seen.abridged(steady)
	if old, _ := filepath.Glob(c.path()); old == nil || !slices.Equal(readTranscript(t, c.path()).forms(), kept.forms()) {
		writeLines(t, c.path(), kept.text())
	}
}

func TestTheWireIsAsRecorded(t *testing.T) {
	var vocabulary []string
	played := 0
	for _, c := range scenes {
		t.Run(c.name, func(t *testing.T) {
			if updating() {
				c.rewrite(t)
			}
			recorded := readTranscript(t, c.path()).forms()
			seen, words := c.run(t, recorded)
			if gone := without(recorded, seen.forms()); len(gone) > 0 {
				t.Errorf("BREAK: these forms of %s are no longer sent, and older peers may rely on them:\n-%s", c.path(), strings.Join(gone, "\n-"))
			}
			vocabulary, played = append(vocabulary, words...), played+1
		})
	}
	if played == len(scenes) {
		checkRecord(t, vocabularyPath, vocabulary)
	}
}

func TestEverySubprotocolIsInTheVocabulary(t *testing.T) {
	vocabulary, declared := readLines(t, vocabularyPath), 0
	for _, pkg := range slices.DeleteFunc(packages(), func(pkg string) bool { return within(pkg, module+"/examples") }) {
		for _, file := range tree()[pkg].files {
			for node := range ast.Preorder(file) {
				name := subprotocolDeclaredBy(node)
				if name == "" {
					continue
				}
				declared++
				if !slices.ContainsFunc(vocabulary, func(line string) bool { return strings.HasSuffix(line, " speaks "+name) }) {
					t.Errorf("%s: no scene has an object that speaks %s", positions.Position(node.Pos()), name)
				}
			}
		}
	}
	is.Equal(t, declared > 0, true)
}

func subprotocolDeclaredBy(node ast.Node) string {
	if call, ok := node.(*ast.CallExpr); ok && len(call.Args) > 0 && strings.Contains(fmt.Sprint(call.Fun), "NewSubprotocol") {
		if name, ok := call.Args[0].(*ast.BasicLit); ok {
			return strings.Trim(name.Value, `"`)
		}
	}
	return ""
}

func TestEveryOperationIsInATranscript(t *testing.T) {
	used := map[string]bool{"view-policy hand-over": true, "posting refused": true} // These never leave an executable.
	for _, c := range scenes {
		for _, l := range readTranscript(t, c.path()) {
			ontology := l.Get("ontology").Text()
			used[ontology+" "+head(l.Content())], used[ontology+" "+l.Verb()] = true, true
			used[ontology+" "+head(l.Content().Get("content"))] = true // in a parcel
		}
	}
	for _, line := range readLines(t, vocabularyPath) {
		if operation, verb, ok := strings.Cut(line, ": verb "); ok && !used[operation] {
			t.Errorf("no scene sends %s (%s)", operation, verb)
		}
	}
}
