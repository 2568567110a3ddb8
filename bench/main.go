// Bench measures Bond beside its peers, in one run.
//
// Every figure comes from a fresh process, and the systems take turns within
// each round, so that a change in the machine's mood falls on all alike.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	quick   = flag.Bool("quick", false, "one short round")
	asJSON  = flag.Bool("json", false, "print the medians as JSON")
	only    = flag.String("rows", "", "run only the rows that match this `regexp`")
	rounds  = flag.Int("rounds", 5, "how often to measure each figure")
	span    = flag.Duration("time", time.Second, "how long to measure each figure")
	profile = flag.String("profile", "", "write a CPU profile of each process into this `folder`")

	measuring = flag.String("measure", "", "internal: print the figure for `row/system`")
	serving   = flag.String("serve", "", "internal: be the server for `system`")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *quick {
		*rounds, *span = 1, 100*time.Millisecond
	}
	var err error
	switch {
	case *serving != "":
		err = profiled("server-"+*serving, func() error { return serve(*serving) })
	case *measuring != "":
		err = profiled(strings.ReplaceAll(*measuring, "/", "-"), measureOne)
	default:
		err = measureAll()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func measureAll() error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	var results []result
	for i, row := range rows {
		if isWanted(i, wanted) && (!*quick || !row.isSlow()) {
			results = append(results, result{row, map[string][]float64{}})
		}
	}
	if len(results) == 0 || *rounds < 1 {
		return fmt.Errorf("nothing to measure with -rows %q and -rounds %d", *only, *rounds)
	}
	for round := range *rounds {
		log.Printf("round %d of %d", round+1, *rounds)
		for at, r := range results {
			if r.isSlow() && round > 0 || r.measure == nil {
				continue
			}
			for i := range r.systems {
				system := r.systems[(i+round)%len(r.systems)]
				figures, err := inChild(r.name + "/" + system)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", r.name, system, err)
				}
				for beside, figure := range figures {
					results[at+beside].figures[system] = append(results[at+beside].figures[system], figure)
				}
			}
		}
	}
	if *asJSON {
		return printJSON(results)
	}
	return printTable(results)
}

// isWanted reports whether a row matches, or any that is measured in the same run.
func isWanted(i int, wanted *regexp.Regexp) bool {
	for rows[i].measure == nil {
		i--
	}
	for !wanted.MatchString(rows[i].name) {
		i++
		if i == len(rows) || rows[i].measure != nil {
			return false
		}
	}
	return true
}

func child(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Args[0], append(args, "-time", span.String(), "-profile", *profile, "-quick="+strconv.FormatBool(*quick))...)
	cmd.Stderr = os.Stderr
	return cmd
}

// inChild returns the figure for a row, and then any that was reported beside it.
func inChild(what string) (figures []float64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute+20**span)
	defer cancel()
	out, err := child(ctx, "-measure", what).Output()
	if err != nil {
		return nil, err
	}
	for _, field := range slices.Backward(strings.Fields(string(out))) {
		figure, err := strconv.ParseFloat(field, 64)
		if err != nil {
			return nil, err
		}
		figures = append(figures, figure)
	}
	return figures, nil
}

// reportBeside gives a following row its figure from the same run, the furthest first.
func reportBeside(figure float64) { fmt.Println(figure) }

func measureOne() error {
	name, system, _ := strings.Cut(*measuring, "/")
	i := slices.IndexFunc(rows, func(r row) bool { return r.name == name })
	if i < 0 {
		return fmt.Errorf("no row %q", name)
	}
	fmt.Println(rows[i].measure(system))
	return nil
}

func profiled(name string, f func() error) error {
	if *profile != "" {
		file := must(os.Create(*profile + "/" + name + ".prof"))
		defer file.Close()
		check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	return f()
}

// check and must end a measuring process: a figure with an error in it is worth
// nothing.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
