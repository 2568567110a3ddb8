// Package objecttest runs executables on an in-memory network, with seeded
// delay, loss and partitions. It kills and restarts them, and checks
// conversations against golden files.
//
// Use it inside [testing/synctest.Test], where delays and timeouts take no real
// time:
//
//	synctest.Test(t, func(t *testing.T) {
//		net := objecttest.NewNetwork(t, 1)
//		alpha := net.Start(object.Config{Name: "alpha"})
//		beta := net.Start(object.Config{Name: "beta", Connect: alpha.URLs()})
//		net.SetFaults(objecttest.Faults{MaxDelay: time.Second, Loss: 0.1})
//		...
//	})
//
// There, block handlers on channels or [time.Sleep], not on mutexes. The fake
// clock must move by a few milliseconds before another goroutine takes over
// from a blocked handler, so sleep before [testing/synctest.Wait].
package objecttest

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/bondkqml/bond/object"
)

// A Network connects named hosts in memory. Its methods are safe for
// concurrent use.
type Network struct {
	t    testing.TB
	seed uint64

	mu        sync.Mutex // guards the pipes too
	faults    Faults
	isolated  []string
	listeners map[string]*listener
	pipes     map[*pipe]struct{}
	dials     map[[2]string]uint64
	ports     int
	recording *[]string
	programs  map[*object.Executable]program
}

// Faults says what happens to each message. Messages on one link keep their
// order, and its first in each direction is never lost, so that peers do meet.
type Faults struct {
	MinDelay, MaxDelay time.Duration
	Loss               float64 // from 0 to 1
}

// NewNetwork returns a faultless network. The seed decides the fate of the nth
// message on each link.
func NewNetwork(t testing.TB, seed uint64) *Network {
	return &Network{
		t: t, seed: seed,
		listeners: map[string]*listener{}, pipes: map[*pipe]struct{}{}, dials: map[[2]string]uint64{},
		programs: map[*object.Executable]program{},
	}
}

// Config puts an executable on the host config.Name. Unless config says
// otherwise, it listens at tcp://NAME:6200 and logs to the test.
func (n *Network) Config(config object.Config) object.Config {
	n.t.Helper()
	if config.Name == "" {
		n.t.Fatal("objecttest: an executable needs a Name, which is also its host")
	}
	if config.Network == nil {
		config.Network = n.Host(config.Name)
	}
	if config.Listen == nil {
		config.Listen = []string{"tcp://" + config.Name + ":6200"}
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(n.t.Output(), nil))
	}
	return config
}

// Host returns the network as one host sees it.
func (n *Network) Host(name string) object.Network { return host{n, name} }

// SetFaults applies to the messages sent from now on.
func (n *Network) SetFaults(f Faults) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = f
}

// Partition separates the given hosts from all others, in place of any earlier
// partition. Dials across it fail, and open links fall silent: what they carry
// arrives after Heal, if they have not been given up by then.
func (n *Network) Partition(hosts ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated = slices.Clone(hosts)
	for p := range n.pipes {
		p.changed.Broadcast()
	}
}

// Heal ends the partition.
func (n *Network) Heal() { n.Partition() }

// Cut breaks the open links between two hosts, as a reset does. Both ends
// notice at once, and what was on its way is lost.
func (n *Network) Cut(a, b string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for p := range n.pipes {
		if p.from == a && p.to == b || p.from == b && p.to == a {
			p.reset = true
			p.changed.Broadcast()
		}
	}
}

func (n *Network) apart(a, b string) bool {
	return slices.Contains(n.isolated, a) != slices.Contains(n.isolated, b)
}

type host struct {
	network *Network
	name    string
}

func (h host) Listen(hostPort string) (net.Listener, error) {
	name, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if port == "0" {
		hostPort = n.freePort(name)
	}
	if n.listeners[hostPort] != nil {
		return nil, syscall.EADDRINUSE
	}
	l := &listener{host: h, address: address(hostPort), accepted: make(chan net.Conn), closed: make(chan struct{})}
	n.listeners[hostPort] = l
	return l, nil
}

func (n *Network) freePort(host string) string {
	n.ports++
	return net.JoinHostPort(host, strconv.Itoa(30000+n.ports))
}

func (h host) Dial(ctx context.Context, hostPort string) (net.Conn, error) {
	l, near, far, err := h.connect(hostPort)
	if err != nil {
		return nil, err
	}
	select {
	case l.accepted <- far:
		return near, nil
	case <-l.closed:
		err = syscall.ECONNREFUSED
	case <-ctx.Done():
		err = ctx.Err()
	}
	return nil, errors.Join(err, near.Close(), far.Close())
}

func (h host) connect(hostPort string) (l *listener, near, far *conn, err error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l = n.listeners[hostPort]
	if l == nil {
		return nil, nil, nil, syscall.ECONNREFUSED
	}
	if n.apart(h.name, l.host.name) {
		return nil, nil, nil, syscall.EHOSTUNREACH
	}
	pair := [2]string{h.name, l.host.name}
	n.dials[pair]++
	newPipe := func(from, to string) *pipe {
		stream := fnv.New64a()
		_, _ = fmt.Fprint(stream, pair, n.dials[pair], from)
		p := &pipe{network: n, from: from, to: to, random: rand.New(rand.NewPCG(n.seed, stream.Sum64()))}
		p.changed.L = &n.mu
		n.pipes[p] = struct{}{}
		return p
	}
	there := newPipe(pair[0], pair[1])
	back := newPipe(pair[1], pair[0])
	local := address(n.freePort(h.name))
	return l, &conn{back, there, local, l.address}, &conn{there, back, l.address, local}, nil
}

type address string

func (a address) Network() string { return "memory" }
func (a address) String() string  { return string(a) }

type listener struct {
	host     host
	address  address
	accepted chan net.Conn
	closed   chan struct{}
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	n := l.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[string(l.address)] == l {
		delete(n.listeners, string(l.address))
		close(l.closed)
	}
	return nil
}
