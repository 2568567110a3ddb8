package objecttest

import (
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/object"
)

// A program is what an executable was started with.
type program struct {
	config object.Config
	setup  []func(*object.Executable) error
}

// Start runs an executable, as [Network.Config] sets it up, until the test ends. The setup functions
// give it its store and objects, before any client is let in. [Network.Restart] runs them again.
func (n *Network) Start(config object.Config, setup ...func(*object.Executable) error) *object.Executable {
	n.t.Helper()
	held := n.Config(config)
	held.Hold = config.Hold || len(setup) > 0
	exe, err := object.Start(held)
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() {
		if err := exe.Close(); err != nil {
			n.t.Error(err)
		}
	})
	for _, f := range setup {
		if err := f(exe); err != nil {
			n.t.Fatal(err)
		}
	}
	if held.Hold && !config.Hold {
		exe.Accept()
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	n.programs[exe] = program{config, setup}
	return exe
}

// Kill ends an executable as SIGKILL ends a process. It sends nothing more, and says goodbye to no
// directory or cluster. Its objects store nothing more, and their Passivate hooks do not run. A commit
// that has begun is finished, but nobody is told.
//
// Go cannot stop a running handler, so Kill ends its context and waits a second for it. When Kill returns,
// the executable's address and data directory are free. It need not have come from [Network.Start].
func (n *Network) Kill(exe *object.Executable) {
	if !(*core.Executable)(exe).IsKilled() { // Otherwise the host may belong to its successor.
		n.hangUp(exe.Name())
	}
	(*core.Executable)(exe).Kill()
}

// hangUp closes all of a host's connections in one step, so that it cannot tell one of another's end.
// What it has sent still arrives.
func (n *Network) hangUp(host string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for p := range n.pipes {
		p.writerClosed = p.writerClosed || p.from == host
		p.readerClosed = p.readerClosed || p.to == host
		p.changed.Broadcast()
	}
}

// Restart returns a new executable with the configuration and setup that [Network.Start] was given for
// exe. If that is still running, it is killed first.
func (n *Network) Restart(exe *object.Executable) *object.Executable {
	n.t.Helper()
	n.mu.Lock()
	p, found := n.programs[exe]
	delete(n.programs, exe)
	n.mu.Unlock()
	if !found {
		n.t.Fatalf("objecttest: cannot restart this %s: Start has not made it, or it has been restarted already", exe.Name())
	}
	n.Kill(exe)
	return n.Start(p.config, p.setup...)
}
