package doctest

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/bondkqml/bond/internal/testing/is"
)

// TestGoBlocksCompile type-checks the Go blocks of each page as one package,
// together with what testdata/context.txtar declares for that page. The
// tutorial's blocks make a module of their own, which TestTutorial builds.
func TestGoBlocksCompile(t *testing.T) {
	t.Parallel()
	context := map[string]string{}
	for _, f := range is.Must(txtar.ParseFile("testdata/context.txtar")).Files {
		context[f.Name] = string(f.Data)
	}
	files := token.NewFileSet()
	imports := compiled(t, files, context["imports"])
	for _, p := range allPages(t) {
		if p.path == tutorial {
			continue
		}
		sources := []string{"package main\n" + context["imports"] + context["all"] + context[p.path]}
		for _, b := range p.blocksOf("go") {
			sources = append(sources, asFile(p.path, b, context["imports"]))
		}
		var parsed []*ast.File
		for _, source := range sources {
			file, err := parser.ParseFile(files, "context.txtar", source, 0)
			is.OK(t, err)
			parsed = append(parsed, file)
		}
		config := types.Config{Importer: imports, Error: func(err error) {
			// An excerpt need not use all that it is given, or all that it gets.
			if text := err.Error(); !strings.Contains(text, "and not used") {
				t.Error(text)
			}
		}}
		_, _ = config.Check("main", files, parsed, nil) // reported above
	}
}

func TestTheReadmeShowsTheExampleThatIsRun(t *testing.T) {
	blocks := readPage(t, "README.md").blocksOf("go")
	is.Equal(t, len(blocks), 1)
	is.Mentions(t, readFile(t, "examples/hello/main.go"), blocks[0].text)
}

// asFile makes a source file of a block. An excerpt's declarations stay at the
// top level, and its statements go into a function that returns an error.
func asFile(path string, b block, imports string) string {
	at := func(line int) string { return fmt.Sprintf("\n//line %s:%d\n", path, b.line+line-1) }
	if strings.HasPrefix(b.text, "package ") {
		return at(1) + b.text
	}
	var declarations, statements strings.Builder
	lines := strings.SplitAfter(b.text, "\n")
	file := token.NewFileSet().AddFile(path, -1, len(b.text))
	var tokens scanner.Scanner
	tokens.Init(file, []byte(b.text), nil, 0) // the parser reports errors
	for done, depth, into := 0, 0, (*strings.Builder)(nil); ; {
		pos, tok, text := tokens.Scan()
		if into == nil && slices.Contains([]token.Token{token.FUNC, token.TYPE, token.VAR, token.CONST}, tok) {
			into = &declarations
		} else if into == nil {
			into = &statements
		}
		switch tok {
		case token.LPAREN, token.LBRACE, token.LBRACK:
			depth++
		case token.RPAREN, token.RBRACE, token.RBRACK:
			depth--
		case token.SEMICOLON:
			if end := file.Line(pos); depth == 0 && text == "\n" {
				into.WriteString(at(done+1) + strings.Join(lines[done:end], ""))
				done, into = end, nil
			}
		case token.EOF:
			statements.WriteString(at(done+1) + strings.Join(lines[done:], ""))
			return "package main\n" + imports + declarations.String() + "\nfunc _() error {" + statements.String() + "\nreturn nil\n}"
		}
	}
}

// compiled has the go command build the packages of an import declaration, and
// returns an importer of them.
func compiled(t *testing.T, files *token.FileSet, declaration string) types.Importer {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}")
	for _, spec := range is.Must(parser.ParseFile(files, "imports", "package main\n"+declaration, 0)).Imports {
		list.Args = append(list.Args, strings.Trim(spec.Path.Value, `"`))
	}
	list.Stderr = t.Output()
	listed, err := list.Output()
	is.OK(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(listed)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = export
	}
	watchSources(t)
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

// watchSources looks at each of the module's Go files. The go command sees only what the test
// process itself has opened, and would otherwise keep a pass in its cache after they change.
func watchSources(t *testing.T) {
	is.OK(t, filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return filepath.SkipDir
		case filepath.Ext(path) == ".go":
			return is.Err(os.Stat(path))
		}
		return nil
	}))
}
