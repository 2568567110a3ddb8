package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/sample/supply"
	"github.com/bondkqml/bond/patterns/views"
)

var fixed = []views.Policy{views.Strobe, views.CStrobe, views.Sweep, views.NestedSweep}

// run has five chains go through the load side by side. The negotiated one is in dir.
func run(ctx context.Context, w io.Writer, dir string, x time.Duration) error {
	if err := prepare(dir); err != nil {
		return err
	}
	outcomes := make([]supply.Outcome, len(fixed))
	failures := make([]error, len(fixed))
	var runs sync.WaitGroup
	for i, policy := range fixed {
		runs.Go(func() {
			scratch, err := os.MkdirTemp("", "supplychain-")
			if err == nil {
				outcomes[i], err = supply.Run(ctx, scratch, policy, x)
			}
			failures[i] = errors.Join(err, os.RemoveAll(scratch))
		})
	}
	negotiated, err := supply.Run(ctx, dir, "", x)
	runs.Wait()
	if cmp.Or(err, cmp.Or(failures...)) != nil {
		return cmp.Or(err, cmp.Or(failures...))
	}
	if err := save(dir, negotiated); err != nil {
		return err
	}
	report(w, outcomes, negotiated)
	return nil
}

// prepare removes the databases of an earlier run, and touches no others.
func prepare(dir string) error {
	var paths []string
	for _, site := range supply.Sites {
		path := filepath.Join(dir, site.Name+".db")
		if own, err := isOwn(path); err != nil {
			return err
		} else if !own {
			return fmt.Errorf("%s is not from an earlier run: choose another directory", path)
		}
		paths = append(paths, path, path+"-wal", path+"-shm")
	}
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.MkdirAll(dir, 0o777)
}

func isOwn(path string) (bool, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	defer file.Close()
	var id [4]byte
	_, err = file.ReadAt(id[:], 68) // where SQLite keeps the application's
	return err == nil && binary.BigEndian.Uint32(id[:]) == supply.ApplicationID, nil
}

func save(dir string, o supply.Outcome) error {
	var table bytes.Buffer
	if err := csv.NewWriter(&table).WriteAll(append([][]string{o.Columns}, o.Rows...)); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(dir, "view.csv"), table.Bytes(), 0o666), os.WriteFile(filepath.Join(dir, "view.sql"), []byte(supply.Query), 0o666))
}

func report(w io.Writer, outcomes []supply.Outcome, negotiated supply.Outcome) {
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }
	say("Messages sent for 300 updates, with those of loading and negotiating:")
	best := 0
	for i, o := range outcomes {
		say("%s %d", fixed[i], o.Messages)
		if o.Messages < outcomes[best].Messages {
			best = i
		}
	}
	say("negotiated %d", negotiated.Messages)
	verdict := "does not beat"
	if negotiated.Messages < outcomes[best].Messages {
		verdict = "beats"
	}
	say("\nNegotiation %s the best fixed policy, %s, with %.2f times its messages.", verdict, fixed[best], float64(negotiated.Messages)/float64(outcomes[best].Messages))
	for _, a := range negotiated.Agreements {
		step := "switched from " + a.Previous + " to"
		if a.Previous == "" || a.Previous == a.Policy {
			step = "agreed on"
		}
		say("\nAt %.2f s, %s %s (%s: %s)", a.At.Sub(negotiated.Agreements[0].At).Seconds(), step, a.Policy, a.Method, a.Cause)
		for _, o := range a.Options {
			if o.Lost != "" {
				say("  not %s: %s", o.Name, o.Lost)
			}
		}
	}
	say("\nEach view ended equal to SQLite's own result. view.csv has %d rows.", len(negotiated.Rows))
}
