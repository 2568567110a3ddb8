package object

import (
	"cmp"
	"context"
	"iter"
	"log/slog"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/kqml"
)

// An Executable is one Bond runtime: its objects, its links and the goroutine
// that dispatches their messages. Its methods are safe for concurrent use.
type Executable core.Executable

func (e *Executable) core() *core.Executable { return (*core.Executable)(e) }

// Start runs an executable. When it returns, every listener is ready.
func Start(config Config) (*Executable, error) {
	limits, err := config.Limits.withDefaults()
	if err != nil {
		return nil, err
	}
	inner, err := core.New(core.Config{
		Name:    config.Name,
		Limits:  core.Limits(limits),
		Logger:  cmp.Or(config.Logger, slog.Default()),
		Guard:   adaptGuard(config.Guard),
		Network: cmp.Or[Network](config.Network, transport.System{}),
		TLS:     config.TLS,
		Export:  public,

		Tracing:        config.Tracing.adapted,
		Intercept:      coreInterceptors(config.Intercept),
		InterceptCalls: coreInterceptors(config.InterceptCalls),
	})
	if err != nil {
		return nil, err
	}
	e := (*Executable)(inner)
	if err := e.open(config); err != nil {
		_ = e.Close() // The first error says more.
		return nil, public(err)
	}
	return e, nil
}

func (e *Executable) open(config Config) error {
	procedures, err := NewKind("executable", config.Procedures...)
	if err != nil {
		return err
	}
	residentKind, err := newResidentKind(e.core().Monitor(), config.Resident)
	if err != nil {
		return err
	}
	if err := e.core().SetOwnObjects(procedures.core(), residentKind.core(), &resident{exe: e.core()}); err != nil {
		return err
	}
	connector := e.core().Connector()
	for _, url := range config.Listen {
		anywhere := config.Insecure || config.Network != nil
		if err := connector.Listen(url, anywhere, config.Origins); err != nil {
			return err
		}
	}
	if !config.Hold {
		connector.Accept()
	}
	for _, url := range config.Connect {
		if _, err := connector.Maintain(url, nil); err != nil {
			return err
		}
	}
	return nil
}

// Accept lets in the connections that Config.Hold has kept waiting.
func (e *Executable) Accept() { e.core().Connector().Accept() }

// Close stops the executable. It refuses new messages, lets the accepted ones
// finish for up to [Limits].Drain, then cancels the handlers' contexts, fails
// every wait with [ErrClosed], flushes the links and joins its goroutines. The
// error names any object whose handler still did not return, or says what its
// store could not save.
//
// A handler that wants to close its own executable calls go exe.Close().
func (e *Executable) Close() error { return public(e.core().Close()) }

// DelayClose is for work outside handlers that should not be cut short. Until done
// is called, [Executable.Close] keeps draining, for up to [Limits].Drain, and
// objects can still make calls. It fails with [ErrClosed] once Close has begun.
func (e *Executable) DelayClose() (done func(), err error) {
	done, err = e.core().DelayClose()
	return done, public(err)
}

// Go runs f on a goroutine that belongs to the executable. Close ends its
// context, after draining, and then waits for it as for a handler.
func (e *Executable) Go(f func(ctx context.Context)) { e.core().Go(f) }

// AddHealthCheck has check called for each status question. It returns nil while
// all is well, and otherwise says what keeps the executable from doing its job. That
// appears in [Status].Problems, and makes bondmon status exit with 1. The check
// must not block, and may run on any goroutine.
func (e *Executable) AddHealthCheck(check func() error) { e.core().Monitor().AddHealthCheck(check) }

// Name returns the executable's name.
func (e *Executable) Name() string { return e.core().Name() }

// URLs returns the addresses listened on, in the order of Config.Listen and
// with the ports that were bound. In a cluster, its address there comes last.
func (e *Executable) URLs() []string { return e.core().Connector().URLs() }

// Limits returns the limits in force.
func (e *Executable) Limits() Limits { return Limits(*e.core().Limits()) }

// Logger returns the logger that the executable writes to.
func (e *Executable) Logger() *slog.Logger { return e.core().Logger() }

// Add hosts an object. The state is a pointer to a struct that the kind's
// handlers take, or nil if they take none. From now on it belongs to the
// object: touch it only in handlers and in [Object.Do].
//
// A name is an ASCII letter, then letters, digits and punctuation such as - _
// and the dot. Case is ignored. An executable that has procedures keeps its own
// name for them.
func (e *Executable) Add(name string, kind *Kind, state any) (*Object, error) {
	o, err := e.core().Add(name, kind.core(), state)
	return (*Object)(o), public(err)
}

// Object returns the object that has the name here, active or passive, or nil.
func (e *Executable) Object(name string) *Object { return (*Object)(e.core().Object(name)) }

// Objects yields the active objects here, in no order, apart from [Unlisted] ones.
func (e *Executable) Objects() iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		for _, o := range e.core().ListedObjects() {
			if !yield((*Object)(o)) {
				return
			}
		}
	}
}

// Find returns a shadow of the named object or agent. It looks here, then in
// the directory if there is one, and then asks the executables that this one
// has links with. One that it has a [Connection] to answers for whatever it can
// reach. The form counter@alpha names the executable too, and an executable's own
// name finds its procedures. The error is [ErrUnknownReceiver] only if there is no
// such thing. It is [ErrUnreachable] if the object's executable is down or someone
// who might know could not be asked, and [ErrDenied] if an access list refused.
//
// With constraints, as package directory makes them, the name may be empty, and
// a broker chooses among the providers of a service. The error is [ErrSorry] if
// there is none. The shadow stays with its provider for as long as that exists,
// and then has the broker choose again.
func (e *Executable) Find(ctx context.Context, name string, constraints ...kqml.Value) (*Shadow, error) {
	s, err := e.core().Finder().Find(ctx, name, constraints)
	return (*Shadow)(s), public(err)
}

// Local returns a shadow of the object or registered agent that has the name
// here, or nil. Unlike [Executable.Find] it asks nobody else.
func (e *Executable) Local(name string) *Shadow { return (*Shadow)(e.core().Finder().Local(name)) }
