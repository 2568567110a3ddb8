package object

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/internal/transport"
)

// An Executable is one Bond runtime: its objects, its links and the goroutine
// that dispatches their messages. Its methods are safe for concurrent use.
type Executable struct {
	name    string
	limits  Limits
	log     *slog.Logger
	network Network
	started time.Time

	// ctx ends when Close has finished draining. Handlers' contexts end with it.
	ctx  context.Context
	stop context.CancelCauseFunc

	memory        budget
	scheduler     scheduler
	waiting       waiting
	conversations conversations
	scratch       sync.Pool // *[]byte, to compose one message in
	chunks        sync.Pool // *chunk, for link queues

	listeners  []*transport.Listener
	procedures *Object // answers to the executable's own name

	closing     atomic.Bool
	closeOnce   sync.Once
	closeErr    error
	deadLetters atomic.Int64
	lastWarning atomic.Int64

	objectsMu sync.RWMutex
	objects   map[string]*Object // the local directory, by folded name

	mu          sync.Mutex
	links       map[*link]struct{}
	connections map[*Connection]struct{}
	admitted    int // links, and connections that are about to become links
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
		started:     time.Now(),
		objects:     map[string]*Object{},
		links:       map[*link]struct{}{},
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
	if err := e.addResident(); err != nil {
		return err
	}
	for _, url := range config.Listen {
		if err := e.listen(url, config); err != nil {
			return err
		}
	}
	for _, url := range config.Connect {
		if _, err := e.keepConnected(url); err != nil {
			return err
		}
	}
	return nil
}

// Name returns the executable's name.
func (e *Executable) Name() string { return e.name }

// URLs returns the addresses listened on, in the order of Config.Listen and
// with the ports that were bound.
func (e *Executable) URLs() []string {
	urls := make([]string, len(e.listeners))
	for i, l := range e.listeners {
		urls[i] = l.Address.String()
	}
	return urls
}

// Add hosts an object. The state is a pointer to a struct that the kind's
// handlers take, or nil if they take none. From now on it belongs to the
// object: touch it only in handlers and in [Object.Do].
//
// A name is an ASCII letter, then letters, digits and punctuation such as - _
// and the dot. Case is ignored.
func (e *Executable) Add(name string, kind *Kind, state any) (*Object, error) {
	if err := checkName("an object", name); err != nil {
		return nil, err
	}
	o, err := e.newObject(name, kind, state)
	if err != nil {
		return nil, err
	}
	key := fold(name)
	e.objectsMu.Lock()
	defer e.objectsMu.Unlock()
	switch {
	case e.closing.Load():
		return nil, e.closedError()
	case e.objects[key] != nil:
		return nil, ErrNameTaken.errorf("%s already has an object named %s", e.name, name)
	}
	e.objects[key] = o
	return o, nil
}

// lookup returns the object that name or name@executable means here, or nil.
func (e *Executable) lookup(name string) *Object {
	name, host, qualified := strings.Cut(name, "@")
	if qualified && !strings.EqualFold(host, e.name) {
		return nil
	}
	e.objectsMu.RLock()
	o := e.objects[fold(name)]
	e.objectsMu.RUnlock()
	if o == nil && strings.EqualFold(name, e.name) {
		return e.procedures
	}
	return o
}

func fold(name string) string { return strings.ToLower(name) }

func checkName(what, name string) error {
	if !fields.IsName(name) || len(name) > 255 {
		return fmt.Errorf("%q cannot name %s: %s, 255 at most", clip(name, 80), what, fields.NameRule)
	}
	return nil
}

// now reads the executable's monotonic clock.
func (e *Executable) now() time.Duration { return time.Since(e.started) }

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

// deadLetter records a message that reached no handler and no slot.
func (e *Executable) deadLetter(receiver string, reason error) {
	e.deadLetters.Add(1)
	e.log.Debug("dead letter", "receiver", clip(receiver, 80), "reason", reason)
}
