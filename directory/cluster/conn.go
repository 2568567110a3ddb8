package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// A conn is one connection to NATS, and the links that it carries.
type conn struct {
	nats     *nats.Conn
	address  transport.Address // The address names no executable.
	prefix   string            // Each subject of the namespace begins with this.
	run      string            // This tells the connection from all others.
	identity string
	log      *slog.Logger
	links    links

	refusal     atomic.Pointer[refusal]
	full        atomic.Pointer[refusal] // full is JetStream's last refusal for lack of room.
	reconnected chan struct{}
	rechecks    rechecks

	ctx        context.Context // This ends when the connection begins to close.
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
	closed     chan struct{}
}

// A refusal is a complaint by the server, such as that of a permission that is lacking.
type refusal struct {
	err error
	at  time.Time
}

// The parts of subjects, after the prefix, at which connections take what is for them. They
// differ so that permissions can keep guests from reading what members say to each other.
const (
	memberRole = "member"
	guestRole  = "guest"
)

// pingPeriod replaces NATS's own 2 minutes, which would outlast a lease.
const pingPeriod = 3 * time.Second

func connect(config Config, name, role string, log *slog.Logger, heartbeat time.Duration) (*conn, error) {
	address, err := config.address()
	if err != nil {
		return nil, err
	}
	security, err := config.security(address)
	if err != nil {
		return nil, err
	}
	address.Executable = ""
	c := &conn{
		address:     address,
		prefix:      "bond." + cmp.Or(address.Namespace, defaultNamespace) + ".",
		run:         randomToken(),
		identity:    cmp.Or(config.Identity, "nats"),
		log:         log,
		reconnected: make(chan struct{}, 1),
		closed:      make(chan struct{}),
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.links.init(c, role)
	options := append(c.options(name, role), security...)
	c.nats, err = nats.Connect(address.Host, options...)
	if err != nil {
		c.cancel()
		return nil, c.explainConnect(err)
	}
	if err := c.links.listen(); err != nil {
		c.close()
		return nil, err
	}
	c.goroutines.Go(func() { c.links.probe(c.ctx, heartbeat) })
	return c, nil
}

func (c *conn) options(name, role string) []nats.Option {
	return []nats.Option{
		nats.Name(name),
		nats.CustomInboxPrefix(c.prefix + role + ".inbox"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.IgnoreAuthErrorAbort(),
		// With a buffer, a question could arrive long after its asker was told that it had failed.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(pingPeriod),
		nats.MaxPingsOutstanding(2),
		nats.FlusherTimeout(2 * pingPeriod),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			c.links.failAll(errors.New("the connection to NATS was lost"))
			if c.ctx.Err() == nil {
				c.log.Warn("lost NATS, and trying again", "cause", err)
			}
		}),
		nats.ReconnectHandler(func(nc *nats.Conn) {
			c.log.Info("NATS is back", "server", nc.ConnectedAddr())
			blocking.Nudge(c.reconnected)
			c.rechecks.request()
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			level := slog.LevelDebug
			if errors.Is(err, nats.ErrPermissionViolation) {
				if last := c.refusal.Swap(&refusal{err, time.Now()}); last == nil || time.Since(last.at) > time.Second {
					level = slog.LevelWarn
				}
			} else if errors.Is(err, nats.ErrSlowConsumer) {
				level = slog.LevelWarn
			}
			c.log.Log(c.ctx, level, "NATS reports trouble", "cause", err)
		}),
		nats.ClosedHandler(func(nc *nats.Conn) {
			if c.ctx.Err() == nil {
				c.log.Error("NATS has closed the connection for good; restart this executable", "cause", nc.LastError())
			}
			close(c.closed)
		}),
	}
}

// refusedSince returns the reason for a silence, if that is a missing permission. NATS reports
// those to the error handler, and not to the request.
func (c *conn) refusedSince(began time.Time) error {
	if r := c.refusal.Load(); r != nil && r.at.After(began) {
		return fault.Errorf(object.ErrDenied, "the NATS user lacks a permission: %v", r.err)
	}
	return nil
}

// fits returns an error if NATS would not take a message with that much text.
func (c *conn) fits(what string, size int, code object.Code) error {
	if limit := c.nats.MaxPayload(); int64(size+headerRoom) > limit {
		return fault.Errorf(code, "%s of %d bytes is too large for NATS: its max_payload is %d, of which headers take up to %d", what, size, limit, headerRoom)
	}
	return nil
}

const headerRoom = 512

// urlOf returns the address of an executable.
func (c *conn) urlOf(executable string) string {
	a := c.address
	a.Executable = executable
	return a.String()
}

// dial takes any nats address to mean this connection's servers, which go by many names.
func (c *conn) dial(ctx context.Context, a transport.Address) (transport.Carried, error) {
	if own := cmp.Or(c.address.Namespace, defaultNamespace); a.Namespace != "" && fold.Case(a.Namespace) != own {
		return nil, fmt.Errorf("this executable is in the namespace %s", own)
	}
	return c.links.dial(ctx, a.Executable)
}

func (c *conn) close() {
	c.cancel()
	c.goroutines.Wait()
	c.links.failAll(errors.New("the connection to NATS is closed"))
	c.nats.Close() // Closing also flushes.
	select {
	case <-c.closed:
	case <-time.After(time.Second): // Config.Options has replaced the handler.
	}
}
