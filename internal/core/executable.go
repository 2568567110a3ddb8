package core

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/conversations"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/link"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/internal/core/routing"
	"github.com/bondkqml/bond/internal/core/scheduler"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/core/transport"
)

// Config describes an executable.
type Config struct {
	Name    string       // If this is empty, one is made up.
	Limits  Limits       // None of these may be zero.
	Logger  *slog.Logger // This may not be nil.
	Guard   access.Guard // This is nil unless trust is on.
	Network transport.Network
	TLS     *tls.Config

	// Tracing may return nil.
	Tracing func(executable string, log *slog.Logger) (Tracer, error)

	Intercept, InterceptCalls []Interceptor

	// Export gives an error the type that users see. They can read the cause of a context.
	Export func(error) error
}

// Limits are those of package object, which documents them and gives their defaults.
type Limits struct {
	MessageSize, Nesting, Links, Subscriptions, Slots, Queue, Memory int

	Wait, Stall, Unfinished, Heartbeat, Drain time.Duration
}

// An Executable holds the parts of one runtime together.
type Executable struct {
	name    string
	limits  Limits
	log     *slog.Logger
	started time.Time
	export  func(error) error

	tracer                         Tracer // This may be nil.
	sampling                       sampling
	interceptors, callInterceptors []Interceptor

	// ctx ends when Close has finished draining. Handlers' contexts end with it.
	ctx        context.Context
	stop       context.CancelCauseFunc
	closing    atomic.Bool
	killed     atomic.Bool
	closeOnce  func() error
	goroutines goroutines

	memory        *budget.Budget
	scheduler     *scheduler.Scheduler[*Object, Work]
	links         *link.Table
	slots         *slots.Table[question]
	names         *names.Table[*Object, *Link]
	routes        *routing.Table[*Object, *Link]
	conversations *conversations.Table[*Request]
	keys          *once.Memory[*Request]
	gate          *access.Gate // This is nil unless trust is on.

	connector Connector
	finder    Finder
	storage   storage
	monitor   Monitor

	procedures      *Object // This answers to the executable's own name.
	resident        *Object
	defaultReceiver atomic.Pointer[Object]
}

// madeUpPrefix begins the name of an executable that was given none.
const madeUpPrefix = "bond-"

// New returns an executable with no objects and no links. Call SetOwnObjects next, and Close in the end.
func New(config Config) (*Executable, error) {
	name := cmp.Or(config.Name, madeUpPrefix+strings.ToLower(rand.Text()[:8]))
	if err := names.Check("an executable", name); err != nil {
		return nil, err
	}
	limits := config.Limits
	e := &Executable{name: name, limits: limits, log: config.Logger.With("executable", name), started: time.Now()}
	e.export = config.Export
	tracer, err := config.Tracing(name, e.log)
	if err != nil {
		return nil, fmt.Errorf("tracing: %w", err)
	}
	e.tracer = tracer
	if tracer != nil {
		e.sampling.share, e.sampling.isOurs = tracer.Share()
	}
	e.interceptors = config.Intercept
	e.callInterceptors = config.InterceptCalls
	e.ctx, e.stop = context.WithCancelCause(context.Background())
	e.closeOnce = sync.OnceValue(e.close)

	e.monitor.init(e)
	e.connector.init(e, config)
	e.finder.exe = e
	e.storage.init(e)
	e.memory = budget.New(limits.Memory)
	e.scheduler = scheduler.New(schedulerHost{}, limits.Queue, e.memory)
	e.links = newLinkTable(e)
	e.slots = newSlotTable(e)
	e.names = names.NewTable[*Object, *Link](name, nameListener{e})
	e.routes = routing.NewTable(routing.Config{Subscriptions: limits.Subscriptions, Wait: limits.Wait, Memory: e.memory}, e.names)
	e.conversations = conversations.NewTable[*Request](limits.Subscriptions, e.memory)
	e.keys = once.NewMemory[*Request]()
	if config.Guard != nil {
		e.gate = access.NewGate(config.Guard, e.log)
	}
	return e, nil
}

// SetOwnObjects makes the two objects that every executable has: the one that answers to its name,
// and the resident.
func (e *Executable) SetOwnObjects(procedures, resident *Kind, residentState any) (err error) {
	if e.procedures, err = newObject(e, e.name, procedures, nil); err != nil {
		return err
	}
	if e.resident, err = e.Add(observe.Resident, resident, residentState); err != nil {
		return err
	}
	e.scheduler.SkipTiming(&e.resident.queue)
	return nil
}

// Name returns the executable's name.
func (e *Executable) Name() string { return e.name }

// Limits returns the limits in force, which must not be changed.
func (e *Executable) Limits() *Limits { return &e.limits }

// Logger returns the logger that the executable writes to.
func (e *Executable) Logger() *slog.Logger { return e.log }

// Guard returns nil unless trust is on.
func (e *Executable) Guard() access.Guard {
	if e.gate == nil {
		return nil
	}
	return e.gate.Guard()
}

// Connector returns what listens and dials.
func (e *Executable) Connector() *Connector { return &e.connector }

// Finder returns what looks for names elsewhere.
func (e *Executable) Finder() *Finder { return &e.finder }

// Monitor returns what answers the monitoring questions.
func (e *Executable) Monitor() *Monitor { return &e.monitor }

// Tenant returns the means by which a directory or a cluster lends the executable its names.
func (e *Executable) Tenant() names.Tenant { return e.names }

// now reads the executable's monotonic clock.
func (e *Executable) now() time.Duration { return time.Since(e.started) }

// bounded gives ctx the default deadline if it has none.
func (e *Executable) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if hasDeadline(ctx) {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, e.limits.Wait)
}

func hasDeadline(ctx context.Context) bool {
	_, ok := ctx.Deadline()
	return ok
}

// accepting reports why ctx may not start anything new. While the executable drains, only its own
// objects may.
func (e *Executable) accepting(ctx context.Context) error {
	if e.closing.Load() && (senderOf(ctx, e) == nil || e.ctx.Err() != nil) {
		return e.closedError()
	}
	if ctx.Err() != nil {
		return failure.Interrupted(ctx, "a message to be sent")
	}
	return nil
}

func (e *Executable) closedError() *failure.Error {
	return failure.Closed.Errorf("%s is closed", e.name)
}

func (e *Executable) unknownReceiver(name string) *failure.Error {
	return failure.UnknownReceiver.Errorf("unknown receiver: %s (%s has no object or agent of that name)", clip.Text(name, 80), e.name)
}
