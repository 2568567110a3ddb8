package cluster

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// Connect lets exe dial nats:// addresses without becoming a member, as commands and monitors do.
// nats://host:4222/alpha is the executable alpha, and without a name it is any member, which relays
// to the rest. Closing exe ends the connection.
func Connect(exe *object.Executable, config Config) error {
	c, err := connect(config, exe.Name(), guestRole, exe.Logger(), exe.Limits().Heartbeat)
	if err != nil {
		return err
	}
	if err := inside.Executable(exe).Connector().SetCarrier(guest{c}); err != nil {
		c.close()
		return fault.From(err)
	}
	return nil
}

// A guest is the carrier of an executable that only dials.
type guest struct{ *conn }

func (guest) URL() string { return "" }
func (guest) Accept()     {}
func (guest) Refuse()     {}
func (g guest) Close()    { g.close() }

func (g guest) Dial(ctx context.Context, a transport.Address) (transport.Carried, error) {
	return g.dial(ctx, a)
}

// Dial returns a stream of KQML to the executable in the URL, or to any member, as a TCP connection
// to its listener would be. The stream also has a method CloseWrite.
func Dial(ctx context.Context, config Config) (io.ReadWriteCloser, error) {
	c, err := connect(config, "bond agent", guestRole, slog.New(slog.DiscardHandler), 2*time.Second)
	if err != nil {
		return nil, err
	}
	address, _ := config.address() // The address was checked by connect.
	l, err := c.dial(ctx, address)
	if err != nil {
		c.close()
		return nil, fault.Errorf(object.ErrUnreachable, "cannot connect to %s: %v", address, err)
	}
	return soleLink{l, c}, nil
}

// A soleLink has a connection to itself.
type soleLink struct {
	transport.Conn
	c *conn
}

func (s soleLink) Close() error {
	err := s.Conn.Close()
	s.c.close()
	return err
}
