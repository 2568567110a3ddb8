// Package dispatcher runs a [dispatch.Node] in an executable: it gives the node links to clients and
// to other dispatchers, a disk and a clock. Package pubsub starts it, and package agvent builds on it.
package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// Config is pubsub.Config, which documents the fields.
type Config struct {
	Neighbors []string
	Advertise []string
	Dir       string
	MaxBytes  int
	NoWait    bool
	Limits    dispatch.Limits
}

// neighborPause is the longest between dials to a neighbour. It is well under a tick,
// which is how long a new dispatcher that finds no other waits to be found.
const neighborPause = 100 * time.Millisecond

// A Dispatcher hosts a node: it is the node's network, disk and clock.
type Dispatcher struct {
	exe      *object.Executable
	name     string
	instance string          // instance tells this dispatcher from any other of that name.
	ctx      context.Context // ctx ends with the dispatcher's object.
	synced   chan struct{}   // synced is closed once clients may come.

	mu      sync.Mutex // mu is never held while waiting.
	node    *dispatch.Node
	clients map[string]*presentClient // clients is keyed by the client's name.
	peers   map[string]*peer
	untried int  // untried counts the neighbours that have not been dialled yet.
	found   bool // found says that another dispatcher has been heard, or has had time to be.
	posts   postNumbers
	journal
	nameClashes
}

// Host makes exe a dispatcher, until it closes.
func Host(exe *object.Executable, config Config) error {
	if err := config.check(exe.Limits()); err != nil {
		return err
	}
	d := &Dispatcher{
		exe:         exe,
		name:        fold.Case(exe.Name()),
		synced:      make(chan struct{}),
		clients:     map[string]*presentClient{},
		peers:       map[string]*peer{},
		untried:     len(config.Neighbors),
		instance:    eventwire.RandomWord(8),
		posts:       newPostNumbers(),
		nameClashes: newNameClashes(),
	}
	d.mu.Lock() // The lock keeps early messages out.
	err := d.open(config)
	d.closed = err != nil
	d.mu.Unlock()
	if err != nil {
		d.close()
		return err
	}
	for _, url := range config.Neighbors {
		exe.Go(func(context.Context) { d.watchNeighbor(url) })
	}
	exe.Go(d.tick)
	exe.AddHealthCheck(d.checkDisk)
	exe.AddHealthCheck(d.checkNames)
	d.step(func() {})
	if !config.NoWait {
		<-d.synced
	}
	return nil
}

func (c Config) check(exe object.Limits) error {
	for _, url := range slices.Concat(c.Neighbors, c.Advertise) {
		if _, err := transport.Parse(url); err != nil {
			return err
		}
	}
	if l := c.Limits; min(l.Backlog, l.Backlogs, l.Log, l.Clients, c.MaxBytes) < 0 || min(l.Age, l.Away, l.Hold) < 0 {
		return errors.New("a dispatcher's limit cannot be negative")
	}
	if size, depth := 8*dispatch.MaxEventSize, 2*dispatch.MaxEventDepth; exe.MessageSize < size || exe.Nesting < depth {
		return fmt.Errorf("a dispatcher needs limits of at least %d for a message's size, and %d for its nesting", size, depth)
	}
	return nil
}

// smallestStore has room for the largest event beside the records. The node keeps those within a
// smaller MaxBytes.
const smallestStore = 8 << 20

// startNode reads the store, if there is one.
func (d *Dispatcher) startNode(config Config) (err error) {
	node := dispatch.Config{
		Name:   d.name,
		Epoch:  d.instance,
		URLs:   config.Advertise,
		Limits: config.Limits,
		Now:    time.Now,
	}
	if len(node.URLs) == 0 {
		node.URLs = d.exe.URLs()
	}
	if config.Dir == "" {
		d.node, err = dispatch.New(node, d, nil)
		return err
	}
	dir := filepath.Join(config.Dir, dispatch.Name)
	size := config.MaxBytes
	if size > 0 {
		size = max(size, smallestStore)
	}
	if d.db, err = store.OpenLogged(dir, size); err != nil {
		return err
	}
	oldSeals, seals, err := findSeals(dir)
	if err != nil {
		return err
	}
	node.Durable = true
	node.MaxBytes = config.MaxBytes
	node.OldSeals = seals
	node.Seal = makeSeal(dir, d.instance)
	if d.node, err = dispatch.New(node, d, d.db); err != nil {
		removeSeals([]string{sealPath(dir, d.instance)})
		return fmt.Errorf("%s: %w", config.Dir, err)
	}
	d.later(func() { removeSeals(oldSeals) }) // The old seals may go only once the new one is stored.
	return nil
}

// open starts the node, and adds the objects that clients and other dispatchers talk to.
func (d *Dispatcher) open(config Config) error {
	if err := d.startNode(config); err != nil {
		return err
	}
	for _, url := range config.Neighbors {
		d.node.Seek(url)
	}
	forClients, err := object.NewKind(dispatch.Name, object.Unlisted(),
		object.HandleRequest(eventwire.MoveIn, (*Dispatcher).moveIn),
		object.HandleRequest(eventwire.Rejoin, (*Dispatcher).rejoin),
		object.HandleLater(eventwire.MoveOut, (*Dispatcher).moveOut),
		object.HandleLater(eventwire.End, (*Dispatcher).end),
		object.HandleLater(eventwire.Acknowledge, (*Dispatcher).acknowledge),
		object.HandleLater(eventwire.Subscribe, (*Dispatcher).subscribe),
		object.HandleLater(eventwire.Unsubscribe, (*Dispatcher).unsubscribe),
		eventwire.HandlePublish((*Dispatcher).publish, (*Dispatcher).post),
		object.Handle(dispatch.AskOverview, (*Dispatcher).overview),
		object.Default((*Dispatcher).servePlain))
	if err != nil {
		return err
	}
	forPeers, err := object.NewKind(peersName, object.Unlisted(),
		object.HandleLater(introduce, (*Dispatcher).introduce),
		object.Handle(identify, (*Dispatcher).identify),
		object.HandleLater(exchange, (*Dispatcher).exchange))
	if err != nil {
		return err
	}
	o, err := d.exe.Add(dispatch.Name, forClients, d)
	if err != nil {
		return err
	}
	d.ctx = o.Context()
	_, err = d.exe.Add(peersName, forPeers, d)
	return err
}

// tick drives the node's clock, and closes the dispatcher when ctx ends.
func (d *Dispatcher) tick(ctx context.Context) {
	ticker := time.NewTicker(dispatch.TickPeriod)
	startDeadline := time.After(dispatch.StartTimeout)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			d.step(func() {
				d.due = true
				d.found = true
				d.forgetBrokenTwins()
				if d.failure == nil {
					d.node.Tick()
				}
			})
		case <-startDeadline:
			d.step(d.letClientsIn)
		case <-ctx.Done():
			d.close()
			return
		}
	}
}

func (d *Dispatcher) letClientsIn() {
	if !isClosed(d.synced) {
		close(d.synced)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// serve is try for a client's handler. It first waits until clients may come, and refuses them while
// another dispatcher has this one's name.
func (d *Dispatcher) serve(f func() error) error {
	if !isClosed(d.synced) {
		<-d.synced // This lasts no longer than dispatch.StartTimeout.
	}
	return d.try(func() error {
		if err := d.nameRefusal(); err != nil {
			return err
		}
		return f()
	})
}

func (d *Dispatcher) overview(context.Context, struct{}) (o dispatch.Overview, err error) {
	<-d.synced
	d.step(func() { o = d.node.Overview() })
	return o, nil
}
