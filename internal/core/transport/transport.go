// Package transport turns URLs into byte streams that carry KQML.
package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"
)

// HandshakeTimeout bounds a dial, and an accepted connection's handshake.
const HandshakeTimeout = 5 * time.Second

// A Conn is a stream of KQML text. One goroutine may read while one writes.
type Conn interface {
	io.ReadWriteCloser
	// CloseWrite says that nothing more will be sent. Reading goes on.
	CloseWrite() error
}

// A Network makes raw connections.
type Network interface {
	Listen(hostPort string) (net.Listener, error)
	Dial(ctx context.Context, hostPort string) (net.Conn, error)
}

// System is the machine's own network.
type System struct{}

// Listen opens a TCP port.
func (System) Listen(hostPort string) (net.Listener, error) { return net.Listen("tcp", hostPort) }

// Dial opens a TCP connection.
func (System) Dial(ctx context.Context, hostPort string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", hostPort)
}

// Opened is a connection whose handshakes are done.
type Opened struct {
	Conn
	Binding []byte // not nil if both ends will now authenticate
}

// Dial connects to a.
func Dial(ctx context.Context, network Network, a Address, t TLS) (Opened, error) {
	if a.IsNATS() {
		return Opened{}, fmt.Errorf("cannot connect to %s from outside a cluster: join one, or connect to one as a guest", a)
	}
	ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	raw, err := network.Dial(ctx, a.HostPort())
	if err != nil {
		return Opened{}, fmt.Errorf("cannot connect to %s: %w", a, Plain(err))
	}
	var opened Opened
	conn := raw
	if a.IsSecure() {
		conn, opened.Binding, err = secure(ctx, tls.Client(raw, t.client(a.Host)))
	}
	if err == nil {
		opened.Conn = Stream(conn)
		if a.isWebSocket() {
			opened.Conn, err = dialWebSocket(ctx, conn, a)
		}
	}
	if err != nil {
		_ = raw.Close()
		return Opened{}, fmt.Errorf("cannot connect to %s: %w", a, Plain(err))
	}
	return opened, nil
}

// A Listener accepts connections at one address.
type Listener struct {
	net.Listener
	Address Address // with the port that was bound
	origins []string
	tls     *tls.Config
}

// Listen opens a. Web pages from the given origins may use a ws or wss address.
func Listen(network Network, a Address, t TLS, origins []string) (l *Listener, err error) {
	l = &Listener{Address: a, origins: origins}
	if a.IsSecure() {
		l.tls, err = t.server()
	}
	if err == nil {
		l.Listener, err = network.Listen(a.HostPort())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", a, Plain(err))
	}
	if _, port, err := net.SplitHostPort(l.Addr().String()); err == nil {
		l.Address.Port = port
	}
	return l, nil
}

// Handshake makes an accepted connection ready for KQML. It may block for twice
// HandshakeTimeout; closing raw ends it.
func (l *Listener) Handshake(raw net.Conn) (opened Opened, err error) {
	if l.tls != nil {
		ctx, cancel := context.WithTimeout(context.Background(), HandshakeTimeout)
		defer cancel()
		plain := raw
		if raw, opened.Binding, err = secure(ctx, tls.Server(raw, l.tls)); err != nil {
			if errors.Is(err, errNoTLS) {
				explainTLS(plain)
			}
			return opened, err
		}
	}
	opened.Conn = Stream(raw)
	if l.Address.isWebSocket() {
		opened.Conn, err = l.acceptWebSocket(raw, opened.Binding != nil)
	}
	return opened, err
}

// Stream makes a Conn of anything. If that cannot close just its sending side,
// CloseWrite closes it all.
func Stream(raw io.ReadWriteCloser) Conn {
	if conn, ok := raw.(Conn); ok {
		return conn
	}
	return fullClose{raw}
}

type fullClose struct{ io.ReadWriteCloser }

func (c fullClose) CloseWrite() error { return c.Close() }

// Plain strips the operation and addresses that package net puts before a cause.
func Plain(err error) error {
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// ErrWebRequest ends a stream that opened with HTTP or TLS.
var ErrWebRequest = errors.New("the link opened with an HTTP or TLS request")

// webOpenings are what a browser can be made to send first. All are refused,
// since a page could put KQML in the rest of the request.
var webOpenings = []string{
	"GET ", "POST ", "PUT ", "HEAD ", "OPTIONS ", "DELETE ", "PATCH ", "CONNECT ", "TRACE ", "PRI ", "\x16\x03",
}

// RefuseWeb passes on the bytes of r, unless they open with a web request.
func RefuseWeb(r io.Reader) io.Reader { return &webFilter{in: bufio.NewReaderSize(r, 16)} }

type webFilter struct {
	in      *bufio.Reader // so small that later reads go past it
	cleared bool
}

func (f *webFilter) Read(p []byte) (int, error) {
	for n := 1; !f.cleared; n++ {
		head, err := f.in.Peek(n)
		if len(head) == 0 {
			return 0, err
		}
		if slices.Contains(webOpenings, string(head)) {
			return 0, ErrWebRequest
		}
		f.cleared = err != nil || !slices.ContainsFunc(webOpenings, func(opening string) bool {
			return strings.HasPrefix(opening, string(head))
		})
	}
	return f.in.Read(p)
}
