package core

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/routing"
	"github.com/bondkqml/bond/internal/core/transport"
)

// A Connector makes an executable's links: it listens, dials, and dials again.
type Connector struct {
	exe     *Executable
	network transport.Network
	tls     transport.TLS
	run     string // This tells the executable from an earlier one, or a twin, of its name.

	listeners []*transport.Listener // These are set before anything else uses the connector.
	newcomers routing.ConnectionOrder
	sharing   sync.Mutex // This is held while a shared link is kept or found spare.

	mu          sync.Mutex
	connections map[*Connection]struct{}
	carrier     transport.Carrier // This may be nil.
	accepted    chan struct{}     // This is closed by Accept.
}

func (c *Connector) init(e *Executable, config Config) {
	c.exe = e
	c.network = config.Network
	c.tls = transport.TLS{Config: config.TLS, Authenticates: config.Guard != nil}
	c.run = rand.Text()[:12]
	c.accepted = make(chan struct{})
	c.connections = map[*Connection]struct{}{}
}

// Network returns what the executable dials and listens with.
func (c *Connector) Network() transport.Network { return c.network }

// URLs returns the addresses listened on, and last the carrier's.
func (c *Connector) URLs() []string {
	urls := make([]string, 0, len(c.listeners)+1)
	for _, l := range c.listeners {
		urls = append(urls, l.Address.Nameless().String())
	}
	if carrier := c.currentCarrier(); carrier != nil && carrier.URL() != "" {
		urls = append(urls, carrier.URL())
	}
	return urls
}

// SetCarrier has a cluster dial the nats:// addresses, and Close close it.
func (c *Connector) SetCarrier(carrier transport.Carrier) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.exe.closing.Load():
		return c.exe.closedError()
	case c.carrier != nil:
		return failure.NameTaken.Errorf("%s is connected to a cluster already", c.exe.name)
	case isClosed(c.accepted):
		carrier.Accept()
	}
	c.carrier = carrier
	return nil
}

func (c *Connector) currentCarrier() transport.Carrier {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.carrier
}

// refuse lets nobody else in. It returns the function that closes the carrier, once the links are gone.
func (c *Connector) refuse() (closeCarrier func()) {
	for _, l := range c.listeners {
		_ = l.Close() // Nothing can be done about a failure.
	}
	carrier := c.currentCarrier()
	if carrier == nil {
		return func() {}
	}
	carrier.Refuse()
	return carrier.Close
}

// takePlace takes one of the places for links. Free it again, unless startLink takes it over.
func (c *Connector) takePlace() *failure.Error {
	e := c.exe
	if !e.links.TakePlace() {
		return failure.Limit.Errorf("%s has too many links: the limit is %d", e.name, e.limits.Links)
	}
	return nil
}

// Attach makes a link of a stream that the caller has opened, such as a child's standard input and
// output. The agent there is treated like one that dialled in. The link closes the stream, which must
// then end any Read or Write. The address is for people to read.
func (c *Connector) Attach(address string, stream io.ReadWriteCloser) (*Link, error) {
	if refusal := c.takePlace(); refusal != nil {
		_ = stream.Close()
		return nil, refusal
	}
	return c.startStream(transport.Stream(stream), address, accepted)
}

// startStream makes a link of a connection that has no handshake. It takes over a place.
func (c *Connector) startStream(conn transport.Conn, address string, how opening) (*Link, error) {
	pass, err := c.exe.gate.AdmitStream(conn)
	if err != nil {
		c.exe.links.FreePlace()
		return nil, err
	}
	return startLink(c.exe, newLink{conn: conn, pass: pass, address: address, opening: how})
}

// Dial makes one link to a Bond executable, and returns once that has introduced itself.
func (c *Connector) Dial(ctx context.Context, url string) (*Link, error) {
	address, err := transport.Parse(url)
	if err != nil {
		return nil, err
	}
	handOver(ctx)
	return c.dialPeer(ctx, address, dialled)
}

func (c *Connector) dialPeer(ctx context.Context, address transport.Address, how opening) (*Link, error) {
	l, err := c.dial(ctx, address, how)
	if err != nil {
		return nil, err
	}
	return l.greeted(ctx)
}

func (c *Connector) dial(ctx context.Context, address transport.Address, how opening) (*Link, error) {
	e := c.exe
	if address.Name != "" && e.gate == nil {
		return nil, dialError(failure.Denied, fmt.Errorf("cannot tell whether %s is at %s without trust: %w", address.Name, address.Nameless(), transport.ErrNeedsIdentity))
	}
	if refusal := c.takePlace(); refusal != nil {
		return nil, refusal
	}
	if carrier := c.currentCarrier(); carrier != nil && address.IsNATS() {
		return c.dialCarried(ctx, carrier, address, how)
	}
	conn, err := transport.Dial(ctx, c.network, address, c.tls)
	if err != nil {
		e.links.FreePlace()
		return nil, dialError(failure.Unreachable, err)
	}
	pass, err := e.gate.Admit(ctx, conn, address, true)
	if err != nil {
		e.links.FreePlace()
		code := failure.Unreachable
		if failure.Is(err, failure.Denied) {
			code = failure.Denied
		}
		return nil, code.Errorf("cannot connect to %s: %v", address, err)
	}
	l, err := startLink(e, newLink{conn: conn.Conn, pass: pass, address: address.String(), host: address.Host, opening: how})
	if err == nil && conn.Binding != nil { // Senders must be written as for a peer from the first message.
		return l.greeted(ctx)
	}
	return l, err
}

func dialError(code failure.Code, cause error) *failure.Error {
	reason := code.Errorf("%v", cause)
	if errors.Is(cause, transport.ErrNeedsIdentity) {
		reason.Remedy = transport.ErrNeedsIdentity
	}
	return reason
}

// dialCarried takes over a place.
func (c *Connector) dialCarried(ctx context.Context, carrier transport.Carrier, address transport.Address, how opening) (*Link, error) {
	conn, err := carrier.Dial(ctx, address)
	if err != nil {
		c.exe.links.FreePlace()
		return nil, failure.Unreachable.Errorf("cannot connect to %s: %v", address, err)
	}
	l, err := c.startStream(conn, address.String(), how)
	if err != nil {
		return nil, err
	}
	return l.greeted(ctx)
}

// newBackoff spaces out attempts to dial, or to accept a connection.
func newBackoff() retry.Backoff {
	return retry.Backoff{First: 20 * time.Millisecond, Longest: 2 * time.Second, Jitter: true}
}
