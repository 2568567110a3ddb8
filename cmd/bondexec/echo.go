package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/syntax/frame"
)

// An echoingNetwork is the machine's network, with the messages on dialled connections
// copied to out.
type echoingNetwork struct {
	transport.System
	mu  sync.Mutex
	out io.Writer
}

func (t *echoingNetwork) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.out = io.Discard
}

func (t *echoingNetwork) Dial(ctx context.Context, hostPort string) (net.Conn, error) {
	conn, err := t.System.Dial(ctx, hostPort)
	if err != nil {
		return nil, err
	}
	return &echoingConn{Conn: conn, tap: t}, nil
}

type echoingConn struct {
	net.Conn
	tap     *echoingNetwork
	in, out partial
}

// A partial is a message that has passed only in part.
type partial struct {
	scanner frame.Scanner
	text    []byte
}

func (c *echoingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.show(&c.in, p[:n])
	return n, err
}

func (c *echoingConn) Write(p []byte) (int, error) {
	c.show(&c.out, p)
	return c.Conn.Write(p)
}

func (c *echoingConn) show(m *partial, data []byte) {
	c.tap.mu.Lock()
	defer c.tap.mu.Unlock()
	for len(data) > 0 {
		n, ended := m.scanner.Scan(data)
		m.text = append(m.text, data[:n]...)
		data = data[n:]
		if ended {
			fmt.Fprintln(c.tap.out, string(bytes.TrimSpace(m.text)))
			m.text = nil
		}
	}
}
