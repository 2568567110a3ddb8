package pubsub

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/eventwire"
	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/object"
)

// Config describes a dispatcher.
type Config struct {
	// Neighbors holds the URLs of the dispatchers next to this one. They need not be
	// up yet, nor list this one. Any connected graph will do.
	Neighbors []string

	// Advertise holds the URLs at which other dispatchers can reach this one, if
	// those are not the ones that it listens on.
	Advertise []string

	// Dir, if not empty, keeps events and clients across a crash, in a folder named
	// dispatcher. The executable must then keep its name.
	Dir string

	// MaxBytes, if not 0, bounds the file there. While that or the disk is full, the
	// dispatcher accepts nothing.
	MaxBytes int

	// NoWait has Host return before it has met the other dispatchers. It is for an
	// executable that does not yet accept links.
	NoWait bool

	Limits Limits
}

// Limits bound what a dispatcher keeps. A zero field takes the default given here.
// Past a size or an age the oldest events go, and their subscribers get a [Gap].
type Limits struct {
	Backlog  int // bytes kept for one client: 64 MiB
	Backlogs int // for all clients, with shared events counted once: 256 MiB
	Log      int // bytes published here, kept for dispatchers that missed them: 64 MiB
	Clients  int // 100,000

	Age  time.Duration // of an event in a backlog or the log: 24 h
	Away time.Duration // then an absent client expires, and an absent dispatcher is forgotten: 48 h
	Hold time.Duration // events wait this long for earlier ones whose dispatcher is out of reach: 1 min
}

// startPatience is how long a new dispatcher keeps clients waiting while it learns
// the groups, without which it would drop their events.
const startPatience = 2 * time.Second

// neighborPause is the longest between dials to a neighbour. It is well under a tick,
// which is how long a new dispatcher that finds no other waits to be found.
const neighborPause = 100 * time.Millisecond

// A dispatcher hosts a node: it is the node's network, disk and clock.
type dispatcher struct {
	exe    *object.Executable
	name   string
	ctx    context.Context // the object's
	synced chan struct{}   // closed once clients may come

	mu      sync.Mutex // never held while waiting
	node    *dispatch.Node
	visits  map[string]*visit // by client
	peers   map[string]*peer
	untried int  // neighbours
	found   bool // another dispatcher has been heard, or has had time to be
	journal
}

// Host makes exe a dispatcher, until it closes. It returns when the dispatchers that
// are up know of it: after a quarter of a second if it finds none, and two at most.
func Host(exe *object.Executable, config Config) error {
	if err := config.check(exe.Limits()); err != nil {
		return err
	}
	d := &dispatcher{
		exe: exe, name: strings.ToLower(exe.Name()), synced: make(chan struct{}),
		visits: map[string]*visit{}, peers: map[string]*peer{}, untried: len(config.Neighbors),
	}
	d.mu.Lock() // keeps early messages out
	err := d.open(config)
	d.closed = err != nil
	d.mu.Unlock()
	if err != nil {
		d.close()
		return err
	}
	for _, url := range config.Neighbors {
		exe.Go(func(context.Context) { d.visitNeighbor(url) })
	}
	exe.Go(d.tick)
	if d.step(func() {}); !config.NoWait {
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

func (d *dispatcher) open(config Config) (err error) {
	var records dispatch.Records
	if config.Dir != "" {
		if d.db, err = store.OpenLogged(filepath.Join(config.Dir, dispatch.Name), config.MaxBytes); err != nil {
			return err
		}
		records = d.db
	}
	if len(config.Advertise) == 0 {
		config.Advertise = d.exe.URLs()
	}
	if d.node, err = dispatch.New(dispatch.Config{
		Name: d.name, Epoch: eventwire.RandomWord(8), URLs: config.Advertise, Limits: dispatch.Limits(config.Limits), Durable: d.db != nil, Now: time.Now,
	}, d, records); err != nil {
		return fmt.Errorf("%s: %w", config.Dir, err)
	}
	forClients, err := object.NewKind(dispatch.Name, object.Unlisted(),
		object.HandleRequest(eventwire.MoveIn, (*dispatcher).moveIn),
		object.HandleLater(eventwire.MoveOut, (*dispatcher).moveOut),
		object.HandleLater(eventwire.End, (*dispatcher).end),
		object.HandleLater(eventwire.Acknowledge, (*dispatcher).acknowledge),
		object.HandleLater(eventwire.Subscribe, (*dispatcher).subscribe),
		object.HandleLater(eventwire.Unsubscribe, (*dispatcher).unsubscribe),
		object.HandleLater(eventwire.Publish, (*dispatcher).publish),
		object.Handle(dispatch.AskOverview, (*dispatcher).overview),
		object.Default((*dispatcher).servePlain))
	if err != nil {
		return err
	}
	forPeers, err := object.NewKind(peersName, object.Unlisted(), object.HandleLater(exchange, (*dispatcher).exchange))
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

func (d *dispatcher) tick(ctx context.Context) {
	ticker, impatience := time.NewTicker(dispatch.TickPeriod), time.After(startPatience)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			d.step(func() {
				if d.due, d.found = true, true; d.failure == nil {
					d.node.Tick()
				}
			})
		case <-impatience:
			d.step(d.letClientsIn)
		case <-ctx.Done():
			d.close()
			return
		}
	}
}

func (d *dispatcher) letClientsIn() {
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

// serve is try for a client's handler.
func (d *dispatcher) serve(f func() error) error {
	if !isClosed(d.synced) {
		<-d.synced // within startPatience
	}
	return d.try(f)
}

func (d *dispatcher) overview(context.Context, struct{}) (o dispatch.Overview, err error) {
	<-d.synced
	d.step(func() { o = d.node.Overview() })
	return o, nil
}
