// Package control has agents, which are objects with a run loop of their own
// (see [Runs]), and the life cycle of objects as seen from afar: creating,
// destroying, copying and moving them.
//
// The life cycle is spoken by an executable's resident, and works on the objects
// of its [checkpoint.Store]. Package bond sets up both.
//
//	resident, err := exe.Find(ctx, "resident@beta")
//	_, err = control.Create.Call(ctx, resident, control.Spec{Kind: "record", Name: "hall"})
package control

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/security"
)

// The operations of a resident. All but Destroy answer with the object's address,
// as in hall@beta.
var (
	lifeCycle = object.NewSubprotocol("life-cycle")

	// Create makes an object of a listed kind.
	Create = object.Achieve[Spec, kqml.Symbol](lifeCycle, "create", object.Doc("Makes an object of a listed kind."))
	// Destroy removes one, from the disk too.
	Destroy = object.Achieve[Named, struct{}](lifeCycle, "destroy", object.Doc("Removes an object, from the disk too."))
	// Copy has the resident [Realize] an object in its own executable.
	Copy = object.Achieve[CopyArgs, kqml.Symbol](lifeCycle, "realize", object.Doc("Makes a copy here of an object elsewhere."))
	// Move takes one to another executable, as [checkpoint.Store.Move] does. An
	// agent that was running is started again there.
	Move = object.Achieve[MoveArgs, kqml.Symbol](lifeCycle, "move", object.Doc("Moves an object to another executable."))

	startTrusted = object.Achieve[trustedSpec, kqml.Symbol](lifeCycle, "start-trusted", object.Doc("Starts an agent with an identity of its own."))
)

// A Spec describes an object to make.
type Spec struct {
	Kind  kqml.Symbol `kqml:",required"`
	Name  kqml.Symbol `kqml:",required"`
	State kqml.Value  `kqml:",omitempty"` // State is written as in (:value 5).
}

// Named names an object.
type Named struct {
	Name kqml.Symbol `kqml:",required"`
}

// CopyArgs asks for a copy of From, under Name.
type CopyArgs struct {
	From kqml.Symbol `kqml:",required"`
	Name kqml.Symbol `kqml:",required"`
}

// MoveArgs asks for Name to go to the executable To.
type MoveArgs struct {
	Name kqml.Symbol `kqml:",required"`
	To   kqml.Symbol `kqml:",required"`
}

// Config says what a resident may be asked to do.
type Config struct {
	// Kinds names the kinds of the store that it may create, destroy, copy and move.
	Kinds []string

	// Trust is the executable's guard, if it is to start trusted agents.
	Trust *security.Trust
}

const maxPending = 1024

type resident struct {
	Config
	pending background.Places
}

// Resident returns the handlers of the life cycle, for [object.Config].Resident.
func Resident(config Config) []object.Option {
	r := &resident{config, make(background.Places, maxPending)}
	return []object.Option{
		handleInBackground(r, Create, r.create), handleInBackground(r, Destroy, r.destroy), handleInBackground(r, Copy, r.copy), handleInBackground(r, Move, r.move),
		handleInBackground(r, startTrusted, r.startTrusted),
	}
}

// A command is one operation under way.
type command struct {
	exe    *object.Executable
	store  *checkpoint.Store
	caller object.Principal // caller is nil if the call is local, or trust is off.
}

// handleInBackground binds an operation to a function that waits, outside the resident.
func handleInBackground[A, R any](r *resident, op object.Operation[A, R], do func(context.Context, command, A) (R, error)) object.Option {
	return object.HandleLater(op, func(_ any, ctx context.Context, args A, reply object.Reply[R]) error {
		exe := object.Self(ctx).Executable()
		o := command{exe: exe, store: checkpoint.In(exe), caller: object.PrincipalOf(ctx)}
		if o.store == nil || len(r.Kinds) == 0 {
			return fault.Errorf(object.ErrDenied, "the operator of %s has listed no kind as creatable", exe.Name())
		}
		trace := inside.Executable(exe).TraceOf(ctx)
		work := func(ctx context.Context) (R, error) { return do(inside.Executable(exe).Resume(ctx, trace), o, args) }
		if !background.Answer(exe, r.pending, reply, work) {
			return fault.Errorf(object.ErrBusy, "the resident is busy: its limit is %d operations at once", maxPending)
		}
		return nil
	})
}

