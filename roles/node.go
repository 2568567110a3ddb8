package roles

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/monitorwire/roleview"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// These codes say why a participant is removed, or why a node in the zone has none.
const (
	ErrLeft   object.Code = "left"    // The node is no longer in the zone.
	ErrEnded  object.Code = "ended"   // The session has ended.
	ErrSilent object.Code = "silent"  // The other side has not been heard for too long.
	ErrNoRole object.Code = "no-role" // The node does not deploy the role.
)

const (
	defaultTimeout = 5 * time.Second
	minTimeout     = 50 * time.Millisecond
	maxTimeout     = time.Hour

	maxSessions = 100_000 // maxSessions bounds a node's sessions, and also its instances.
)

// Config describes a node.
type Config struct {
	// Resolver finds the nodes in a zone. All nodes must have the same kind.
	Resolver Resolver

	// Timeout is how long a participant may go unheard before it counts as silent. Lost
	// messages are repeated after a fiftieth of it. Zero means 5 s.
	Timeout time.Duration

	// Advertise holds the URLs at which other nodes can reach this one, if those are
	// not the ones that it listens on.
	Advertise []string
}

// A Node is an executable's part in role sessions, and has its name, in lower case.
// Its methods are safe for concurrent use.
type Node struct {
	exe    *object.Executable
	object *object.Object
	ctx    context.Context // This is the object's. It ends when the node has closed.
	cancel context.CancelFunc
	name   string
	pace   pace

	// Nothing waits with mu held.
	mu     sync.Mutex
	closed error
	// changed is raised when a session or an instance has gone, or the resolver has caught up.
	changed  blocking.Signal
	resolver resolver

	own       record
	place     *rule.Place
	locations map[string]kqml.Value

	sessions    map[*session]struct{}
	started     int64
	zoneMembers map[string]*zoneMember // The keys are their channels' ids.

	roles     map[string]enterFunc
	instances map[string]*instance
	latest    map[series]*instance
	departed  recentExits

	roundTrip roundTrip  // This is how long other nodes take to answer.
	relay     *core.Link // Nodes that listen nowhere are reached through this.
	dialling  map[string]bool
	failures  map[string]hostFailure
}

// Host makes exe a node, until either closes. It waits for nobody. Others come to know of
// the node once it sets a location, deploys a role or starts a session: see [Node.Flush].
func Host(exe *object.Executable, config Config) (*Node, error) {
	timeout := cmp.Or(config.Timeout, defaultTimeout)
	if timeout < minTimeout || timeout > maxTimeout {
		return nil, fault.Errorf(object.ErrBadArgument, "a node's timeout must be from %v to %v, not %v", minTimeout, maxTimeout, timeout)
	}
	for _, url := range append([]string{config.Resolver.url}, config.Advertise...) {
		if _, err := transport.Parse(url); url != "" && err != nil {
			return nil, err
		}
	}
	kind, err := serviceKind()
	if err != nil {
		return nil, err
	}
	n := &Node{
		exe:         exe,
		name:        fold.Case(exe.Name()),
		pace:        pace(timeout),
		locations:   map[string]kqml.Value{},
		sessions:    map[*session]struct{}{},
		zoneMembers: map[string]*zoneMember{},
		roles:       map[string]enterFunc{},
		instances:   map[string]*instance{},
		latest:      map[series]*instance{},
		departed:    newRecentExits(),
		dialling:    map[string]bool{},
		failures:    map[string]hostFailure{},
	}
	n.own.address = address{Node: kqml.Symbol(n.name), URLs: slices.Clone(config.Advertise)}
	if len(config.Advertise) == 0 {
		n.own.URLs = exe.URLs()
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.object, err = exe.Add(roleview.NodeObject, kind, &service{n}); err != nil {
		return nil, err
	}
	n.ctx, n.cancel = context.WithCancel(n.object.Context())
	n.renew(kqml.Value{})
	if n.resolver, err = config.Resolver.start(n); err != nil {
		n.closed = err
		n.cancel()
		n.object.Remove()
		return nil, err
	}
	context.AfterFunc(n.ctx, n.shutDown)
	return n, nil
}

// Name returns the node's name.
func (n *Node) Name() string { return n.name }

// Executable returns what [Host] was given.
func (n *Node) Executable() *object.Executable { return n.exe }

// Forget takes a node that is gone for good out of every zone. Until then it stays where
// it last was, and is silent. An ad hoc network forgets by itself.
func (n *Node) Forget(ctx context.Context, node string) error {
	ctx, cancel := n.bounded(ctx)
	defer cancel()
	return n.resolver.forget(ctx, fold.Case(node))
}

// Close takes the node out of every zone, and ends its sessions and participants. It
// waits for that, for the node's timeout at most. A node whose executable closes without
// this falls silent instead, and so keeps its locks in a mutex.
func (n *Node) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, n.pace.timeout())
	defer cancel()
	n.mu.Lock()
	if n.own.Gone || n.closed != nil {
		n.mu.Unlock()
		return nil
	}
	n.own.Gone = true
	for s := range n.sessions {
		s.end(n.closedError())
	}
	dimensions := n.dimensions()
	clear(n.locations)
	n.renew(kqml.Value{})
	n.resolver.moved(dimensions...)
	err := n.flush(ctx)
	// Those who see the node leave close their participants. These are the rest.
	if err == nil && len(n.instances) > 0 {
		linger, cancel := context.WithTimeout(ctx, n.pace.idle())
		_ = n.await(linger, func() bool { return len(n.instances) == 0 })
		cancel()
	}
	for _, p := range n.instances {
		p.abort(n.closedError())
	}
	if n.await(ctx, func() bool { return len(n.instances) == 0 }) != nil && err == nil {
		err = fault.Errorf(object.ErrTimeout, "%d participants on %s have yet to return", len(n.instances), n.name)
	}
	// If this gives up, their participants time out.
	_ = n.await(ctx, func() bool { return len(n.sessions) == 0 })
	n.mu.Unlock()
	n.shutDown()
	n.cancel()
	n.object.Remove()
	return err
}

func (n *Node) shutDown() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed != nil {
		return
	}
	n.closed = n.closedError()
	for s := range n.sessions {
		s.end(n.closed)
		for _, t := range s.zoneMembers {
			t.drop()
		}
	}
	for _, p := range n.instances {
		p.abort(n.closed)
	}
	n.resolver.stop()
	n.changed.Raise()
}

func (n *Node) closedError() error {
	return fault.Errorf(object.ErrClosed, "node %s has closed", n.name)
}

func (n *Node) usable() error {
	if n.own.Gone || n.ctx.Err() != nil {
		return n.closedError()
	}
	return nil
}

// await lets go of the lock until something holds.
func (n *Node) await(ctx context.Context, holds func() bool) error {
	for !holds() {
		if err := cmp.Or(n.closed, ctx.Err()); err != nil {
			return err
		}
		_ = n.wait(ctx, &n.changed)
	}
	return nil
}

// awaitRoom lets go of the lock for as long as blocked says so.
func (n *Node) awaitRoom(ctx context.Context, room *blocking.Signal, blocked func() (bool, error)) error {
	full, err := blocked()
	if err != nil || !full {
		return err
	}
	ctx, cancel := n.bounded(ctx)
	defer cancel()
	for ; full && err == nil; full, err = blocked() {
		if err := n.wait(ctx, room); err != nil {
			return fmt.Errorf("the other side has yet to take earlier messages: %w", err)
		}
	}
	return err
}

func (n *Node) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return blocking.Bounded(ctx, n.exe.Limits().Wait)
}
