package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

const programs = "./cmd/..."

var allTargets = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

type target struct{ os, arch string }

func (t target) String() string { return t.os + "/" + t.arch }

func parseTargets(list string) (targets []target, err error) {
	for name := range strings.SplitSeq(list, ",") {
		if name == "host" {
			name = runtime.GOOS + "/" + runtime.GOARCH
		}
		if !slices.Contains(allTargets, name) {
			return nil, fmt.Errorf("there is no target %q; choose from host, %s", name, strings.Join(allTargets, ", "))
		}
		system, arch, _ := strings.Cut(name, "/")
		if t := (target{system, arch}); !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	return targets, nil
}

// environment pins the oldest processors, whatever the builder prefers for itself.
func (t target) environment() []string {
	return append(os.Environ(), "CGO_ENABLED=0", "GOOS="+t.os, "GOARCH="+t.arch, "GOAMD64=v1", "GOARM64=v8.0", "GOWORK=off")
}

func (t target) goTool(root string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = root
	cmd.Env = t.environment()
	return output(cmd)
}

// contents builds the programs, and returns all that the target's archive holds.
func (t target) contents(root, version string) ([]file, error) {
	bin, err := os.MkdirTemp("", "bond-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(bin)
	stamp := "-s -w -X " + module + "/internal/cmdline.stamped=" + version
	if _, err := t.goTool(root, "build", "-trimpath", "-ldflags", stamp, "-o", bin+string(filepath.Separator), programs); err != nil {
		return nil, err
	}
	binaries, unbuilt := readFiles(bin, 0o755, ".")
	texts, unread := readFiles(root, 0o644, "LICENSE", "README.md", "docs")
	notices, err := t.notices(root)
	return slices.Concat(binaries, []file{{"NOTICES", 0o644, notices}}, texts), errors.Join(unbuilt, unread, err)
}

// readFiles reads the named files and folders of dir, without hidden files and Go files.
func readFiles(dir string, mode fs.FileMode, names ...string) (files []file, err error) {
	tree := os.DirFS(dir)
	for _, name := range names {
		err = errors.Join(err, fs.WalkDir(tree, name, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(path, ".go") {
				return err
			}
			data, err := fs.ReadFile(tree, path)
			files = append(files, file{path, mode, data})
			return err
		}))
	}
	return files, err
}

// typeCheck checks the whole module from source, and so compiles nothing.
func typeCheck(root string, targets []target) error {
	for _, t := range targets {
		config := &packages.Config{Mode: packages.NeedImports | packages.NeedDeps | packages.NeedTypes, Dir: root, Env: t.environment()}
		loaded, err := packages.Load(config, "./...")
		if err != nil {
			return err
		}
		if packages.PrintErrors(loaded) > 0 {
			return fmt.Errorf("the module does not build for %s", t)
		}
	}
	return nil
}
