package fuzztest

import (
	"bytes"
	"context"
	"net"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/syntax/frame"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const maxMessages = 5000 // on one link, one way

// Host returns the network as one host sees it, with what it writes checked and then spoilt.
func (w *World) Host(name string) object.Network { return host{w.Network.Host(name), w} }

type host struct {
	object.Network
	world *World
}

func (h host) Listen(hostPort string) (net.Listener, error) {
	l, err := h.Network.Listen(hostPort)
	return listener{l, h.world}, err
}

func (h host) Dial(ctx context.Context, hostPort string) (net.Conn, error) {
	return h.world.watch(h.Network.Dial(ctx, hostPort))
}

type listener struct {
	net.Listener
	world *World
}

func (l listener) Accept() (net.Conn, error) { return l.world.watch(l.Listener.Accept()) }

func (w *World) watch(c net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c, world: w}, nil
}

type conn struct {
	net.Conn
	world *World

	scripted      bool // it says what its script says, asked or not
	begun, opaque bool // TLS and HTTP pass as they are
	written       int
	scanner       frame.Scanner
	text          []byte // of the message being written
}

func (c *conn) CloseWrite() error { return c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

func (c *conn) Write(p []byte) (int, error) {
	if !c.begun {
		c.begun, c.opaque = true, !bytes.HasPrefix(p, []byte("("))
	}
	if c.opaque {
		return c.Conn.Write(p)
	}
	var out []byte
	for rest := p; len(rest) > 0; {
		n, ended := c.scanner.Scan(rest)
		c.text = append(c.text, rest[:n]...)
		rest = rest[n:]
		if ended {
			for _, v := range c.pass(string(c.text)) {
				out = append(append(out, v.String()...), '\n')
			}
			c.text = c.text[:0]
		}
	}
	if _, err := c.Conn.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *conn) pass(text string) []kqml.Value {
	w := c.world
	here := c.LocalAddr().String()
	there := c.RemoteAddr().String()
	m, err := kqml.ParseMessage(text)
	if err != nil || strings.Contains(text, "panicked") {
		w.Errorf("%s wrote %.1000s (%v)", here, text, err)
		return nil
	}
	c.written++
	if c.written >= maxMessages { // a fake clock would stand still for ever
		if c.written == maxMessages && !w.disguised.Load() {
			w.Errorf("the conversation does not end: %s wrote %.1000s", here, m)
		}
		return nil
	}
	if testing.Verbose() {
		w.Logf("%s to %s: %.500s", here, there, m)
	}
	sent := []kqml.Value{m.Value()}
	if !w.scene.RecordsOnly {
		sent = w.editor.edit(m)
	}
	if !m.Get("bond-version").IsZero() && (len(sent) != 1 || sent[0] != m.Value()) {
		w.disguised.Store(true)
	}
	if !w.ledger.note(here, there, m, sent, w.scene.Lasting) && !c.scripted && !w.disguised.Load() {
		w.Errorf("%s answered once too often: %.1000s", here, m)
	}
	return sent
}
