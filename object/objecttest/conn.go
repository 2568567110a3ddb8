package objecttest

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/bondkqml/bond/internal/syntax/frame"
)

// window is how much a pipe holds before its writer blocks, like a socket's
// buffers.
const window = 64 << 10

// A pipe is one direction of a connection. Network.mu guards it.
type pipe struct {
	network  *Network
	from, to string
	random   *rand.Rand
	changed  sync.Cond

	packets []packet
	held    int // bytes in packets

	// The message being written.
	scanner frame.Scanner
	begun   bool
	lost    bool
	due     time.Time
	text    []byte // kept only while recording
	sent    int

	writerClosed, readerClosed, reset bool
	readDeadline, writeDeadline       time.Time
}

type packet struct {
	data []byte
	due  time.Time
}

// wait sleeps until the pipe changes, or at the latest until the earliest of
// the times that are set.
func (p *pipe) wait(times ...time.Time) {
	for _, t := range times {
		if !t.IsZero() {
			defer time.AfterFunc(time.Until(t), func() {
				p.changed.L.Lock()
				defer p.changed.L.Unlock()
				p.changed.Broadcast()
			}).Stop()
		}
	}
	p.changed.Wait()
}

func passed(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }

func (p *pipe) read(b []byte) (int, error) {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	for {
		var due time.Time
		switch {
		case p.readerClosed:
			return 0, net.ErrClosed
		case p.reset:
			return 0, syscall.ECONNRESET
		case passed(p.readDeadline):
			return 0, os.ErrDeadlineExceeded
		case p.network.apart(p.from, p.to):
		case len(p.packets) > 0 && passed(p.packets[0].due):
			return p.take(b), nil
		case len(p.packets) > 0:
			due = p.packets[0].due
		case p.writerClosed:
			return 0, io.EOF
		}
		p.wait(due, p.readDeadline)
	}
}

func (p *pipe) take(b []byte) (n int) {
	for n < len(b) && len(p.packets) > 0 && passed(p.packets[0].due) {
		first := &p.packets[0]
		copied := copy(b[n:], first.data)
		n, first.data = n+copied, first.data[copied:]
		if len(first.data) == 0 {
			p.packets = p.packets[1:]
		}
	}
	p.held -= n
	p.changed.Broadcast()
	return n
}

func (p *pipe) write(b []byte) (n int, err error) {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	for n < len(b) {
		switch {
		case p.writerClosed:
			return n, net.ErrClosed
		case p.reset, p.readerClosed && !p.network.apart(p.from, p.to):
			return n, syscall.ECONNRESET
		case passed(p.writeDeadline):
			return n, os.ErrDeadlineExceeded
		case p.held >= window:
			p.wait(p.writeDeadline)
		default:
			n += p.carry(b[n:min(len(b), n+window)])
		}
	}
	return n, nil
}

// carry sends b as far as the end of the current message.
func (p *pipe) carry(b []byte) int {
	n, ended := p.scanner.Scan(b)
	piece := b[:n]
	if !p.begun && len(bytes.TrimSpace(piece)) > 0 {
		f := p.network.faults
		chance := p.random.Float64()
		spread := p.random.Float64()
		p.begun, p.lost = true, p.sent > 0 && chance < f.Loss
		p.due = time.Now().Add(f.MinDelay + time.Duration(spread*float64(max(0, f.MaxDelay-f.MinDelay))))
	}
	if !p.lost {
		p.packets = append(p.packets, packet{bytes.Clone(piece), latest(p.due, time.Now())})
		p.held += n
		p.changed.Broadcast()
	}
	if p.network.recording != nil {
		p.text = append(p.text, piece...)
	}
	if ended {
		p.network.record(p)
		p.begun = false
		p.lost = false
		p.text = nil
		p.sent++
	}
	return n
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (p *pipe) update(change func()) error {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	change()
	if p.readerClosed && p.writerClosed {
		delete(p.network.pipes, p)
	}
	p.changed.Broadcast()
	return nil
}

type conn struct {
	in, out       *pipe
	local, remote address
}

func (c *conn) Read(b []byte) (int, error)  { return c.in.read(b) }
func (c *conn) Write(b []byte) (int, error) { return c.out.write(b) }
func (c *conn) LocalAddr() net.Addr         { return c.local }
func (c *conn) RemoteAddr() net.Addr        { return c.remote }

func (c *conn) CloseWrite() error { return c.out.update(func() { c.out.writerClosed = true }) }

func (c *conn) Close() error {
	_ = c.CloseWrite()
	return c.in.update(func() { c.in.readerClosed = true })
}

func (c *conn) SetReadDeadline(t time.Time) error {
	return c.in.update(func() { c.in.readDeadline = t })
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	return c.out.update(func() { c.out.writeDeadline = t })
}

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}
