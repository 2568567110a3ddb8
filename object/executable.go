package object

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/internal/seam"
	"github.com/bondkqml/bond/internal/transport"
)

// An Executable is one Bond runtime: its objects, its links and the goroutine
// that dispatches their messages. Its methods are safe for concurrent use.
type Executable struct {
	carrying //nolint:unused // seam.Of reaches it
	name     string
	limits   Limits
	log      *slog.Logger
	network  Network
	guard    Guard // may be nil
	tls      transport.TLS
	started  time.Time

	// ctx ends when Close has finished draining. Handlers' contexts end with it.
	ctx  context.Context
	stop context.CancelCauseFunc

	memory        budget
	scheduler     scheduler
	waiting       waiting
	conversations conversations
	errands       errands
	scratch       sync.Pool // *[]byte, to compose one message in
	chunks        sync.Pool // *chunk, for link queues

	listeners  []*transport.Listener
	procedures *Object // answers to the executable's own name
	resident   *Object
	detourKind *Kind

	closing     atomic.Bool
	acceptOnce  sync.Once
	closeOnce   sync.Once
	closeErr    error
	lastWarning atomic.Int64
	hurryUntil  atomic.Int64 // no reply waits for a link before then

	names       names
	storage     atomic.Pointer[Storage]
	shells      *shells
	facilitator atomic.Pointer[Object]
	taps        roster[tap]
	workers     atomic.Int32 // goroutines started with Go

	traces      feed[sighting]
	events      feed[observe.Event]
	deadLetters deadLetters

	mu          sync.Mutex
	links       map[*Link]struct{}
	connections map[*Connection]struct{}
	admitted    atomic.Int32 // links, and connections that are about to become links; changed under mu
	lastLinkID  uint64
	pastTraffic traffic           // of links that have closed
	carrier     transport.Carrier // may be nil
	accepted    bool              // Accept has been called
	joining     bool
	goroutines  sync.WaitGroup
}

// Start runs an executable. When it returns, every listener is ready.
func Start(config Config) (*Executable, error) {
	limits, err := config.Limits.withDefaults()
	if err != nil {
		return nil, err
	}
	e := &Executable{
		name:        cmp.Or(config.Name, "bond-"+strings.ToLower(rand.Text()[:8])),
		limits:      limits,
		network:     cmp.Or[Network](config.Network, transport.System{}),
		guard:       config.Guard,
		tls:         transport.TLS{Config: config.TLS, Authenticates: config.Guard != nil},
		started:     time.Now(),
		shells:      new(shells),
		links:       map[*Link]struct{}{},
		connections: map[*Connection]struct{}{},
	}
	if err := checkName("an executable", e.name); err != nil {
		return nil, err
	}
	e.log = cmp.Or(config.Logger, slog.Default()).With("executable", e.name)
	e.ctx, e.stop = context.WithCancelCause(context.Background())
	e.memory.limit = int64(limits.Memory)
	e.scratch.New = func() any { return new([]byte) }
	e.chunks.New = func() any { return new(chunk) }
	e.scheduler.init(e)
	e.waiting.init(e)
	e.errands.exe = e
	*seam.Of(e) = e.carry
	if err := e.open(config); err != nil {
		_ = e.Close() // err says more
		return nil, err
	}
	return e, nil
}

func (e *Executable) open(config Config) error {
	kind, err := NewKind("executable", config.Procedures...)
	if err != nil {
		return err
	}
	if e.procedures, err = e.newObject(e.name, kind, nil); err != nil {
		return err
	}
	if e.detourKind, err = NewKind("detour", OwnGoroutine(), Routes((*detour).relay)); err != nil {
		return err
	}
	if err := e.addResident(config.Resident); err != nil {
		return err
	}
	for _, url := range config.Listen {
		if err := e.listen(url, config); err != nil {
			return err
		}
	}
	if !config.Hold {
		e.Accept()
	}
	for _, url := range config.Connect {
		if _, err := e.Maintain(url, nil); err != nil {
			return err
		}
	}
	return nil
}

// Name returns the executable's name.
func (e *Executable) Name() string { return e.name }

// URLs returns the addresses listened on, in the order of Config.Listen and
// with the ports that were bound. In a cluster, its address there comes last.
func (e *Executable) URLs() []string {
	urls := make([]string, 0, len(e.listeners)+1)
	for _, l := range e.listeners {
		urls = append(urls, l.Address.Nameless().String())
	}
	if c := e.currentCarrier(); c != nil && c.URL() != "" {
		urls = append(urls, c.URL())
	}
	return urls
}

// now reads the executable's monotonic clock.
func (e *Executable) now() time.Duration { return time.Since(e.started) }

// Logger returns the logger that the executable writes to.
func (e *Executable) Logger() *slog.Logger { return e.log }

// Limits returns the limits in force.
func (e *Executable) Limits() Limits { return e.limits }

// Go runs f on a goroutine that belongs to the executable. Close ends its
// context, after draining, and then waits for it as for a handler.
func (e *Executable) Go(f func(ctx context.Context)) {
	e.workers.Add(1)
	go func() {
		defer e.workers.Add(-1)
		f(e.ctx)
	}()
}

// spawn runs f on a goroutine that Close joins. It refuses once Close does.
func (e *Executable) spawn(f func()) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.joining {
		e.goroutines.Go(f)
	}
	return !e.joining
}

// sleep pauses for d and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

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

// warn logs at most one line a second, as remote senders set the rate.
func (e *Executable) warn(message string, args ...any) {
	level, second := slog.LevelDebug, int64(e.now()/time.Second)+1
	if e.lastWarning.Swap(second) != second {
		level = slog.LevelWarn
	}
	e.log.Log(e.ctx, level, message, args...)
}
