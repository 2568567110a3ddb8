package wrapper

import (
	"context"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/child"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	timeLimit   kqml.Symbol = "time"
	outputLimit kqml.Symbol = "output"

	maxWrites, maxWriteBytes = 1024, 32 << 20 // that wait for one program to read
)

// A process is one run of a program.
type process struct {
	Ref
	child  *child.Process
	stdin  io.WriteCloser
	output *output
	stop   chan kqml.Symbol // takes the first reason to end it: a limit, or none

	mu          sync.Mutex
	inputs      chan input // closed after the last
	inputBytes  int
	inputClosed bool

	copying   sync.WaitGroup
	outlets   []*os.File  // the ends from which its output is read
	signalled atomic.Bool // by a caller

	finished chan struct{} // closed once exit is set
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
		defer to.Close() // once the program has its copy; the reader then ends with that
		*sink, p.outlets = to, append(p.outlets, from)
		p.copying.Go(func() {
			defer from.Close()
			_, _ = io.Copy(outlet{p.output, stream(s)}, from) // any failure is the end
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
	feeding.Go(p.feed)
	exit := Exit{Ref: p.Ref}
	select {
	case <-p.child.Exited():
	case <-ctx.Done():
	case exit.Limit = <-p.stop:
	case <-time.After(timeout):
		exit.Limit = timeLimit
	}
	p.child.Stop()
	_ = p.queue(input{last: true}) // it may be closed already
	feeding.Wait()
	for _, from := range p.outlets {
		_ = from.SetReadDeadline(time.Now().Add(time.Second / 2)) // for a process that has left the group
	}
	p.copying.Wait()
	if p.output.close() && exit.Limit == "" { // it ended before it could be stopped
		exit.Limit = outputLimit
	}
	code, signal := p.child.Exit()
	exit.Code, exit.Signal = code, kqml.Symbol(signal)
	return exit
}

// queue never blocks. An input with no callback only closes the queue.
func (p *process) queue(in input) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.inputClosed:
		return object.ErrFailed.Errorf("the input of %s is closed", p.Run)
	case in.written == nil:
	case len(p.inputs) == maxWrites || p.inputBytes > maxWriteBytes:
		return object.ErrBusy.Errorf("%s is not reading its input: %d writes, of %d bytes, are waiting", p.Run, len(p.inputs), p.inputBytes)
	default:
		p.inputs <- in
		p.inputBytes += len(in.data)
	}
	if p.inputClosed = in.last; in.last {
		close(p.inputs)
	}
	return nil
}

// feed blocks while the program does not read, until it has ended.
func (p *process) feed() {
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
			err = object.ErrFailed.Errorf("%s has ended, or closed its input", p.Run)
		}
		in.written(err)
	}
}
