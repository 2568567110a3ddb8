// Release builds the archives of bondexec and bondmon, and their checksums.
//
//	go run ./internal/release -version v0.1.0 -out dist
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const module = "github.com/bondkqml/bond"

func main() {
	version := flag.String("version", "", "the `VERSION` to stamp (default: what git describe says)")
	out := flag.String("out", "dist", "write to `DIR`")
	chosen := flag.String("targets", strings.Join(allTargets, ","), "a `LIST` of OS/ARCH, or host")
	check := flag.Bool("check", false, "only type-check the module, which is much quicker than compiling it")
	flag.Parse()
	targets, err := parseTargets(*chosen)
	if err == nil && flag.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	} else if err == nil && *version != "" {
		err = checkVersion(*version)
	}
	exitOn(err, 2)
	root, err := output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module))
	exitOn(err, 1)
	if *check {
		exitOn(typeCheck(root, targets), 1)
		return
	}
	if *version == "" {
		*version, err = describe(root)
		exitOn(err, 1)
	}
	exitOn(release(root, *out, *version, targets), 1)
}

func exitOn(err error, code int) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(code)
	}
}

// A version becomes part of file names and of the linker's flags.
var versionForm = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+_-]*$`)

func checkVersion(version string) error {
	if !versionForm.MatchString(version) {
		return fmt.Errorf("%q cannot be a version; give one such as -version v0.1.0", version)
	}
	return nil
}

func describe(root string) (string, error) {
	version, err := output(exec.Command("git", "-C", root, "describe", "--tags", "--match", "v[0-9]*", "--always", "--dirty"))
	if err != nil {
		return "", fmt.Errorf("git knows no version, so give -version: %w", err)
	}
	if !strings.HasPrefix(version, "v") { // no tag, so only the commit
		version = "v0.0.0-" + version
	}
	return version, checkVersion(version)
}

func release(root, out, version string, targets []target) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, t := range targets {
		files, err := t.contents(root, version)
		if err != nil {
			return fmt.Errorf("%s: %w", t, err)
		}
		folder := fmt.Sprintf("bond_%s_%s_%s", version, t.os, t.arch)
		name, pack := folder+".tar.gz", packTar
		if t.os == "windows" {
			name, pack = folder+".zip", packZip
		}
		var archive bytes.Buffer
		if err := pack(&archive, folder, files); err != nil {
			return err
		}
		if err := save(filepath.Join(out, name), archive.Bytes()); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive.Bytes()), name)
	}
	return save(filepath.Join(out, "SHA256SUMS"), sums)
}

func save(path string, data []byte) error {
	err := os.WriteFile(path, data, 0o644)
	if err == nil {
		fmt.Println(path)
	}
	return err
}

// output runs cmd. Its error holds what cmd complained of.
func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(exit.Stderr))
	}
	return strings.TrimSpace(string(text)), err
}
