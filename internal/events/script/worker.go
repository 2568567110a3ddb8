package script

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"go.starlark.net/starlark"

	"github.com/bondkqml/bond/kqml"
)

// This file is the main program of a worker.

// workerVariable holds a worker's limits.
const workerVariable = "BOND_AGVENT_WORKER"

func init() {
	var limits Limits
	if v, err := kqml.Parse(os.Getenv(workerVariable)); err == nil && kqml.Unmarshal(v, &limits) == nil {
		work(limits)
	}
}

type compiled struct {
	program *starlark.Program
	fault   *Fault
}

type worker struct {
	limits    Limits
	in        *kqml.Reader
	watchdog  *watchdog
	behaviors map[string]compiled
}

// work serves until its input ends, as it does when its parent dies.
func work(limits Limits) {
	defer exitOnPanic()
	w := &worker{
		limits:    limits,
		in:        kqml.NewReader(os.Stdin),
		watchdog:  newWatchdog(limits),
		behaviors: map[string]compiled{},
	}
	debug.SetMemoryLimit(int64(limits.Memory))
	debug.SetMaxStack(limits.Memory)
	capAddressSpace(limits.Memory)
	_, _ = os.Stdout.WriteString("\n") // This ends any line that other packages have printed.
	w.send(verbReady, struct{}{})
	for {
		var o runRequest
		w.receive(&o)
		if o.Forget {
			clear(w.behaviors)
		}
		w.send(verbDone, w.run(o.Job))
	}
}

// exitOnPanic keeps a panic from ending the worker with the code that the runtime also uses when
// it runs out of memory.
func exitOnPanic() {
	if cause := recover(); cause != nil {
		fmt.Fprintln(os.Stderr, "panic:", cause)
		os.Exit(exitPanic)
	}
}

func (w *worker) send(verb string, content any) {
	if send(os.Stdout, verb, content) != nil {
		os.Exit(exitBroken)
	}
}

func (w *worker) receive(target any) {
	if m, err := w.in.Read(); err != nil || kqml.Unmarshal(m.Content(), target) != nil {
		os.Exit(exitBroken)
	}
}

func (w *worker) run(job Job) Result {
	r := &run{Job: job, limits: w.limits}
	r.host = func(verb string, content kqml.Value) (kqml.Value, error) {
		var a answer
		w.send(verb, content)
		w.receive(&a)
		if a.Fault != nil {
			return a.Value, a.Fault
		}
		return a.Value, nil
	}
	var stopped error
	thread := &starlark.Thread{
		OnMaxSteps: func(thread *starlark.Thread) {
			stopped = limitFault("the behaviour took too many steps: the limit is %d", w.limits.Steps)
			thread.Cancel("")
		},
		Print: func(thread *starlark.Thread, text string) {
			if _, err := r.report(starlark.Tuple{starlark.String("print"), starlark.String(text)}, nil); err != nil {
				stopped = err
				thread.Cancel("")
			}
		},
	}
	thread.SetMaxExecutionSteps(uint64(w.limits.Steps))
	w.watchdog.start()
	globals, err := w.execute(thread, r)
	r.result.Took = w.watchdog.stop()
	runtime.KeepAlive(globals) // The globals count towards the memory limit.
	if err == nil && stopped == nil {
		return r.result
	}
	fault := FaultOf(cmp.Or(stopped, err))
	if err != nil {
		fault.Line = FaultOf(err).Line
	}
	return Result{Reports: r.result.Reports, Fault: fault, Took: r.result.Took}
}

// execute starts from the top level each time, so that no run leaves anything to the next.
func (w *worker) execute(thread *starlark.Thread, r *run) (globals starlark.StringDict, err error) {
	c, known := w.behaviors[r.Hash]
	if !known {
		c.program, c.fault = compile(r.Source)
		w.behaviors[r.Hash] = c
	}
	if c.fault != nil {
		return nil, c.fault
	}
	if globals, err = c.program.Init(thread, predeclared); err != nil {
		return nil, err
	}
	if hook := globals[r.Hook]; hook != nil {
		if _, err = starlark.Call(thread, hook, r.arguments(), nil); err == nil && !r.result.Delivery.IsZero() {
			r.result.Beliefs, err = r.currentBeliefs()
		}
		return globals, err
	}
	for _, name := range []string{OnServer, OnSubscriber} {
		if globals.Has(name) {
			r.result.Hooks = append(r.result.Hooks, name)
		}
	}
	return globals, nil
}
