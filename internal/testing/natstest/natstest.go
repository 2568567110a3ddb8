// Package natstest gives tests a NATS server, and cables to it that can be pulled.
package natstest

import (
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/sample/natsserver"
	"github.com/bondkqml/bond/internal/testing/is"
)

// Start runs n servers until the test ends.
func Start(t testing.TB, n int, adjust ...func(*server.Options)) natsserver.Servers {
	t.Helper()
	servers, err := natsserver.Start(t.TempDir(), n, adjust...)
	is.OK(t, err)
	t.Cleanup(servers.Stop)
	return servers
}

// MaxPayload is for [Start].
func MaxPayload(bytes int32) func(*server.Options) {
	return func(o *server.Options) { o.MaxPayload = bytes }
}

// A Cable is one executable's way to the servers. The zero value is plugged in.
type Cable struct {
	mu     sync.Mutex
	pulled bool
	conns  []net.Conn
}

// Config returns one that goes by the cable.
func (c *Cable) Config(url string) cluster.Config {
	return cluster.Config{URL: url, Options: []nats.Option{nats.SetCustomDialer(c), nats.ReconnectWait(20 * time.Millisecond), nats.ReconnectJitter(0, 0)}}
}

// Dial is for nats.go.
func (c *Cable) Dial(network, address string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pulled {
		return nil, errors.New("the cable is pulled")
	}
	conn, err := net.DialTimeout(network, address, time.Second)
	if err == nil {
		c.conns = append(c.conns, conn)
	}
	return conn, err
}

// Pull cuts the connections, and refuses new ones until Plug.
func (c *Cable) Pull() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close() // it may be closed already
	}
	c.pulled, c.conns = true, nil
}

// Plug undoes Pull.
func (c *Cable) Plug() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pulled = false
}
