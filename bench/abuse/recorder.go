//go:build linux

package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/bondkqml/bond/object"
)

// callPeriod is the beat on which all callers of journals call, so that their calls overlap.
const callPeriod = 200 * time.Millisecond

// A recorder calls the journals, and records every call. The record is a file, so that it does not
// count towards this process's level.
type recorder struct {
	started   time.Time
	lastEntry atomic.Int64

	mu   sync.Mutex
	file *os.File
}

func newRecorder(dir string) *recorder {
	return &recorder{started: time.Now(), file: must(os.Create(filepath.Join(dir, "calls.json")))}
}

// run calls each server's journal through every server, from two clients, until ctx ends.
func (r *recorder) run(ctx context.Context, s *site) {
	var callers sync.WaitGroup
	for i := range 2 {
		client := s.startCaller(i)
		defer client.Close()
		for _, through := range s.places {
			for _, home := range s.places {
				c := client.connect(through)
				callers.Go(func() { r.keepCalling(ctx, c, home) })
			}
		}
	}
	callers.Wait()
}

func (r *recorder) keepCalling(ctx context.Context, c *object.Connection, home place) {
	shadows := make([]*object.Shadow, journalsEach())
	for i := range shadows {
		shadows[i] = c.Shadow(journalName(home.name, i))
	}
	for pause(ctx, callPeriod-r.now()%callPeriod) {
		i := min(int(r.now()/journalLife), len(shadows)-1)
		limit := rand.N(8 * time.Second)
		if rand.N(20) == 0 {
			limit = rand.N(5 * time.Millisecond) // The caller gives up while the call is on its way.
		}
		attempt, cancel := context.WithTimeout(background, limit)
		if rand.N(2) == 0 {
			r.append(attempt, shadows[i])
		} else {
			r.read(attempt, shadows[i])
		}
		cancel()
	}
}

func (r *recorder) now() time.Duration { return time.Since(r.started) }

func (r *recorder) append(ctx context.Context, journal *object.Shadow) {
	c := call{Journal: journal.Name(), Entry: r.lastEntry.Add(1), Began: r.now()}
	got, err := appendEntry.Call(ctx, journal, appendArgs{c.Entry})
	c.Digest = got.Digest
	c.Holder = got.Holder
	r.record(c, err)
}

// read asks a handler or gets a property, as Bond answers those in different ways.
func (r *recorder) read(ctx context.Context, journal *object.Shadow) {
	c := call{Journal: journal.Name(), Began: r.now()}
	var err error
	if rand.N(2) == 0 {
		c.Digest, err = readDigest.Call(ctx, journal, struct{}{})
	} else {
		var entries []int64
		entries, err = object.Get[[]int64](ctx, journal, "entries")
		c.Digest = digestOf(entries)
	}
	r.record(c, err)
}

func (r *recorder) record(c call, err error) {
	c.Ended = r.now()
	c.Outcome = outcomeOf(err)
	if err != nil {
		c.Error = err.Error()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	check(json.NewEncoder(r.file).Encode(c))
}

// histories reads the record, and asks through c for each journal's final entries. The calls must
// all have ended.
func (r *recorder) histories(c *object.Connection) map[string]history {
	calls := map[string][]call{}
	must(r.file.Seek(0, io.SeekStart))
	for records := json.NewDecoder(r.file); records.More(); {
		var next call
		check(records.Decode(&next))
		calls[next.Journal] = append(calls[next.Journal], next)
	}
	all := map[string]history{}
	for name := range calls {
		all[name] = history{calls: calls[name], final: readBack[[]int64](c.Shadow(name), "entries")}
	}
	return all
}

func (r *recorder) report(s *site) {
	client := s.startClient()
	defer client.Close()
	histories := r.histories(client.connect(s.place(0)))
	found := judge(histories, time.Minute)
	for name, info := range found.illegal {
		explain(name, histories[name], info)
	}
	printRow("A durable object's history is linearizable", found.String(), verdict(found.isKept()))
}

// explain leaves Porcupine's picture of an illegal history in a file that outlasts the run.
func explain(name string, h history, info porcupine.LinearizationInfo) {
	picture := must(os.CreateTemp("", name+"-*.html"))
	check(porcupine.Visualize(journalModel, info, picture))
	check(picture.Close())
	log.Printf("the history of %s is not linearizable: see %s", name, picture.Name())
	for _, c := range h.calls {
		if c.Outcome == notRun && slices.Contains(h.final, c.Entry) {
			log.Printf("%d was appended, though MayHaveRun was false for its error: %s", c.Entry, c.Error)
		}
	}
}
