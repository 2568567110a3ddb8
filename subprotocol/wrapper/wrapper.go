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

	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
	"github.com/bondkqml/bond/subprotocol/internal/ownership"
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
	ended  []kqml.Symbol // ended has the oldest first.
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
		return fault.Errorf(object.ErrBusy, "%s is running %d times, which is its limit", w.config.Name, len(w.Running))
	}
	return nil
}

func (w *wrapper) bid(_ context.Context, call scheduling.Call) (offer scheduling.Offer, err error) {
	var job Job
	offer.Cost = w.config.Cost
	if !call.Do.At(0).Is("run") && !call.Do.At(0).Is("start") {
		return offer, nil
	}
	if err := kqml.UnmarshalStrict(call.Do, &job); err != nil {
		return offer, fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	return offer, cmp.Or(w.config.admit(job.Launch), w.checkRoom())
}

// launch starts a run. It is stopped if wanted ends.
func (w *wrapper) launch(ctx, wanted context.Context, l Launch) (*process, error) {
	if err := cmp.Or(w.config.admit(l), w.checkRoom()); err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: w.path, Args: slices.Concat(w.config.Command, l.Args), Dir: w.config.Dir, Env: w.config.Env}
	id := kqml.Symbol("run-" + strings.ToLower(rand.Text()[:12]))
	p, err := startProcess(Ref{Run: id}, cmd, w.config.OutputLimit)
	if err != nil {
		return nil, fault.Errorf(object.ErrFailed, "cannot start %s: %v", w.config.Name, err)
	}
	p.owner = ownership.Of(object.PrincipalOf(ctx))
	w.runs[p.Run] = p
	w.Running = append(w.Running, p.Run)
	self := object.Self(ctx)
	exe := inside.Executable(self.Executable())
	life, unpin := self.Pin()
	life = exe.Resume(life, exe.TraceOf(ctx)) // The run's events belong to the request that has started it.
	self.Executable().Go(func(context.Context) {
		defer unpin()
		defer context.AfterFunc(wanted, func() { p.end("") })()
		var announcing sync.WaitGroup
		announcing.Go(func() {
			for chunk := range p.output.all(life) {
				_ = Output.EmitTo(life, chunk, w.mayHear(p, "output")) // This fails only if the object is gone.
			}
		})
		exit := p.supervise(life, cmp.Or(l.Timeout, w.config.Timeout))
		announcing.Wait()
		// This fails only if the object is gone.
		_ = background.DoWithRetry(life, self, func(ctx context.Context) error { return w.finish(ctx, p, exit) })
	})
	return p, nil
}

// finish frees the run's place before anyone learns that it has ended.
func (w *wrapper) finish(ctx context.Context, p *process, exit Exit) error {
	w.Running = slices.DeleteFunc(w.Running, func(id kqml.Symbol) bool { return id == p.Run })
	w.ended = append(w.ended, p.Run)
	if len(w.ended) > keptRuns {
		delete(w.runs, w.ended[0])
		w.ended = slices.Delete(w.ended, 0, 1)
	}
	_ = Exited.EmitTo(ctx, exit, w.mayHear(p, "exited")) // This cannot fail, as an Exit can always be written.
	p.exit = exit
	close(p.finished)
	return nil
}

func (w *wrapper) start(ctx context.Context, l Launch) (Ref, error) {
	p, err := w.launch(ctx, context.Background(), l)
	if err != nil {
		return Ref{}, err
	}
	return p.Ref, nil
}

func (w *wrapper) write(ctx context.Context, in Input, reply object.Reply[struct{}]) error {
	p, err := w.find(ctx, in.Ref, "write")
	if err != nil {
		return err
	}
	data := append([]byte(in.Text), in.Bytes...)
	answer := func(err error) { background.Settle(reply, struct{}{}, err) }
	return p.queue(input{data: data, last: in.Close, written: answer})
}

func (w *wrapper) signal(ctx context.Context, i Interruption) (none struct{}, err error) {
	p, err := w.find(ctx, i.Ref, "signal")
	if err != nil {
		return none, err
	}
	if err := p.child.Signal(string(i.Signal)); err != nil {
		return none, fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	p.signalled.Store(true)
	return none, nil
}

func (w *wrapper) read(ctx context.Context, ref Ref) iter.Seq2[Chunk, error] {
	p, err := w.find(ctx, ref, "read")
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

func (w *wrapper) wait(ctx context.Context, ref Ref, reply object.Reply[Exit]) error {
	p, err := w.find(ctx, ref, "wait")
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
	// A program need not read its input.
	_ = p.queue(input{data: append([]byte(job.Input), job.Bytes...), last: true, written: func(error) {}})
	return nil
}

func (c Config) result(p *process) (yield, error) {
	result := p.output.result()
	said := result.Errors[max(len(result.Errors)-500, 0):]
	said = strings.TrimSpace(strings.ToValidUTF8(said, ""))
	if said != "" {
		said = ": " + said
	}
	switch exit := p.exit; {
	case exit.Limit == timeLimit:
		return result, fault.Errorf(object.ErrLimit, "%s was stopped at its time limit%s", c.Name, said)
	case exit.Limit == outputLimit:
		return result, fault.Errorf(object.ErrLimit, "%s was stopped at its output limit of %d bytes", c.Name, c.OutputLimit)
	case (exit.Signal == "TERM" || exit.Signal == "KILL") && !p.signalled.Load():
		// This happens when the machine shuts down, so a scheduler should try elsewhere.
		return result, fault.Errorf(object.ErrClosed, "%s was ended from outside, by the signal %s", c.Name, exit.Signal)
	case exit.Signal != "":
		return result, fault.Errorf(ErrExit, "%s was ended by the signal %s%s", c.Name, exit.Signal, said)
	case exit.Code != 0:
		return result, fault.Errorf(ErrExit, "%s exited with %d%s", c.Name, exit.Code, said)
	}
	return result, nil
}
