//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/bondkqml/bond/internal/transport"
)

// faults counts what was done to a site.
type faults struct {
	kills, restarts, pauses, cuts int
	crashes                       []string // who ended unbidden, and how
}

// inflict does one harm after another until ctx ends, and leaves all servers running.
func (f *faults) inflict(ctx context.Context, s *site) {
	random := rand.New(rand.NewPCG(*seed, 0))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for pause(ctx, 2*time.Second+upTo(6*time.Second)) {
		switch mortal := s.servers[random.IntN(len(s.servers)-1)]; random.IntN(5) {
		case 0, 1:
			f.kill(mortal)
			f.kills++
			pause(ctx, upTo(3*time.Second))
			mortal.start()
		case 2:
			check(mortal.leash.Close())
			if err := mortal.cmd.Wait(); err != nil {
				f.crashes = append(f.crashes, fmt.Sprintf("; %s, told to stop: %v", mortal.Name, err))
			}
			f.restarts++
			mortal.start()
		case 3:
			paused := s.servers[random.IntN(len(s.servers))]
			paused.signal(syscall.SIGSTOP)
			f.pauses++
			pause(ctx, upTo(16*time.Second)) // its peers give it up after ten
			paused.signal(syscall.SIGCONT)
		case 4:
			f.cuts += s.network.cut(random.Float64())
		}
	}
}

func (f *faults) kill(s *server) {
	if !s.kill() {
		f.crashes = append(f.crashes, fmt.Sprintf("; %s: %v", s.Name, s.cmd.ProcessState))
	}
}

func (f *faults) report() {
	printRow("No server fails by itself",
		fmt.Sprintf("%d did, under %d kills, %d clean restarts, %d pauses and %s cut links", len(f.crashes), f.kills, f.restarts, f.pauses, grouped(f.cuts))+strings.Join(f.crashes, ""),
		verdict(len(f.crashes) == 0))
}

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
