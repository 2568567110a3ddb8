package script

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	startTimeout = 10 * time.Second
	maxCompiled  = 16 // maxCompiled bounds the behaviours in one worker, whose memory they share with a run.
)

// A process is a worker as its parent sees it. It needs no goroutine, and has one user
// at a time.
type process struct {
	limits   Limits
	cmd      *exec.Cmd
	in       io.Writer
	out      *kqml.Reader
	stderr   io.Reader
	compiled map[string]bool
	retire   *time.Timer // retire runs while the worker is idle.
}

func startProcess(limits Limits) (*process, error) {
	path, err := ownProgram()
	if err != nil {
		return nil, err
	}
	setting, _ := kqml.Marshal(limits) // Numbers can always be written.
	cmd := &exec.Cmd{Path: path, Args: []string{"bond-agvent-worker"}}
	cmd.Env = append(os.Environ(), workerVariable+"="+setting.String(), "GOMAXPROCS=2", "GOTRACEBACK=none", "GOGC=100", "MALLOC_ARENA_MAX=1")
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	stderr, stderrErr := cmd.StderrPipe()
	if err := cmp.Or(inErr, outErr, stderrErr, cmd.Start()); err != nil {
		return nil, err
	}
	p := &process{
		limits:   limits,
		cmd:      cmd,
		in:       in,
		out:      kqml.NewReader(out),
		stderr:   stderr,
		compiled: map[string]bool{},
	}
	defer time.AfterFunc(startTimeout, p.kill).Stop()
	for {
		m, err := p.out.Read()
		if _, noise := errors.AsType[*kqml.SyntaxError](err); err != nil && !noise {
			return nil, errors.New(p.end())
		}
		if m.Is(verbReady) {
			return p, nil
		}
	}
}

func (p *process) kill() { _ = p.cmd.Process.Kill() } // The process may have ended already.

// end returns the worker's last words, or else how it ended.
func (p *process) end() string {
	p.kill()
	words, _ := io.ReadAll(io.LimitReader(p.stderr, 1024))
	_ = p.cmd.Wait() // ProcessState says how it ended.
	return cmp.Or(strings.Join(strings.Fields(string(words)), " "), p.cmd.ProcessState.String())
}

// ranOutOfMemory reports whether a worker has ended for lack of memory. One whose stack overflows,
// or whose allocation the kernel refuses, is ended by the Go runtime or the C library, with a code
// of theirs. A worker has a code of its own for every other way in which it ends itself.
func (p *process) ranOutOfMemory() bool {
	switch p.cmd.ProcessState.ExitCode() {
	case 0, exitSignal, exitBroken, exitTime, exitPanic:
		return false
	default:
		return true
	}
}

// errStale is for a worker that had died before it was given a job.
var errStale = errors.New("the worker has died")

// run ends the process if it returns an error.
func (p *process) run(ctx context.Context, job Job, host Host) (result Result, err error) {
	needsRoom := !p.compiled[job.Hash] && len(p.compiled) == maxCompiled
	o := runRequest{Job: job, Forget: needsRoom}
	if o.Forget {
		clear(p.compiled)
	} else if p.compiled[job.Hash] {
		o.Source = ""
	}
	p.compiled[job.Hash] = true

	// The worker's own watchdog comes first, unless it is starved.
	timeout := 5*p.limits.Time + time.Second
	silence := time.AfterFunc(timeout, p.kill)
	stopKilling := context.AfterFunc(ctx, p.kill)
	var m kqml.Message
	if err = send(p.in, verbRun, o); err != nil {
		err = errStale
	}
	for err == nil {
		if m, err = p.out.Read(); err != nil || m.Is(verbDone) || !silence.Stop() {
			break
		}
		var a answer
		if a.Value, err = host(m.Verb(), m.Content()); err != nil {
			a.Fault = FaultOf(err)
		}
		silence.Reset(timeout)
		err = send(p.in, verbAnswer, a)
	}
	inTime := silence.Stop()
	wanted := stopKilling()
	if err == nil && inTime && wanted {
		if err = kqml.Unmarshal(m.Content(), &result); err == nil {
			return result, nil
		}
	}
	switch words := p.end(); {
	case !wanted:
		return result, context.Cause(ctx)
	case !inTime || p.cmd.ProcessState.ExitCode() == exitTime:
		return result, limitFault("the behaviour ran too long: the time limit is %v", p.limits.Time)
	case errors.Is(err, errStale):
		return result, err
	case p.ranOutOfMemory():
		return result, limitFault("the behaviour took too much memory: the limit is %d bytes", p.limits.Memory)
	default:
		return result, fault.Errorf(object.ErrFailed, "the worker that ran the behaviour has died: %s", words)
	}
}
