package control

import (
	"cmp"
	"context"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

type trustedSpec struct {
	Spec
	Token string `kqml:",required"`
}

// StartTrusted starts an agent with an identity of its own, in the executable at
// the other end of host, and returns its address. The starter gets a token for the
// agent's name from the authority. The agent makes a key pair, publishes the public
// half with that token, and acts under its own name through [Loop.Own].
//
// The private key stays in the host's memory, and so ends with its process.
// Starting a stopped agent this way again keeps its state and replaces its key.
func StartTrusted(ctx context.Context, starter *security.Trust, host *object.Link, agent Spec) (string, error) {
	if p := host.Principal(); p == nil || !p.Proven() {
		return "", fault.Errorf(object.ErrDenied, "%s has not proved who it is, and gets no token", inside.Link(host).Address())
	}
	token, err := starter.Invite(ctx, string(agent.Name))
	if err != nil {
		return "", err
	}
	address, err := startTrusted.Call(ctx, host.Shadow("resident"), trustedSpec{agent, token})
	return string(address), err
}

func (r *resident) startTrusted(ctx context.Context, o command, s trustedSpec) (_ kqml.Symbol, err error) {
	if r.Trust == nil || o.caller == nil || !o.caller.Proven() {
		return "", fault.Errorf(object.ErrDenied, "only a starter that has proved its key on this link can start a trusted agent")
	}
	if err := cmp.Or(o.mayChange(s.Name, "start-trusted"), r.checkListed(string(s.Kind))); err != nil {
		return "", err
	}
	isNew := o.exe.Object(string(s.Name)) == nil
	obtain := o.store.Ensure
	if isNew {
		obtain = o.store.Add // Add refuses a name that another executable has.
	}
	made, err := obtain(ctx, string(s.Name), string(s.Kind), s.State)
	if err != nil {
		return "", err
	}
	defer func() {
		if err != nil && isNew {
			made.Remove()
		}
	}()
	// Check that the agent is stopped before the token is spent.
	if err := whileStopped(ctx, made, func(*Agent) {}); err != nil {
		return "", err
	}
	own, err := r.establish(ctx, o.exe, fold.Case(made.Name()), s.Token)
	if err != nil {
		return "", err
	}
	pinned, unpin := made.Pin()
	o.exe.Go(func(context.Context) {
		<-pinned.Done()
		_ = own.Close() // Closing cannot fail, as there are no handlers to be stuck.
	})
	if err := whileStopped(ctx, made, func(a *Agent) { a.setIdentity(own, unpin) }); err != nil {
		unpin()
		return "", err
	}
	_, err = Start.Call(ctx, made.Shadow(), struct{}{})
	return o.address(made, err)
}

func whileStopped(ctx context.Context, o *object.Object, f func(*Agent)) error {
	return o.Do(ctx, func(context.Context) error {
		state, isAgent := o.State().(embedsAgent)
		if !isAgent || !o.Speaks("agent-control") {
			return fault.Errorf(object.ErrBadArgument, "%s is no agent", o.Name())
		}
		state.agent().forgetOldLoop()
		if state.agent().loop != nil {
			return fault.Errorf(object.ErrNameTaken, "an agent named %s is running; stop it first", o.Name())
		}
		f(state.agent())
		return nil
	})
}

// establish makes and publishes an agent's key, and returns an executable that
// dials with it.
func (r *resident) establish(ctx context.Context, host *object.Executable, name, token string) (*object.Executable, error) {
	key, err := r.Trust.Join(ctx, name, token)
	if err != nil {
		return nil, err
	}
	trust, err := r.Trust.As(key)
	if err != nil {
		return nil, err
	}
	return object.Start(object.Config{Name: name, Guard: trust, Network: inside.Executable(host).Connector().Network(), Limits: host.Limits(), Logger: host.Logger()})
}

// setIdentity gives the agent an identity, which lasts until retire is called.
func (a *Agent) setIdentity(own *object.Executable, retire func()) {
	if a.retire != nil {
		a.retire()
	}
	a.own = own
	a.retire = retire
}
