// Agv runs a warehouse whose vehicles never collide, though nobody directs them. Each is an
// executable that talks to the others over TCP, and locks the ground ahead by their votes.
//
//	go run ./examples/agv
//	go run ./examples/agv -vehicles 30 -seconds 10 -loss 0.1 -seed 1 -trace FILE
//
// The first shows a live page. The vehicles are in internal/sample/warehouse, and docs/agv.md
// explains the rest.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/bondkqml/bond/internal/sample/warehouse"
	"github.com/bondkqml/bond/object"
)

const maxVehicles = 1000

type options struct {
	vehicles             int
	seconds, loss, speed float64
	seed                 uint64
	trace, listen        string
	voting               bool
}

func main() {
	var o options
	flag.IntVar(&o.vehicles, "vehicles", 30, "how many vehicles there are; the floor grows with them")
	flag.Float64Var(&o.seconds, "seconds", 0, "run for so long, without the page")
	flag.Float64Var(&o.loss, "loss", 0, "the share of all messages to lose, from 0 to 1")
	flag.Float64Var(&o.speed, "speed", 12, "metres a second")
	flag.Uint64Var(&o.seed, "seed", 1, "decides starts, transports and losses")
	flag.StringVar(&o.trace, "trace", "", "write a JSON line to this `file` for each lock and release")
	flag.StringVar(&o.listen, "listen", "127.0.0.1:0", "the `address` of the page")
	flag.BoolVar(&o.voting, "voting", true, "with false, voters allow everything, and vehicles collide")
	flag.Parse()
	if err := o.check(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "agv:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "agv:", err)
		os.Exit(1)
	}
}

func (o options) check(args []string) error {
	within := func(x, low, high float64) bool { return x >= low && x <= high } // which NaN is not
	switch {
	case len(args) > 0:
		return fmt.Errorf("%q is not a flag: see -help", args[0])
	case o.vehicles < 1 || o.vehicles > maxVehicles:
		return fmt.Errorf("-vehicles must be from 1 to %d, not %d", maxVehicles, o.vehicles)
	case !within(o.seconds, 0, 1e9):
		return fmt.Errorf("-seconds must be from 0 to 1e9, not %v", o.seconds)
	case !within(o.loss, 0, 1):
		return fmt.Errorf("-loss must be from 0 to 1, not %v", o.loss)
	case !within(o.speed, 0.1, 100):
		return fmt.Errorf("-speed must be from 0.1 to 100, not %v", o.speed)
	}
	return nil
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	config := warehouse.Config{Vehicles: o.vehicles, Speed: o.speed, Seed: o.seed, NoVoting: !o.voting, Executable: o.executable}
	if o.trace != "" {
		trace, failure := createTrace(o.trace, cancel)
		if failure != nil {
			return failure
		}
		defer func() { err = errors.Join(err, trace.close()) }()
		config.Trace = trace.write
	}
	w, err := warehouse.Start(config)
	if err != nil {
		return err
	}
	if o.seconds > 0 {
		defer time.AfterFunc(time.Duration(o.seconds*float64(time.Second)), cancel).Stop()
	} else {
		url, stop, err := servePage(o.listen, w)
		if err != nil {
			return errors.Join(err, w.Close())
		}
		defer stop()
		fmt.Fprintf(out, "The warehouse is at %s\nFor its sessions, run: bondmon --connect %s\n", url, w.OfficeURL)
	}
	select {
	case <-ctx.Done():
	case <-w.Stopped():
	}
	err = w.Close()
	t := w.Totals()
	fmt.Fprintf(out, "%d transports done\n%d hulls in %d locks, for %d votes (%d against) and %d location messages\n",
		t.Transports, t.Hulls, t.Locks, t.Votes, t.Denials, t.LocationMessages)
	return err
}

func (o options) executable(name string) object.Config {
	config := object.Config{
		Name: name, Listen: []string{"tcp://127.0.0.1:0"},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	if o.loss > 0 {
		config.Network = newLossyNetwork(o.loss, o.seed, name)
	}
	return config
}
