package compat_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/testing/is"
)

const module = "github.com/bondkqml/bond"

// A source is one package's files, for every platform.
type source struct {
	files, tests []*ast.File
	imports      []string // of files
}

var positions = token.NewFileSet()

// tree holds the module's packages by import path. Reading the files here also tells go test that
// a cached result depends on them.
var tree = sync.OnceValue(func() map[string]*source {
	all, root := map[string]*source{}, os.DirFS("../../..")
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (name == "bench" || entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case filepath.Ext(name) != ".go":
			return nil
		}
		file := is.Must(parser.ParseFile(positions, name, is.Must(fs.ReadFile(root, name)), parser.ParseComments|parser.SkipObjectResolution))
		pkg := path.Join(module, path.Dir(name))
		if all[pkg] == nil {
			all[pkg] = new(source)
		}
		all[pkg].add(name, file)
		return nil
	})
	return is.Must(all, err)
})

func (s *source) add(name string, file *ast.File) {
	if strings.HasSuffix(name, "_test.go") {
		s.tests = append(s.tests, file)
		return
	}
	s.files = append(s.files, file)
	for _, spec := range file.Imports {
		s.imports = append(s.imports, is.Must(strconv.Unquote(spec.Path.Value)))
	}
}

func packages() []string { return slices.Sorted(maps.Keys(tree())) }

func within(pkg, prefix string) bool { return pkg == prefix || strings.HasPrefix(pkg, prefix+"/") }

func isInternal(pkg string) bool {
	return within(pkg, module) && strings.Contains(pkg+"/", "/internal/")
}

// publicPackages returns those that another module can import.
func publicPackages() []string {
	return slices.DeleteFunc(packages(), func(pkg string) bool {
		files := tree()[pkg].files
		return isInternal(pkg) || len(files) == 0 || files[0].Name.Name == "main"
	})
}

// short names a package from the module's root.
func short(pkg string) string {
	if pkg == module {
		return "bond"
	}
	return strings.TrimPrefix(pkg, module+"/")
}
