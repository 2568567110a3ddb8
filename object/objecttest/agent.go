package objecttest

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/kqml"
)

// patience bounds an Agent's waits.
const patience = time.Minute

// An Agent is one end of a plain KQML connection that a test works by hand, as
// an agent that is not Bond. It reads only when told to. Its methods fail the
// test when they cannot do their job.
type Agent struct {
	net.Conn
	t        testing.TB
	messages *kqml.Reader
}

// NewAgent makes an agent of a connection, which it closes when the test ends.
func NewAgent(t testing.TB, conn net.Conn) *Agent {
	t.Cleanup(func() { _ = conn.Close() })
	return &Agent{conn, t, kqml.NewReader(conn)}
}

// Dial connects an agent on the named host to a tcp URL.
func (n *Network) Dial(host, url string) *Agent {
	n.t.Helper()
	address, err := transport.Parse(url)
	if err != nil {
		n.t.Fatal(err)
	}
	conn, err := n.Host(host).Dial(context.Background(), address.HostPort())
	if err != nil {
		n.t.Fatalf("%s cannot dial %s: %v", host, url, err)
	}
	return NewAgent(n.t, conn)
}

// Send writes text and a line feed. The text need not be well formed.
func (a *Agent) Send(text string) {
	a.t.Helper()
	_ = a.SetWriteDeadline(time.Now().Add(patience))
	if _, err := io.WriteString(a, text+"\n"); err != nil {
		a.t.Fatalf("sending %.80s: %v", text, err)
	}
}

// Receive waits for the next message.
func (a *Agent) Receive() kqml.Message {
	a.t.Helper()
	_ = a.SetReadDeadline(time.Now().Add(patience))
	m, err := a.messages.Read()
	if err != nil {
		a.t.Fatalf("waiting for a message: %v", err)
	}
	return m
}

// Drain returns the messages that arrive within d, and whether the connection
// is still open.
func (a *Agent) Drain(d time.Duration) (messages []kqml.Message, open bool) {
	a.t.Helper()
	_ = a.SetReadDeadline(time.Now().Add(d))
	for {
		m, err := a.messages.Read()
		if _, malformed := errors.AsType[*kqml.SyntaxError](err); malformed {
			a.t.Fatalf("received text that is not KQML: %v", err)
		} else if err != nil {
			return messages, errors.Is(err, os.ErrDeadlineExceeded)
		}
		messages = append(messages, m)
	}
}
