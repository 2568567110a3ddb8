package main

import (
	"bytes"
	"context"
	"hash/fnv"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// A lossyNetwork is TCP that loses whole messages, as a radio would. The side that dials
// loses them in both directions.
type lossyNetwork struct {
	loss    float64
	seed    uint64
	streams atomic.Uint64
}

func newLossyNetwork(loss float64, seed uint64, host string) *lossyNetwork {
	n := &lossyNetwork{loss: loss, seed: seed}
	hash := fnv.New64()
	hash.Write([]byte(host))
	n.streams.Store(hash.Sum64())
	return n
}

func (*lossyNetwork) Listen(hostPort string) (net.Listener, error) {
	return net.Listen("tcp", hostPort)
}

func (n *lossyNetwork) Dial(ctx context.Context, hostPort string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", hostPort)
	if err != nil {
		return nil, err
	}
	return &lossyConn{conn, n.newSieve(), n.newSieve()}, nil
}

func (n *lossyNetwork) newSieve() *sieve {
	return &sieve{loss: n.loss, random: rand.New(rand.NewPCG(n.seed, n.streams.Add(1)))}
}

type lossyConn struct {
	net.Conn
	in, out *sieve
}

func (c *lossyConn) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		n, err = c.Conn.Read(p)
		n = len(c.in.pass(p[:0], p[:n]))
	}
	return n, err
}

func (c *lossyConn) Write(p []byte) (int, error) {
	if _, err := c.Conn.Write(c.out.pass(nil, p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// A sieve drops lines, each of which is a message. The first, a greeting, always passes.
type sieve struct {
	loss     float64
	random   *rand.Rand
	dropping bool
}

func (s *sieve) pass(kept, text []byte) []byte {
	for line := range bytes.Lines(text) {
		ends := line[len(line)-1] == '\n'
		if !s.dropping {
			kept = append(kept, line...)
		}
		if ends {
			s.dropping = s.random.Float64() < s.loss
		}
	}
	return kept
}
