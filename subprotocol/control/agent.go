package control

import (
	"cmp"
	"context"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// The operations of an agent. Each answers with the status that it leaves, and
// asking for what is so already is no error.
var (
	agentControl = object.NewSubprotocol("agent-control")

	// Start runs the loop of an agent that is stopped or has failed.
	Start = object.Achieve[struct{}, Status](agentControl, "start", object.Doc("Runs the agent's loop."))
	// Stop ends the loop's context, and answers once the loop has returned.
	Stop = object.Achieve[struct{}, Status](agentControl, "stop", object.Doc("Ends the loop."))
	// Suspend holds the loop at its next [Loop.Do]. The agent still answers messages.
	Suspend = object.Achieve[struct{}, Status](agentControl, "suspend", object.Doc("Holds the loop."))
	// Resume lets it go on.
	Resume = object.Achieve[struct{}, Status](agentControl, "resume", object.Doc("Lets it go on."))
	// AskState asks how an agent is doing.
	AskState = object.Ask[struct{}, Status](agentControl, "state", object.Doc("Says how the agent is doing."))
)

// The states of an agent.
const (
	Stopped    kqml.Symbol = "stopped" // It has not started, was stopped, or is done.
	Running    kqml.Symbol = "running"
	Suspended  kqml.Symbol = "suspended"
	Restarting kqml.Symbol = "restarting" // It has panicked, and is pausing.
	Stopping   kqml.Symbol = "stopping"   // Its loop has yet to return.
	Failed     kqml.Symbol = "failed"     // Its loop returned an error, or panicked too often.
)

// A Status says how an agent is doing.
type Status struct {
	State    kqml.Symbol
	Restarts int    // Restarts are counted since it was started.
	Cause    string `kqml:",omitempty"` // Cause is the last error or panic.
	Identity string `kqml:",omitempty"` // Identity is set if it was started as a trusted agent.
}

// Restart says what follows a panic. A zero field takes the default given here.
type Restart struct {
	// Limit is how many restarts may come in a row: 5. A negative one allows none.
	// A run that lasts for MaxPause starts the count afresh.
	Limit int

	Pause    time.Duration // Pause comes before the first restart, and doubles each time. The default is 100 ms.
	MaxPause time.Duration // MaxPause is the longest pause. The default is 30 s.
}

// Agent is embedded in the state of a kind that [Runs]. Nothing of it is saved:
// an agent that comes from storage is stopped.
type Agent struct {
	loop     *Loop // loop is nil unless the agent is running.
	status   Status
	stoppers []object.Reply[Status]
	own      *object.Executable // own is the agent's own executable, if it has an identity.
	retire   func()             // retire closes that executable.
}

func (a *Agent) agent() *Agent { return a }

// forgetOldLoop drops a loop that ended while the object was elsewhere.
func (a *Agent) forgetOldLoop() {
	if a.loop != nil && a.loop.pinned.Err() != nil {
		a.ended(nil)
	}
}

type embedsAgent interface{ agent() *Agent }

// Runs makes a kind's objects agents, with run as their loop:
//
//	type Crawler struct {
//		control.Agent
//		Pages int `kqml:"pages"`
//	}
//	object.NewKind("crawler", control.Runs((*Crawler).Run, control.Restart{}))
//
// The loop has a goroutine of its own, so it touches the state only within
// [Loop.Do]. It must return soon after its context ends.
func Runs[S embedsAgent](run func(S, context.Context, *Loop) error, restart Restart) object.Option {
	restart = Restart{
		Limit:    cmp.Or(restart.Limit, 5),
		Pause:    cmp.Or(restart.Pause, 100*time.Millisecond),
		MaxPause: cmp.Or(restart.MaxPause, 30*time.Second),
	}
	start := func(state S, ctx context.Context, _ struct{}) (Status, error) {
		return state.agent().start(object.Self(ctx), restart, func(ctx context.Context, l *Loop) error { return run(state, ctx, l) })
	}
	// This declaration is known to be sound.
	kind, _ := object.NewKind("agent",
		object.Handle(Start, start), object.HandleLater(Stop, (*Agent).stop),
		object.Handle(Suspend, (*Agent).suspend), object.Handle(Resume, (*Agent).resume), object.Handle(AskState, (*Agent).state))
	return object.Extends(kind)
}

func (a *Agent) current() Status {
	a.forgetOldLoop()
	s := a.status
	s.State = cmp.Or(s.State, Stopped)
	if a.loop != nil && a.loop.resumed != nil && s.State != Stopping {
		s.State = Suspended
	}
	if a.own != nil {
		s.Identity = a.own.Name()
	}
	return s
}

func (a *Agent) state(context.Context, struct{}) (Status, error) { return a.current(), nil }

func (a *Agent) start(o *object.Object, restart Restart, run func(context.Context, *Loop) error) (Status, error) {
	a.forgetOldLoop()
	switch {
	case a.status.State == Stopping:
		return Status{}, fault.Errorf(object.ErrBusy, "%s is still stopping", o.Name())
	case a.loop == nil:
		pinned, unpin := o.Pin()
		ctx, stop := context.WithCancel(pinned)
		l := &Loop{agent: a, object: o, pinned: pinned, ctx: ctx, stop: stop, own: a.own}
		a.loop = l
		a.status = Status{State: Running}
		o.Executable().Go(func(context.Context) {
			defer unpin()
			defer stop()
			l.end(l.supervise(run, restart))
		})
	}
	return a.current(), nil
}

const maxStoppers = 1024

func (a *Agent) stop(_ context.Context, _ struct{}, reply object.Reply[Status]) error {
	a.forgetOldLoop()
	if a.loop == nil {
		return reply.Send(a.current())
	}
	if len(a.stoppers) == maxStoppers {
		return fault.Errorf(object.ErrBusy, "its loop has not returned, and %d askers are waiting for that already", maxStoppers)
	}
	a.status.State = Stopping
	a.stoppers = append(a.stoppers, reply)
	a.loop.stop()
	return nil
}

// ended notes that the loop has returned for good.
func (a *Agent) ended(err error) {
	a.loop = nil
	a.status.State = Stopped
	if err != nil {
		a.status.State = Failed
		a.status.Cause = err.Error()
	}
	for _, reply := range a.stoppers {
		_ = reply.Send(a.current()) // This fails if the asker has gone.
	}
	a.stoppers = nil
}

func (a *Agent) checkRunning() error {
	a.forgetOldLoop()
	if a.loop == nil || a.status.State == Stopping {
		return fault.Errorf(object.ErrSorry, "the agent is not running: it is %s", a.current().State)
	}
	return nil
}

func (a *Agent) suspend(context.Context, struct{}) (Status, error) {
	err := a.checkRunning()
	if err == nil && a.loop.resumed == nil {
		a.loop.resumed = make(chan struct{})
	}
	return a.current(), err
}

func (a *Agent) resume(context.Context, struct{}) (Status, error) {
	err := a.checkRunning()
	if err == nil && a.loop.resumed != nil {
		close(a.loop.resumed)
		a.loop.resumed = nil
	}
	return a.current(), err
}
