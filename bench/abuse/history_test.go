//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// TestMain lets the test's program be a server, as the command's is.
func TestMain(m *testing.M) {
	flag.Parse()
	if *role != "" {
		main()
		return
	}
	m.Run()
}

// appended is an append whose answer shows those entries, of which the last is its own.
func appended(began, ended time.Duration, entries ...int64) call {
	c := read(began, ended, entries...)
	c.Entry = entries[len(entries)-1]
	return c
}

func read(began, ended time.Duration, entries ...int64) call {
	return call{Began: began, Ended: ended, Outcome: answered, Digest: digestOf(entries)}
}

func failed(began, ended time.Duration, entry int64, err error) call {
	return call{Entry: entry, Began: began, Ended: ended, Outcome: outcomeOf(err)}
}

func TestCheckTellsLegalHistoriesFromIllegal(t *testing.T) {
	timeout, refusal := object.ErrTimeout, object.ErrUnknownReceiver
	legal := map[string]history{
		"calls in turn":                     {[]call{appended(1, 2, 1), read(3, 4, 1), appended(5, 6, 1, 2)}, []int64{1, 2}},
		"overlapping calls in either order": {[]call{appended(1, 4, 2, 1), appended(2, 3, 2)}, []int64{2, 1}},
		"a call in doubt that did not run":  {[]call{failed(1, 2, 1, timeout), appended(3, 4, 2)}, []int64{2}},
		"a call in doubt that ran late":     {[]call{failed(1, 2, 1, timeout), appended(3, 4, 2)}, []int64{2, 1}},
		"a refused call that did not run":   {[]call{failed(1, 2, 1, refusal), appended(3, 4, 2)}, []int64{2}},
	}
	illegal := map[string]history{
		"an answered append is lost":          {[]call{appended(1, 2, 1), appended(3, 4, 1, 2)}, []int64{1}},
		"an append is made twice":             {[]call{appended(1, 2, 1)}, []int64{1, 1}},
		"a call in doubt is made twice":       {[]call{read(1, 2), failed(3, 4, 1, timeout)}, []int64{1, 1}},
		"a read is stale":                     {[]call{appended(1, 2, 1), read(3, 4)}, []int64{1}},
		"a read sees what is then undone":     {[]call{failed(1, 2, 1, timeout), read(3, 4, 1)}, nil},
		"two owners answer":                   {[]call{appended(1, 4, 1), appended(2, 3, 2)}, []int64{1, 2}},
		"appends in turn change places":       {[]call{appended(1, 2, 2, 1), appended(3, 4, 2)}, []int64{2, 1}},
		"a call in doubt ran before it began": {[]call{appended(1, 2, 2, 1), failed(3, 4, 2, timeout)}, []int64{2, 1}},
		"a refused call ran":                  {[]call{read(1, 2), failed(3, 4, 1, refusal)}, []int64{1}},
	}
	for want, histories := range map[porcupine.CheckResult]map[string]history{porcupine.Ok: legal, porcupine.Illegal: illegal} {
		for name, h := range histories {
			if got, _ := h.check(time.Minute); got != want {
				t.Errorf("%s: the history is %s, want %s", name, got, want)
			}
			found := judge(map[string]history{name: h}, time.Minute)
			if found.isKept() != (want == porcupine.Ok) {
				t.Errorf("%s: kept is %v for %s", name, found.isKept(), found)
			}
		}
	}
}

func TestUndecidedHistoryIsNotKept(t *testing.T) {
	// To refute the last read, Porcupine would have to try every subset of the others.
	var h history
	for range 60 {
		h.calls = append(h.calls, read(1, 2))
	}
	h.calls = append(h.calls, read(3, 4, 1))
	found := judge(map[string]history{"journal": h}, 10*time.Millisecond)
	if found.undecided != 1 || found.isKept() {
		t.Errorf("kept is %v for %s", found.isKept(), found)
	}
}

func TestHistoryWithoutAnAnswerIsNotKept(t *testing.T) {
	h := history{calls: []call{failed(1, 2, 1, errors.New("the link broke"))}}
	if found := judge(map[string]history{"journal": h}, time.Minute); found.isKept() {
		t.Errorf("%s counts as kept", found)
	}
}

// TestCheckFindsARealLoss records the calls of a real server that is killed, and perhaps loses its data.
func TestCheckFindsARealLoss(t *testing.T) {
	for _, losesData := range []bool{false, true} {
		t.Run(fmt.Sprint("losesData=", losesData), func(t *testing.T) {
			s := startServer(0, serverSpec{Name: "alpha", Dir: t.TempDir(), Journals: 1})
			defer func() { s.kill() }()
			exe := must(object.Start(object.Config{}))
			defer exe.Close()
			c := must(inside.Maintain(exe, s.URL, nil))
			journal := c.Shadow(journalName("alpha", 0))
			r := newRecorder(t.TempDir())
			defer r.file.Close()

			callAtOnce(t.Context(), r, journal)
			s.kill()
			if losesData {
				check(os.RemoveAll(s.Dir))
			}
			s.start()
			callAtOnce(t.Context(), r, journal)

			found := judge(r.histories(c), time.Minute)
			if found.isKept() == losesData || found.undecided > 0 {
				t.Errorf("kept is %v for %s", found.isKept(), found)
			}
		})
	}
}

func callAtOnce(ctx context.Context, r *recorder, journal *object.Shadow) {
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 5 {
				r.append(ctx, journal)
				r.read(ctx, journal)
			}
		})
	}
	callers.Wait()
}
