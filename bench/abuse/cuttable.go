//go:build linux

package main

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"

	"github.com/bondkqml/bond/internal/core/transport"
)

// cuttable is the machine's network, with a record of the connections that are open.
type cuttable struct {
	transport.System
	open sync.Map // of *cuttableConn
}

type cuttableConn struct {
	*net.TCPConn
	network *cuttable
}

func (n *cuttable) Dial(ctx context.Context, address string) (net.Conn, error) {
	raw, err := n.System.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	c := &cuttableConn{raw.(*net.TCPConn), n}
	n.open.Store(c, nil)
	return c, nil
}

func (c *cuttableConn) Close() error {
	c.network.open.Delete(c)
	return c.TCPConn.Close()
}

// cut resets about that share of the connections, and returns how many.
func (n *cuttable) cut(share float64) (count int) {
	for key := range n.open.Range {
		if c := key.(*cuttableConn); rand.Float64() < share && c.SetLinger(0) == nil && c.Close() == nil {
			count++
		}
	}
	return count
}
