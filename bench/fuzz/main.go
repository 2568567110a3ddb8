// Fuzz runs each fuzz target of Bond for a while, and prints a table of the results:
//
//	cd bench && go run ./fuzz -time 5m
//
// An input that fails is left under its package's testdata/fuzz, where it is a seed from then on.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
)

func main() {
	each := flag.Duration("time", 5*time.Minute, "how long to fuzz each target")
	wanted := flag.String("run", "", "fuzz only the targets that match this `regexp`, as in kqml.FuzzReader")
	jobs := flag.Int("jobs", runtime.NumCPU(), "how many targets to fuzz at once")
	flag.Parse()
	filter, err := regexp.Compile(*wanted)
	if err != nil || *each <= 0 || *jobs < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "fuzz: -time and -jobs must be above zero, -run must be a regular expression, and there are no arguments")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, filter, *each, *jobs)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "fuzz:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, filter *regexp.Regexp, each time.Duration, jobs int) error {
	targets, err := findTargets(ctx, filter)
	if err != nil {
		return err
	}
	if len(targets) == 0 {
		return fmt.Errorf("no target matches %s", filter)
	}
	work, err := os.MkdirTemp("", "bond-fuzz")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := build(ctx, targets, work); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "fuzzing %d targets, for about %v\n", len(targets), each*time.Duration((len(targets)+jobs-1)/jobs))
	results := make([]result, len(targets))
	var group errgroup.Group
	group.SetLimit(jobs)
	for i, t := range targets {
		group.Go(func() error {
			results[i] = t.fuzz(ctx, each, work)
			fmt.Fprintf(os.Stderr, "%s: %s\n%s", t, results[i].verdict, results[i].details)
			return nil
		})
	}
	_ = group.Wait() // each has its result
	return report(targets, results)
}

func report(targets []*target, results []result) (err error) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "target\ttime\tCPU\texecutions\tresult")
	for i, r := range results {
		fmt.Fprintf(table, "%s\t%v\t%v\t%d\t%s\n", targets[i], r.took.Round(time.Second), r.cpu.Round(time.Second), r.executions, r.verdict)
		if r.verdict != passed {
			err = errors.New("not every target passed")
		}
	}
	return errors.Join(err, table.Flush())
}
