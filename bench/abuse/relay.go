//go:build linux

package main

import (
	"io"
	"net"
	"sync"
	"time"
)

// A relay stands for the network between two processes. While it is cut it refuses new
// connections, and the open ones fall silent. What was sent on them comes late, as after a real cut.
type relay struct {
	listener   net.Listener
	target     string
	goroutines sync.WaitGroup
	passage    sync.RWMutex // It is locked for the length of a cut.
}

// startRelay passes connections on to the address target.
func startRelay(target string) *relay {
	r := &relay{listener: must(net.Listen("tcp", "127.0.62.100:0")), target: target}
	r.goroutines.Go(r.accept)
	return r
}

func (r *relay) address() string { return r.listener.Addr().String() }

func (r *relay) cut()  { r.passage.Lock() }
func (r *relay) mend() { r.passage.Unlock() }

// close returns when the connections have ended, so the processes at their ends must end first.
func (r *relay) close() {
	check(r.listener.Close())
	r.goroutines.Wait()
}

func (r *relay) accept() {
	for {
		near, err := r.listener.Accept()
		if err != nil {
			return
		}
		r.goroutines.Go(func() { r.carry(near) })
	}
}

func (r *relay) carry(near net.Conn) {
	defer near.Close()
	if !r.passage.TryRLock() {
		return
	}
	r.passage.RUnlock()
	far, err := net.DialTimeout("tcp", r.target, 5*time.Second)
	if err != nil {
		return
	}
	r.goroutines.Go(func() { r.copy(far, near) })
	r.copy(near, far)
}

// copy closes to when either end fails, which also ends the copy in the other direction.
func (r *relay) copy(to, from net.Conn) {
	_, _ = io.Copy(to, relayedReader{from, r}) // The ends see for themselves that it has failed.
	_ = to.Close()
}

// A relayedReader holds back what it has read, even the end of the stream, while its relay is cut.
type relayedReader struct {
	from  io.Reader
	relay *relay
}

func (r relayedReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.relay.passage.RLock()
	defer r.relay.passage.RUnlock()
	return n, err
}
