package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	module = "github.com/bondkqml/bond"
	passed = "ok"

	// overtime is how long a target may outlast its time before it is ended.
	overtime = 2 * time.Minute
)

type target struct {
	importPath, dir, name string
	program               string // the package's tests, once built
}

func (t *target) String() string { return path.Base(t.importPath) + "." + t.name }

var declaration = regexp.MustCompile(`(?m)^func (Fuzz\w*)\(\w+ \*testing\.F\)`)

func findTargets(ctx context.Context, filter *regexp.Regexp) (targets []*target, err error) {
	root, err := goTool(ctx, "", "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return nil, err
	}
	listing, err := goTool(ctx, strings.TrimSpace(string(root)), "list", "-json=ImportPath,Dir,TestGoFiles,XTestGoFiles", "./...")
	if err != nil {
		return nil, err
	}
	for packages := json.NewDecoder(bytes.NewReader(listing)); packages.More(); {
		var p struct {
			ImportPath, Dir           string
			TestGoFiles, XTestGoFiles []string
		}
		if err := packages.Decode(&p); err != nil {
			return nil, err
		}
		for _, file := range slices.Concat(p.TestGoFiles, p.XTestGoFiles) {
			source, err := os.ReadFile(filepath.Join(p.Dir, file))
			if err != nil {
				return nil, err
			}
			for _, found := range declaration.FindAllSubmatch(source, -1) {
				if t := (&target{importPath: p.ImportPath, dir: p.Dir, name: string(found[1])}); filter.MatchString(t.String()) {
					targets = append(targets, t)
				}
			}
		}
	}
	return targets, nil
}

func goTool(ctx context.Context, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", strings.Join(args, " "), err)
	}
	return output, nil
}

// build measures the coverage of Bond's own code only. go test -fuzz would spend most of the time
// on the counters of SQLite and NATS, and be led by them.
func build(ctx context.Context, targets []*target, work string) error {
	for i, t := range targets {
		if i > 0 && targets[i-1].dir == t.dir {
			t.program = targets[i-1].program
			continue
		}
		fmt.Fprintln(os.Stderr, "building", t.importPath)
		t.program = filepath.Join(work, strconv.Itoa(i)+".test.exe")
		if _, err := goTool(ctx, t.dir, "test", "-c", "-vet=off", "-ldflags=-w", "-gcflags="+module+"/...=-d=libfuzzer", "-o", t.program, "."); err != nil {
			return err
		}
	}
	return nil
}

type result struct {
	took, cpu        time.Duration
	executions       int
	verdict, details string
}

var (
	progress = regexp.MustCompile(`(?m)^fuzz: .*\n`)
	executed = regexp.MustCompile(`execs: (\d+)`)
)

// fuzz does not minimise inputs: a scene's coverage varies from run to run, so that would take all its time.
func (t *target) fuzz(ctx context.Context, each time.Duration, work string) (r result) {
	bounded, cancel := context.WithTimeout(ctx, each+overtime)
	defer cancel()
	cmd := exec.CommandContext(bounded, t.program, "-test.run=^$", "-test.fuzz=^"+t.name+"$", "-test.fuzztime="+each.String(),
		"-test.parallel=1", "-test.fuzzminimizetime=0", "-test.fuzzcachedir="+t.program+".inputs")
	crashFile := filepath.Join(work, t.String()+".crash")
	cmd.Dir = t.dir
	cmd.Env = append(os.Environ(), "TMPDIR="+work, "BOND_CRASH_FILE="+crashFile)
	cmd.WaitDelay = 30 * time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // it then ends its worker
	began := time.Now()
	output, err := cmd.CombinedOutput()
	r.took = time.Since(began)
	if cmd.ProcessState != nil {
		r.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	for _, found := range executed.FindAllSubmatch(output, -1) {
		r.executions, _ = strconv.Atoi(string(found[1])) // they are digits
	}
	switch {
	case ctx.Err() != nil:
		r.verdict = "interrupted"
	case err == nil && r.executions > 0:
		r.verdict = passed
	case err == nil:
		r.verdict = "never ran"
	default:
		crash, _ := os.ReadFile(crashFile) // not every target leaves one
		r.verdict = "failed"
		r.details = fmt.Sprintf("%s%s%v, in %s\n", progress.ReplaceAll(output, nil), crash, err, t.dir)
	}
	return r
}
