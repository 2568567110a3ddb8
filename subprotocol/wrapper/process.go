package wrapper

import (
	"context"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/child"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/internal/ownership"
)

const (
	timeLimit   kqml.Symbol = "time"
	outputLimit kqml.Symbol = "output"

	// These bound the writes that wait for one program to read.
	maxWrites     = 1024
	maxWriteBytes = 32 << 20
)

// A process is one run of a program.
type process struct {
	Ref
	owner  ownership.Owner
	child  *child.Process
	stdin  io.WriteCloser
	output *output
	stop   chan kqml.Symbol // stop takes the first reason to end the process, which is a limit or is empty.

	mu          sync.Mutex
	inputs      chan input // inputs is closed after the last input.
	inputBytes  int
	inputClosed bool

	copying     sync.WaitGroup
	outputPipes []*os.File  // outputPipes are the ends of the pipes from which the output is read.
	signalled   atomic.Bool // signalled says that a caller has sent a signal.

	finished chan struct{} // finished is closed once exit is set.
	exit     Exit
}

type input struct {
	data    []byte
	last    bool
	written func(error)
}

func startProcess(ref Ref, cmd *exec.Cmd, limit int) (p *process, err error) {
	p = &process{Ref: ref, stop: make(chan kqml.Symbol, 1), inputs: make(chan input, maxWrites), finished: make(chan struct{})}
	p.output = &output{ref: ref, room: limit, overflow: func() { p.end(outputLimit) }}
	// With pipes of exec's own, the program would seem to run for as long as a child of it held one.
	for s, sink := range []*io.Writer{stdout: &cmd.Stdout, stderr: &cmd.Stderr} {
		from, to, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer to.Close() // The program has its own copy by then, and the reader ends when that is closed.
		*sink = to
		p.outputPipes = append(p.outputPipes, from)
		p.copying.Go(func() {
			defer from.Close()
			_, _ = io.Copy(streamWriter{p.output, stream(s)}, from) // Any failure is the end of the output.
		})
	}
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		p.child, err = child.Start(cmd)
	}
	return p, err
}

// end has the run stopped. It does not wait.
func (p *process) end(limit kqml.Symbol) {
	select {
	case p.stop <- limit:
	default:
	}
}

// supervise feeds the program, and returns when its group has gone.
func (p *process) supervise(ctx context.Context, timeout time.Duration) Exit {
	var feeding sync.WaitGroup
	feeding.Go(p.writeInputs)
	exit := Exit{Ref: p.Ref}
	select {
	case <-p.child.Exited():
	case <-ctx.Done():
	case exit.Limit = <-p.stop:
	case <-time.After(timeout):
		exit.Limit = timeLimit
	}
	p.child.Stop()
	_ = p.queue(input{last: true}) // The input may be closed already.
	feeding.Wait()
	for _, from := range p.outputPipes {
		// A process that has left the group could keep the pipe open.
		_ = from.SetReadDeadline(time.Now().Add(time.Second / 2))
	}
	p.copying.Wait()
	// It passed the limit, but ended before it could be stopped.
	if p.output.close() && exit.Limit == "" {
		exit.Limit = outputLimit
	}
	code, signal := p.child.Exit()
	exit.Code = code
	exit.Signal = kqml.Symbol(signal)
	return exit
}

// queue never blocks. An input with no callback only closes the queue.
func (p *process) queue(in input) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.inputClosed:
		return fault.Errorf(object.ErrFailed, "the input of %s is closed", p.Run)
	case in.written == nil:
	case len(p.inputs) == maxWrites || p.inputBytes > maxWriteBytes:
		return fault.Errorf(object.ErrBusy, "%s is not reading its input: %d writes, of %d bytes, are waiting", p.Run, len(p.inputs), p.inputBytes)
	default:
		p.inputs <- in
		p.inputBytes += len(in.data)
	}
	p.inputClosed = in.last
	if in.last {
		close(p.inputs)
	}
	return nil
}

// writeInputs blocks while the program does not read, until it has ended.
func (p *process) writeInputs() {
	defer p.stdin.Close()
	for in := range p.inputs {
		var err error
		if len(in.data) > 0 {
			_, err = p.stdin.Write(in.data)
		}
		p.mu.Lock()
		p.inputBytes -= len(in.data)
		p.mu.Unlock()
		if err != nil {
			err = fault.Errorf(object.ErrFailed, "%s has ended, or closed its input", p.Run)
		}
		in.written(err)
	}
}
