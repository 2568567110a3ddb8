package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/bondkqml/bond/internal/frame"
	"github.com/bondkqml/bond/internal/transport"
)

// A wiretap is the machine's network, with the messages on dialled connections
// copied to out.
type wiretap struct {
	transport.System
	mu  sync.Mutex
	out io.Writer
}

func (t *wiretap) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.out = io.Discard
}

func (t *wiretap) Dial(ctx context.Context, hostPort string) (net.Conn, error) {
	conn, err := t.System.Dial(ctx, hostPort)
	if err != nil {
		return nil, err
	}
	return &tappedConn{Conn: conn, tap: t}, nil
}

type tappedConn struct {
	net.Conn
	tap     *wiretap
	in, out partial
}

// A partial is a message that has passed only in part.
type partial struct {
	scanner frame.Scanner
	text    []byte
}

func (c *tappedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.show(&c.in, p[:n])
	return n, err
}

func (c *tappedConn) Write(p []byte) (int, error) {
	c.show(&c.out, p)
	return c.Conn.Write(p)
}

func (c *tappedConn) show(m *partial, data []byte) {
	c.tap.mu.Lock()
	defer c.tap.mu.Unlock()
	for len(data) > 0 {
		n, ended := m.scanner.Scan(data)
		if m.text, data = append(m.text, data[:n]...), data[n:]; ended {
			fmt.Fprintln(c.tap.out, string(bytes.TrimSpace(m.text)))
			m.text = nil
		}
	}
}
