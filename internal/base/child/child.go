// Package child runs programs that must not outlive their parent.
package child

import (
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// grace is how long a program has between being asked to end and being killed.
const grace = time.Second

// A Process is a running program, and whatever it starts in its process group.
type Process struct {
	cmd          *exec.Cmd
	exited, done chan struct{}
	err          error
	terminate    func() (deadline time.Time) // asks the group to end, once
}

// Start runs cmd in a process group of its own. When the program ends, the rest of the
// group is stopped. On Linux all of it is killed if this process is killed outright.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = groupLeader()
	cmd.WaitDelay = grace
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	untie, err := tie(cmd.Process)
	if err != nil {
		killGroup(cmd.Process)
		_ = cmd.Wait() // it says "killed"
		return nil, err
	}
	p := &Process{cmd: cmd, exited: make(chan struct{}), done: make(chan struct{}), terminate: sync.OnceValue(func() time.Time {
		terminateGroup(cmd.Process)
		return time.Now().Add(grace)
	})}
	go func() {
		defer close(p.done)
		defer untie()
		p.err = cmd.Wait()
		close(p.exited)
		for deadline := p.terminate(); groupLives(cmd.Process); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				killGroup(cmd.Process)
				return
			}
		}
	}()
	return p, nil
}

// Exited is closed once the program itself has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Done is closed once its group has too.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until then, and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal sends the group the signal with that name, such as TERM, unless it has ended.
func (p *Process) Signal(name string) error {
	signal, known := signals[strings.TrimPrefix(strings.ToUpper(name), "SIG")]
	if !known {
		return fmt.Errorf("there is no signal %.20s; there are %s", name, strings.Join(slices.Sorted(maps.Keys(signals)), ", "))
	}
	select {
	case <-p.done:
	default:
		signalGroup(p.cmd.Process, signal)
	}
	return nil
}

// Exit returns the exit code of a program that has ended, or -1 and the name of the
// signal that ended it.
func (p *Process) Exit() (code int, signal string) {
	state := p.cmd.ProcessState
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return -1, signalName(status.Signal())
	}
	return state.ExitCode(), ""
}

// Stop ends the group, and returns when the program has gone.
func (p *Process) Stop() {
	select {
	case <-p.exited:
	case <-time.After(time.Until(p.terminate())):
		_ = p.Signal("KILL") // it is one
	}
	<-p.done
}
