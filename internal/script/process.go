package script

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	startPatience = 10 * time.Second
	maxCompiled   = 16 // in one worker, whose memory they share with a run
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
	retire   *time.Timer // while it is idle
}

func startProcess(limits Limits) (*process, error) {
	path, err := ownProgram()
	if err != nil {
		return nil, err
	}
	setting, _ := kqml.Marshal(limits) // it is numbers
	cmd := &exec.Cmd{Path: path, Args: []string{"bond-agvent-worker"}}
	cmd.Env = append(os.Environ(), workerVariable+"="+setting.String(), "GOMAXPROCS=2", "GOTRACEBACK=none", "GOGC=100", "MALLOC_ARENA_MAX=1")
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	stderr, stderrErr := cmd.StderrPipe()
	if err := cmp.Or(inErr, outErr, stderrErr, cmd.Start()); err != nil {
		return nil, err
	}
	p := &process{limits: limits, cmd: cmd, in: in, out: kqml.NewReader(out), stderr: stderr, compiled: map[string]bool{}}
	defer time.AfterFunc(startPatience, p.kill).Stop()
	for {
		m, err := p.out.Read()
		if _, noise := errors.AsType[*kqml.SyntaxError](err); err != nil && !noise {
			return nil, errors.New(p.end())
		} else if m.Is(verbReady) {
			return p, nil
		}
	}
}

func (p *process) kill() { _ = p.cmd.Process.Kill() } // it may have ended

// end returns the worker's last words, or else how it ended.
func (p *process) end() string {
	p.kill()
	words, _ := io.ReadAll(io.LimitReader(p.stderr, 1024))
	_ = p.cmd.Wait() // ProcessState says it
	return cmp.Or(strings.Join(strings.Fields(string(words)), " "), p.cmd.ProcessState.String())
}

var outOfMemory = regexp.MustCompile(`(?i)out of memory|allocat|stack overflow|stack exceeds|address space|pthread_create`)

// errStale is for a worker that had died before it was given a job.
var errStale = errors.New("the worker has died")

// run ends the process if it returns an error.
func (p *process) run(ctx context.Context, job Job, host Host) (result Result, err error) {
	o := order{job, !p.compiled[job.Hash] && len(p.compiled) == maxCompiled}
	if o.Forget {
		clear(p.compiled)
	} else if p.compiled[job.Hash] {
		o.Source = ""
	}
	p.compiled[job.Hash] = true

	patience := 5*p.limits.Time + time.Second // the worker's own watch comes first, unless it is starved
	silence := time.AfterFunc(patience, p.kill)
	spare := context.AfterFunc(ctx, p.kill)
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
		silence.Reset(patience)
		err = send(p.in, verbAnswer, a)
	}
	prompt, wanted := silence.Stop(), spare()
	if err == nil && prompt && wanted {
		if err = kqml.Unmarshal(m.Content(), &result); err == nil {
			return result, nil
		}
	}
	switch words := p.end(); {
	case !wanted:
		return result, context.Cause(ctx)
	case !prompt || p.cmd.ProcessState.ExitCode() == exitTime:
		return result, limitFault("the behaviour ran too long: the time limit is %v", p.limits.Time)
	case errors.Is(err, errStale):
		return result, err
	case p.cmd.ProcessState.ExitCode() == exitMemory || outOfMemory.MatchString(words):
		return result, limitFault("the behaviour took too much memory: the limit is %d bytes", p.limits.Memory)
	default:
		return result, object.ErrFailed.Errorf("the worker that ran the behaviour has died: %s", words)
	}
}
