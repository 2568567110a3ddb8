// Package child runs programs that must not outlive their parent.
package child

import (
	"os/exec"
	"time"
)

// grace is how long a program has between being asked to end and being killed.
const grace = time.Second

// A Process is a running program, and whatever it starts in its process group.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start runs cmd in a process group of its own. When the program ends, the rest
// of the group is killed.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr, cmd.WaitDelay = groupLeader(), grace
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
		killGroup(cmd.Process)
	}()
	return p, nil
}

// Done is closed once the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until then, and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop ends the group, and returns when the program has gone.
func (p *Process) Stop() {
	select {
	case <-p.done:
		return
	default:
		terminateGroup(p.cmd.Process)
	}
	select {
	case <-p.done:
	case <-time.After(grace):
		killGroup(p.cmd.Process)
		<-p.done
	}
}
