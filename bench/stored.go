package main

import (
	"context"
	"encoding/binary"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

var (
	writing = object.NewSubprotocol("writing")
	write   = object.Achieve[text, int64](writing, "write")

	noteKind = must(object.NewKind("note", object.Handle(write, func(n *storedNote, _ context.Context, t text) (int64, error) {
		n.Writes, n.Text = n.Writes+1, t.Text
		return n.Writes, nil
	})))
)

type storedNote struct {
	Writes int64
	Text   string
}

// scratchVariable names a folder that a measurement shares with its server.
const scratchVariable = "BOND_BENCH_DIR"

func scratch() (dir string, remove func()) {
	dir = must(os.MkdirTemp("", "bond-bench"))
	check(os.Setenv(scratchVariable, dir))
	return dir, func() { check(os.RemoveAll(dir)) }
}

func openStore(config object.Config, durable bool) (*object.Executable, *checkpoint.Store) {
	exe := startBond(config)
	return exe, must(checkpoint.Open(exe, checkpoint.Config{
		Dir: os.Getenv(scratchVariable), Kinds: []checkpoint.Kind{checkpoint.Of[storedNote]{Kind: noteKind, Durable: durable}},
	}))
}

const writers = 64

func noteName(i int) string { return "note-" + strconv.Itoa(i) }

func serveDurable() string {
	exe, store := openStore(object.Config{Listen: []string{"tcp://127.0.0.1:0"}}, true)
	for i := range writers {
		must(store.Add(context.Background(), noteName(i), "note", nil))
	}
	return exe.URLs()[0]
}

// durableRate is synced writes a second, each caller to an object or key of its
// own. Bond's callers are in another process; bbolt's pay for no socket.
func durableRate(system string) float64 {
	dir, remove := scratch()
	defer remove()
	var writeOnce func(caller int)
	if system == "bond" {
		address, stop := startServer("durable")
		defer stop()
		link := must(startBond(object.Config{}).Dial(context.Background(), address))
		var notes [writers]*object.Shadow
		for i := range notes {
			notes[i] = link.Shadow(noteName(i))
		}
		writeOnce = func(caller int) { must(write.Call(context.Background(), notes[caller], text{payload})) }
	} else {
		db := must(bbolt.Open(filepath.Join(dir, "peer.db"), 0o600, &bbolt.Options{FreelistType: bbolt.FreelistMapType, NoStatistics: true}))
		defer db.Close()
		db.MaxBatchSize = writers // so that a batch never waits out its delay
		commit := map[string]func(func(*bbolt.Tx) error) error{"bbolt": db.Update, "bbolt-batch": db.Batch}[system]
		writeOnce = func(caller int) {
			check(commit(func(tx *bbolt.Tx) error {
				b := must(tx.CreateBucketIfNotExists([]byte("notes")))
				return b.Put([]byte(noteName(caller)), binary.BigEndian.AppendUint64([]byte(payload), uint64(tx.ID())))
			}))
		}
	}
	return warmed(func(f func(int), span time.Duration) float64 { return rate(writers, span, f) }, writeOnce)
}

const million = 1_000_000

func eachOfAMillion(callers int, f func(i int)) {
	var next atomic.Int64
	var calling sync.WaitGroup
	for range callers {
		calling.Go(func() {
			for i := next.Add(1) - 1; i < million; i = next.Add(1) - 1 {
				f(int(i))
			}
		})
	}
	calling.Wait()
}

// storedHeap is the most heap in use, in megabytes and garbage included, while
// each of a million objects is written to once.
func storedHeap(system string) float64 {
	ctx := context.Background()
	var exe *object.Executable
	if system == "bond" {
		_, remove := scratch()
		defer remove()
		first, store := openStore(object.Config{}, false)
		eachOfAMillion(1000, func(i int) { must(store.Add(ctx, noteName(i), "note", storedNote{Text: payload})) })
		check(first.Close())
		began := time.Now()
		exe, _ = openStore(object.Config{}, false)
		log.Printf("stored-million: started in %v", time.Since(began).Round(10*time.Microsecond))
	} else {
		exe = startBond(object.Config{})
		eachOfAMillion(1, func(i int) { must(exe.Add(noteName(i), noteKind, &storedNote{Text: string([]byte(payload))})) })
	}
	defer exe.Close()
	runtime.GC()
	var peak atomic.Uint64
	eachOfAMillion(writers, func(i int) {
		if must(write.Call(ctx, exe.Local(noteName(i)), text{string([]byte(payload))})) != 1 {
			panic("an object had the wrong state")
		}
		if i%100 == 0 {
			heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
			metrics.Read(heap)
			peak.Store(max(peak.Load(), heap[0].Value.Uint64()))
		}
	})
	return float64(peak.Load()) / 1e6
}
