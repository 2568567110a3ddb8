//go:build !race

// The race detector, which makes these tests slow, sees the same code in the others.

package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/sample/warehouse"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

var seedsFlag = flag.Uint64("seeds", 0, "how many runs each fleet test makes; 1 by default, or 2 with $BOND_THOROUGH")

func seeds() uint64 { return cmp.Or(*seedsFlag, is.Scaled[uint64](1, 2)) }

// A fleet runs on a simulated network and clock.
type fleet struct {
	*warehouse.Warehouse
	*objecttest.Network
	*referee
	t *testing.T
}

func inFleet(t *testing.T, config warehouse.Config, faults objecttest.Faults, f func(t *testing.T, f fleet)) {
	t.Run(fmt.Sprint("seed ", config.Seed), func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			net, r := objecttest.NewNetwork(t, config.Seed), newReferee()
			net.SetFaults(faults)
			config.Speed = 12
			config.Trace = func(c warehouse.Change) { r.read(is.Must(json.Marshal(c))) }
			config.Executable = func(name string) object.Config {
				return net.Config(object.Config{Name: name, Logger: slog.New(slog.DiscardHandler)})
			}
			w := is.Must(warehouse.Start(config))
			t.Cleanup(func() { is.OK(t, w.Close()) })
			f(t, fleet{w, net, r, t})
		})
	})
}

// run also checks, again and again, that each vehicle is on ground that it has locked.
func (f fleet) run(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(min(time.Until(end), 311*time.Millisecond)) {
		for _, v := range is.Must(f.Snapshot(0)).Vehicles {
			body := shapeOf(v.Body)
			covers := func(hull warehouse.Polygon) bool { return body.within(shapeOf(hull)).area() > body.area()-1e-6 }
			if body != nil && !slices.ContainsFunc(v.Locked, covers) {
				f.t.Fatalf("%s is at %v, and has locked %v", v.Name, v.Body, v.Locked)
			}
		}
	}
}

func shapeOf(p warehouse.Polygon) (s shape) {
	for _, point := range p {
		s = append(s, point)
	}
	return s
}

func (f fleet) verdict() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.faults, "\n")
}

func TestFleetKeepsMovingUnderLoss(t *testing.T) {
	for seed := range seeds() {
		faults := objecttest.Faults{MaxDelay: 2 * time.Millisecond, Loss: 0.2}
		inFleet(t, warehouse.Config{Vehicles: 30, Seed: seed}, faults, func(t *testing.T, f fleet) {
			f.run(5 * time.Second)
			early, _ := f.tally()
			f.run(5 * time.Second)
			late, vehicles := f.tally()
			is.Equal(t, f.verdict(), "")
			if done := f.Totals().Transports; early+late < 300 || vehicles != 30 || done == 0 {
				t.Fatalf("%d locks, %d vehicles with one in the second half, and %d transports", early+late, vehicles, done)
			}
		})
	}
}

func TestFleetDoesNotGridlock(t *testing.T) {
	for seed := range seeds() {
		inFleet(t, warehouse.Config{Vehicles: 6, Seed: seed}, objecttest.Faults{}, func(t *testing.T, f fleet) {
			for range 3 {
				before := f.Totals().Transports
				f.run(15 * time.Second)
				_, vehicles := f.tally()
				is.Equal(t, vehicles, 6)
				is.Equal(t, f.Totals().Transports > before, true)
			}
			is.Equal(t, f.verdict(), "")
		})
	}
}

// torment changes loss, delay, partitions and links at random, and then ends all faults.
func (f fleet) torment(seed uint64, vehicles int) {
	random := rand.New(rand.NewPCG(seed, 7))
	anyone := func() string {
		if n := random.IntN(vehicles + 1); n > 0 {
			return fmt.Sprint("v", n)
		}
		return "office"
	}
	for range 12 {
		f.SetFaults(objecttest.Faults{MaxDelay: time.Millisecond << random.IntN(9), Loss: 0.1 * float64(random.IntN(5))})
		f.Cut(anyone(), anyone())
		f.Heal()
		if random.IntN(2) == 0 {
			f.Partition(anyone(), anyone(), anyone())
		}
		f.run(time.Duration(200+random.IntN(2500)) * time.Millisecond)
	}
	f.Heal()
	f.SetFaults(objecttest.Faults{})
}

func TestHullsNeverOverlap(t *testing.T) {
	for seed := range is.Scaled[uint64](1, 2) * seeds() {
		inFleet(t, warehouse.Config{Vehicles: 10, Seed: seed}, objecttest.Faults{}, func(t *testing.T, f fleet) {
			f.torment(seed, 10)
			during, _ := f.tally()
			f.run(10 * time.Second)
			_, vehicles := f.tally()
			is.Equal(t, f.verdict(), "")
			if during < 100 || vehicles != 10 {
				t.Fatalf("%d locks among the faults, and %d vehicles move after them", during, vehicles)
			}
		})
	}
}

func TestHullsOverlapWithoutVoting(t *testing.T) {
	for seed := range seeds() {
		inFleet(t, warehouse.Config{Vehicles: 10, Seed: seed, NoVoting: true}, objecttest.Faults{}, func(t *testing.T, f fleet) {
			f.torment(seed, 10)
			is.Mentions(t, f.verdict(), "overlap: ")
		})
	}
}