func (r *resident) checkListed(kind string) error {
	if !slices.ContainsFunc(r.Kinds, func(listed string) bool { return strings.EqualFold(listed, kind) }) {
		return fault.Errorf(object.ErrDenied, "the kind %.80s is not listed as creatable; these are: %s", kind, strings.Join(r.Kinds, ", "))
	}
	return nil
}

// may keeps a caller from having the resident do to an object what it may not
// do itself.
func (o command) may(name kqml.Symbol, subprotocol, operation string) error {
	if o.caller != nil && !o.caller.May(string(name), subprotocol, operation) {
		access.Report(o.exe.Logger(), o.caller, access.Denial{Object: string(name), Subprotocol: subprotocol, Operation: operation})
		return fault.Errorf(object.ErrDenied, "%s may not use %s (%s) of %.80s", o.caller.Name(), operation, subprotocol, name)
	}
	return nil
}

func (o command) mayChange(name kqml.Symbol, operation string) error {
	return o.may(name, "life-cycle", operation)
}

func (o command) address(made *object.Object, err error) (kqml.Symbol, error) {
	if err != nil {
		return "", err
	}
	return kqml.Symbol(made.Name() + "@" + o.exe.Name()), nil
}

func (r *resident) create(ctx context.Context, o command, s Spec) (kqml.Symbol, error) {
	if err := cmp.Or(o.mayChange(s.Name, "create"), r.checkListed(string(s.Kind))); err != nil {
		return "", err
	}
	return o.address(o.store.Add(ctx, string(s.Name), string(s.Kind), s.State))
}

func (r *resident) checkStored(o command, name kqml.Symbol) error {
	kind, err := o.store.KindOf(string(name))
	if err != nil {
		return err
	}
	return r.checkListed(kind)
}

func (r *resident) destroy(_ context.Context, o command, n Named) (none struct{}, err error) {
	if err := o.mayChange(n.Name, "destroy"); err != nil {
		return none, err
	}
	if err := r.checkStored(o, n.Name); err != nil && !errors.Is(err, checkpoint.ErrDamaged) {
		return none, err
	}
	return none, o.store.Remove(string(n.Name))
}

func (r *resident) copy(ctx context.Context, o command, c CopyArgs) (kqml.Symbol, error) {
	if err := cmp.Or(o.mayChange(c.Name, "realize"), o.may(c.From, "copying", "snapshot")); err != nil {
		return "", err
	}
	original, err := o.exe.Find(ctx, string(c.From))
	if err != nil {
		return "", err
	}
	s, err := snapshotOf(ctx, original)
	if err != nil {
		return "", err
	}
	if err := r.checkListed(string(s.Kind)); err != nil {
		return "", err
	}
	return o.address(o.store.Add(ctx, string(c.Name), string(s.Kind), s))
}

func (r *resident) move(ctx context.Context, o command, m MoveArgs) (kqml.Symbol, error) {
	if err := o.mayChange(m.Name, "move"); err != nil {
		return "", err
	}
	if err := r.checkStored(o, m.Name); err != nil {
		return "", err
	}
	var before Status
	if here := o.exe.Object(string(m.Name)); here != nil && here.Speaks("agent-control") {
		if err := here.Do(ctx, func(context.Context) error {
			if a, ok := here.State().(embedsAgent); ok {
				before = a.agent().current()
			}
			return nil
		}); err != nil {
			return "", err
		}
		if before.Identity != "" {
			return "", fault.Errorf(object.ErrDenied, "%s has a private key, which never travels: start it as a trusted agent there", m.Name)
		}
	}
	if err := o.store.Move(ctx, string(m.Name), string(m.To)); err != nil {
		return "", err
	}
	address := m.Name + "@" + m.To
	if before.State == Running || before.State == Restarting {
		there, err := o.exe.Find(ctx, string(address))
		if err == nil {
			_, err = Start.Call(ctx, there, struct{}{})
		}
		if err != nil {
			return "", fault.Errorf(object.ErrFailed, "%s has moved, but could not be started: %v", address, err)
		}
	}
	return address, nil
}
