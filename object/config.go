package object

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/bondkqml/bond/kqml"
)

// Config describes an executable. The zero value gives one with a random name
// and no listener.
type Config struct {
	// Name tells this executable from others, as in counter@alpha.
	Name string

	// Listen holds URLs such as tcp://127.0.0.1:6200; the schemes are tcp, tls, ws
	// and wss. Port 0 picks a free port; see [Executable.URLs].
	Listen []string

	// Connect holds URLs to keep a link to. They need not be up yet.
	// [Executable.Find] asks the executables there.
	Connect []string

	// Procedures are operations of the executable itself, made with
	// [HandleFunc]. They are called through a shadow of its Name.
	Procedures []Option

	// Resident adds operations to the object named resident, as package control
	// does. Its handlers must not wait, for it also answers monitoring.
	Resident []Option

	// Guard, if not nil, says who is at the other end of each link, and what they
	// may do. Without one, every link may do everything.
	Guard Guard

	// TLS, if not nil, is for tls and wss links. A listener with no certificate
	// makes one up, which suits a Guard; a dialler with a Guard checks none.
	TLS *tls.Config

	// Insecure allows listeners beyond loopback that lack TLS or a Guard.
	Insecure bool

	// Origins lists the web pages that may use a ws or wss listener, each as a browser
	// writes it: "http://localhost:3000".
	Origins []string

	// Hold keeps the listeners from accepting until [Executable.Accept], so that
	// early callers wait for the objects instead of finding none.
	Hold bool

	Limits Limits

	// Logger gets panics, lost links and, at debug level, dead letters. Nil
	// means [slog.Default].
	Logger *slog.Logger

	// Intercept runs around the handlers of all objects here, the first outermost. InterceptCalls
	// runs around the messages that the executable and its objects send. See [Interceptor].
	Intercept, InterceptCalls []Interceptor

	// Tracing, if not nil, gives calls and handlers spans. See packages telemetry and otlp.
	Tracing Tracing

	// Network replaces the machine's network, as package objecttest does.
	Network Network
}

// A Network makes the connections of an executable.
type Network interface {
	Listen(hostPort string) (net.Listener, error)
	Dial(ctx context.Context, hostPort string) (net.Conn, error)
}

// Limits bound what an executable holds and how long it waits. A zero field
// takes the default given here.
type Limits struct {
	MessageSize   int // This bounds the bytes in one message. The default is 16 MiB.
	Nesting       int // This bounds the levels in one message. The default is 512.
	Links         int // The default is 10,000.
	Subscriptions int // This bounds those of one link. The default is 10,000.
	Slots         int // This bounds the waiting slots. The default is 1,000,000.
	Queue         int // This bounds the bytes queued for one link, object or slot. The default is 32 MiB.
	Memory        int // This bounds the bytes in all buffers and queues together. The default is 512 MiB.

	Wait       time.Duration // This ends a wait whose context has no deadline. The default is 30 s.
	Stall      time.Duration // A full link may take no bytes for this long. The default is 10 s.
	Unfinished time.Duration // A message must end, or grow by 16 KiB, within this time. The default is 1 min.
	Heartbeat  time.Duration // Bond peers send one this often, and five missed ones close the link. The default is 2 s.
	Drain      time.Duration // Close lets accepted work finish for this long: 5 s
}

func (l Limits) withDefaults() (Limits, error) {
	if min(l.MessageSize, l.Nesting, l.Links, l.Subscriptions, l.Slots, l.Queue, l.Memory) < 0 ||
		min(l.Wait, l.Stall, l.Unfinished, l.Heartbeat, l.Drain) < 0 {
		return l, errors.New("a limit cannot be negative")
	}
	return Limits{
		MessageSize:   cmp.Or(l.MessageSize, kqml.DefaultMaxSize),
		Nesting:       cmp.Or(l.Nesting, kqml.DefaultMaxDepth),
		Links:         cmp.Or(l.Links, 10_000),
		Subscriptions: cmp.Or(l.Subscriptions, 10_000),
		Slots:         cmp.Or(l.Slots, 1_000_000),
		Queue:         cmp.Or(l.Queue, 32<<20),
		Memory:        cmp.Or(l.Memory, 512<<20),
		Wait:          cmp.Or(l.Wait, 30*time.Second),
		Stall:         cmp.Or(l.Stall, 10*time.Second),
		Unfinished:    cmp.Or(l.Unfinished, time.Minute),
		Heartbeat:     cmp.Or(l.Heartbeat, 2*time.Second),
		Drain:         cmp.Or(l.Drain, 5*time.Second),
	}, nil
}
