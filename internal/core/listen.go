package core

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/routing"
	"github.com/bondkqml/bond/internal/core/transport"
)

// These are why Listen refuses an address. A command can tell its user which flag to give.
var (
	ErrUnguarded   = errors.New("anyone who reached it could use every object")
	ErrUnencrypted = errors.New("its links would be neither encrypted nor authenticated")
	ErrClusterURL  = errors.New("a cluster is joined, not listened on")
)

// Listen binds a listener, which takes no connection until Accept. Unless anywhere is set, an address
// beyond loopback needs TLS and trust. The origins are the web pages that may use a WebSocket.
func (c *Connector) Listen(url string, anywhere bool, origins []string) error {
	address, err := transport.Parse(url)
	if err != nil {
		return err
	}
	switch trusts := c.exe.gate != nil; {
	case address.IsNATS():
		return fmt.Errorf("cannot listen on %s: %w", address, ErrClusterURL)
	case address.Name != "" && !trusts:
		return fmt.Errorf("%s gives its clients an identity, which limits nothing unless trust is on", address)
	case anywhere || transport.IsLoopback(address.Host):
	case !trusts:
		return fmt.Errorf("%s is not a loopback address, and %w; turn trust on, or set Insecure", address, ErrUnguarded)
	case !address.IsSecure():
		return fmt.Errorf("%s is not a loopback address, and %w; use tls://, or set Insecure", address, ErrUnencrypted)
	}
	l, err := transport.Listen(c.network, address, c.tls, origins)
	if err != nil {
		return err
	}
	c.listeners = append(c.listeners, l)
	return nil
}

// Accept lets connections in. A second call does nothing.
func (c *Connector) Accept() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isClosed(c.accepted) {
		return
	}
	close(c.accepted)
	for _, l := range c.listeners {
		c.exe.goroutines.spawn(func() { c.acceptAll(l) })
	}
	if c.carrier != nil {
		c.carrier.Accept()
	}
}

// Accepted returns a channel that Accept closes. By then the program has set the executable up.
func (c *Connector) Accepted() <-chan struct{} { return c.accepted }

// maxRefusals bounds the connections that are being told of the link limit at one time. Any more are
// just closed.
const maxRefusals = 64

func (c *Connector) acceptAll(l *transport.Listener) {
	e := c.exe
	refusing := make(chan struct{}, maxRefusals)
	pauses := newBackoff()
	for {
		raw, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // The process may be out of file descriptors.
			e.monitor.Warn("cannot accept a connection", "listener", l.Address.String(), "error", err)
			if blocking.Sleep(e.ctx, pauses.Next()) != nil {
				return
			}
			continue
		}
		pauses.Reset()

		refusal := c.takePlace()
		var turn *routing.NewConnection
		var serve func()
		switch {
		case refusal == nil:
			if e.defaultReceiver.Load() != nil {
				turn = c.newcomers.Add(hostOf(raw.RemoteAddr()))
			}
			serve = func() { c.admit(l, raw, turn) }
		case len(refusing) < cap(refusing):
			refusing <- struct{}{}
			serve = func() {
				c.turnAway(l, raw, refusal)
				<-refusing
			}
		}
		if serve == nil || !e.goroutines.spawn(serve) {
			turn.Leave()
			_ = raw.Close()
		}
	}
}

// admit makes a link of a connection that has a place.
func (c *Connector) admit(l *transport.Listener, raw net.Conn, turn *routing.NewConnection) {
	e := c.exe
	address := raw.RemoteAddr().String()
	defer context.AfterFunc(e.ctx, func() { _ = raw.Close() })()
	conn, err := l.Handshake(raw)
	if err != nil {
		turn.Leave()
		e.links.FreePlace()
		e.log.Debug("handshake failed", "link", address, "error", err)
		_ = raw.Close()
		return
	}
	pass, err := e.gate.Admit(e.ctx, conn, l.Address, false)
	if err != nil {
		turn.Leave()
		e.links.FreePlace()
		e.monitor.Warn("a link was refused", "link", address, "cause", err)
		return
	}
	n := newLink{conn: conn.Conn, pass: pass, address: address, host: hostOf(raw.RemoteAddr()), opening: accepted, turn: turn}
	_, _ = startLink(e, n) // If the executable is closing, there is nobody to tell.
}

// turnAway tells a connection why it cannot become a link.
func (c *Connector) turnAway(l *transport.Listener, raw net.Conn, refusal *failure.Error) {
	closeRaw := func() { _ = raw.Close() }
	defer context.AfterFunc(c.exe.ctx, closeRaw)()
	defer closeRaw()
	conn, err := l.Handshake(raw)
	if err != nil {
		return
	}
	_ = raw.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(conn, refusal.Message().String()+"\n")
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, raw) // Closing with input unread could destroy the refusal.
}

func hostOf(a net.Addr) string {
	host, _, _ := net.SplitHostPort(a.String())
	return host
}
