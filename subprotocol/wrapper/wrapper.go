package wrapper

import (
	"cmp"
	"context"
	"crypto/rand"
	"iter"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/background"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

// keptRuns is how many ended runs can still be waited for and read.
const keptRuns = 32

// A wrapper is the state of one program's object.
type wrapper struct {
	Program string        `kqml:"program,readonly"`
	Running []kqml.Symbol `kqml:"running,readonly"`

	config Config
	path   string
	runs   map[kqml.Symbol]*process
	ended  []kqml.Symbol // oldest first
}

var wrapperKind = sync.OnceValues(func() (*object.Kind, error) {
	return object.NewKind("wrapper", object.OwnGoroutine(),
		object.Handle(Start, (*wrapper).start),
		object.HandleLater(Write, (*wrapper).write),
		object.Handle(Signal, (*wrapper).signal),
		object.HandleLater(Wait, (*wrapper).wait),
		patterns.HandleStream(Read, (*wrapper).read),
		object.HandleLater(run, (*wrapper).run),
		object.Handle(scheduling.Bid, (*wrapper).bid))
})

func (w *wrapper) checkRoom() error {
	if len(w.Running) >= w.config.Parallel {
		return object.ErrBusy.Errorf("%s is running %d times, which is its limit", w.config.Name, len(w.Running))
	}
	return nil
}

func (w *wrapper) bid(_ context.Context, call scheduling.Call) (offer scheduling.Offer, err error) {
	var job Job
	if offer.Cost = w.config.Cost; !call.Do.At(0).Is("run") && !call.Do.At(0).Is("start") {
		return offer, nil
	} else if err := kqml.UnmarshalStrict(call.Do, &job); err != nil {
		return offer, object.ErrBadArgument.Errorf("%v", err)
	}
	return offer, cmp.Or(w.config.admit(job.Launch), w.checkRoom())
}

// launch starts a run. It is stopped if wanted ends.
func (w *wrapper) launch(ctx, wanted context.Context, l Launch) (*process, error) {
	if err := cmp.Or(w.config.admit(l), w.checkRoom()); err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: w.path, Args: slices.Concat(w.config.Command, l.Args), Dir: w.config.Dir, Env: w.config.Env}
	p, err := startProcess(Ref{kqml.Symbol("run-" + strings.ToLower(rand.Text()[:12]))}, cmd, w.config.OutputLimit)
	if err != nil {
		return nil, object.ErrFailed.Errorf("cannot start %s: %v", w.config.Name, err)
	}
	w.runs[p.Run], w.Running = p, append(w.Running, p.Run)
	self := object.Self(ctx)
	life, unpin := self.Pin()
	self.Executable().Go(func(context.Context) {
		defer unpin()
		defer context.AfterFunc(wanted, func() { p.end("") })()
		var announcing sync.WaitGroup
		announcing.Go(func() {
			for chunk := range p.output.all(life) {
				_ = Output.Emit(life, chunk) // fails only if the object is gone
			}
		})
		exit := p.supervise(life, cmp.Or(l.Timeout, w.config.Timeout))
		announcing.Wait()
		_ = background.Insist(life, self, func(ctx context.Context) error { return w.finish(ctx, p, exit) }) // fails only if the object is gone
	})
	return p, nil
}

// finish frees the run's place before anyone learns that it has ended.
func (w *wrapper) finish(ctx context.Context, p *process, exit Exit) error {
	w.Running = slices.DeleteFunc(w.Running, func(id kqml.Symbol) bool { return id == p.Run })
	if w.ended = append(w.ended, p.Run); len(w.ended) > keptRuns {
		delete(w.runs, w.ended[0])
		w.ended = slices.Delete(w.ended, 0, 1)
	}
	_ = Exited.Emit(ctx, exit) // it can be written
	p.exit = exit
	close(p.finished)
	return nil
}

func (w *wrapper) find(ref Ref) (*process, error) {
	if p := w.runs[kqml.Symbol(strings.ToLower(string(ref.Run)))]; p != nil {
		return p, nil
	}
	return nil, object.ErrSorry.Errorf("%s has no run %.40s; of those that have ended it keeps the last %d", w.config.Name, ref.Run, keptRuns)
}

func (w *wrapper) start(ctx context.Context, l Launch) (Ref, error) {
	p, err := w.launch(ctx, context.Background(), l)
	if err != nil {
		return Ref{}, err
	}
	return p.Ref, nil
}

func (w *wrapper) write(_ context.Context, in Input, reply object.Reply[struct{}]) error {
	p, err := w.find(in.Ref)
	if err != nil {
		return err
	}
	return p.queue(input{append([]byte(in.Text), in.Bytes...), in.Close, func(err error) { background.Settle(reply, struct{}{}, err) }})
}

func (w *wrapper) signal(_ context.Context, i Interruption) (none struct{}, err error) {
	p, err := w.find(i.Ref)
	if err != nil {
		return none, err
	} else if err := p.child.Signal(string(i.Signal)); err != nil {
		return none, object.ErrBadArgument.Errorf("%v", err)
	}
	p.signalled.Store(true)
	return none, nil
}

func (w *wrapper) read(ctx context.Context, ref Ref) iter.Seq2[Chunk, error] {
	p, err := w.find(ref)
	return func(yield func(Chunk, error) bool) {
		if err == nil {
			for chunk := range p.output.all(ctx) {
				if !yield(chunk, nil) {
					return
				}
			}
			err = context.Cause(ctx)
		}
		if err != nil {
			yield(Chunk{}, err)
		}
	}
}

func (w *wrapper) wait(_ context.Context, ref Ref, reply object.Reply[Exit]) error {
	p, err := w.find(ref)
	if err != nil {
		return err
	}
	wanted, err := reply.Keep()
	if err == nil {
		background.AnswerAfter(wanted, p.finished, reply, func() (Exit, error) { return p.exit, nil })
	}
	return err
}

func (w *wrapper) run(ctx context.Context, job Job, reply object.Reply[yield]) error {
	wanted, err := reply.Keep()
	if err != nil {
		return err
	}
	p, err := w.launch(ctx, wanted, job.Launch)
	if err != nil {
		return err
	}
	background.AnswerAfter(wanted, p.finished, reply, func() (yield, error) { return w.config.result(p) })
	_ = p.queue(input{append([]byte(job.Input), job.Bytes...), true, func(error) {}}) // a program need not read its input
	return nil
}

func (c Config) result(p *process) (yield, error) {
	result := p.output.result()
	said := result.Errors[max(len(result.Errors)-500, 0):]
	if said = strings.TrimSpace(strings.ToValidUTF8(said, "")); said != "" {
		said = ": " + said
	}
	switch exit := p.exit; {
	case exit.Limit == timeLimit:
		return result, object.ErrLimit.Errorf("%s was stopped at its time limit%s", c.Name, said)
	case exit.Limit == outputLimit:
		return result, object.ErrLimit.Errorf("%s was stopped at its output limit of %d bytes", c.Name, c.OutputLimit)
	case (exit.Signal == "TERM" || exit.Signal == "KILL") && !p.signalled.Load(): // as when the machine shuts down: a scheduler tries elsewhere
		return result, object.ErrClosed.Errorf("%s was ended from outside, by the signal %s", c.Name, exit.Signal)
	case exit.Signal != "":
		return result, ErrExit.Errorf("%s was ended by the signal %s%s", c.Name, exit.Signal, said)
	case exit.Code != 0:
		return result, ErrExit.Errorf("%s exited with %d%s", c.Name, exit.Code, said)
	}
	return result, nil
}
