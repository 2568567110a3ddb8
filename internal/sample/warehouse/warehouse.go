// Package warehouse is the fleet of examples/agv and of the benchmark: vehicles that never collide, though
// nobody directs them. Each locks the ground ahead by the votes of those nearby.
//
// Start reading at vehicle.go.
package warehouse

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/bondkqml/bond/object"
)

const timeout = time.Second // of role sessions

// Config describes a warehouse.
type Config struct {
	Vehicles int
	Speed    float64 // in metres a second
	Seed     uint64  // of where vehicles start and cruise, and of the transports
	NoVoting bool    // has every voter allow everything

	// Executable returns the settings for the office, and for the vehicles v1, v2 and so on.
	Executable func(name string) object.Config

	// Trace, if not nil, is called for each change, by many goroutines at once.
	Trace func(Change)
}

// A Warehouse is a running fleet, with its office.
type Warehouse struct {
	Layout    Layout
	OfficeURL string

	log         *recorder
	vehicles    []*vehicle
	executables []*object.Executable

	stop    context.CancelCauseFunc
	ctx     context.Context
	workers sync.WaitGroup
}

// Start starts the executables, and sets the vehicles going.
func Start(config Config) (*Warehouse, error) {
	w := &Warehouse{Layout: newLayout(config.Vehicles), log: &recorder{trace: config.Trace}}
	if config.Trace == nil {
		w.log.trace = func(Change) {}
	}
	w.ctx, w.stop = context.WithCancelCause(context.Background())
	office, err := w.build(config)
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	seeded := func(stream int) *rand.Rand { return rand.New(rand.NewPCG(config.Seed, uint64(stream))) }
	stations := w.Layout.stations()
	for i, start := range seeded(0).Perm(len(stations))[:config.Vehicles] {
		v := w.vehicles[i]
		d := &driver{vehicle: v, task: Cruising, random: seeded(1 + i)}
		w.run(v.request)
		w.run(func(ctx context.Context) error { return d.run(ctx, stations[start]) })
		if i%4 != 3 { // so there are transports for three vehicles in four
			w.run(func(ctx context.Context) error { return office.dispatch(ctx, seeded(-1-i)) })
		}
	}
	return w, nil
}

func (w *Warehouse) build(config Config) (*office, error) {
	fleet := make([]string, config.Vehicles)
	for i := range fleet {
		fleet[i] = fmt.Sprint("v", i+1)
	}
	for _, name := range append([]string{"office"}, fleet...) {
		exe, err := object.Start(config.Executable(name))
		if err != nil {
			return nil, err
		}
		w.executables = append(w.executables, exe)
	}
	w.OfficeURL = w.executables[0].URLs()[0]
	office, err := openOffice(w.executables[0], w.Layout, fleet, w.log)
	for i := 0; i < len(fleet) && err == nil; i++ {
		v := &vehicle{name: fleet[i], size: []size{small, small, big}[i%3], speed: config.Speed, layout: w.Layout, log: w.log}
		w.vehicles = append(w.vehicles, v)
		err = v.join(w.executables[1+i], w.OfficeURL, !config.NoVoting)
	}
	return office, err
}

// run stops the whole warehouse if work fails.
func (w *Warehouse) run(work func(context.Context) error) {
	w.workers.Go(func() { w.stop(work(w.ctx)) })
}

// Stopped returns a channel that is closed by Close, or by a failure, which Close then returns.
func (w *Warehouse) Stopped() <-chan struct{} { return w.ctx.Done() }

// Close stops the vehicles where they are, and closes the executables.
func (w *Warehouse) Close() error {
	failures := make([]error, 1+len(w.executables))
	failures[0] = context.Cause(w.ctx)
	w.stop(nil)
	w.workers.Wait()
	for i, exe := range w.executables {
		w.workers.Go(func() { failures[1+i] = exe.Close() })
	}
	w.workers.Wait()
	return errors.Join(failures...)
}
