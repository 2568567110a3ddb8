package cluster

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// NATS may drop any message, and tells neither end. So a link numbers its bytes, and breaks
// where some are missing, as a TCP connection would: what arrives is in order and whole.

const (
	// frameHeader holds KIND SENT READ. The numbers are the bytes that were sent before this frame,
	// and those that have been read so far.
	frameHeader = "Bond-Link"

	dataFrame  = "data"
	pingFrame  = "ping"  // It is answered with a data frame, which may be empty.
	endFrame   = "end"   // Nothing more will be sent.
	resetFrame = "reset" // Nothing more will be sent or read.

	// window is how far a writer may be ahead of its reader. It keeps a burst from making either
	// end a slow consumer.
	window      = 512 << 10
	missedPings = 5
)

var (
	errGone    = errors.New("the other end is no longer on NATS")
	errNoNATS  = errors.New("there is no connection to NATS")
	errDropped = errors.New("NATS dropped a message")
	errReset   = errors.New("the other end closed it")
)

type frame struct {
	kind       string
	sent, read int64
}

func (f frame) message(to, from string, data []byte) *nats.Msg {
	header := f.kind + " " + strconv.FormatInt(f.sent, 10) + " " + strconv.FormatInt(f.read, 10)
	return &nats.Msg{Subject: to, Reply: from, Header: nats.Header{frameHeader: {header}}, Data: data}
}

func parseFrame(m *nats.Msg) (f frame, sound bool) {
	kind, numbers, _ := strings.Cut(m.Header.Get(frameHeader), " ")
	sentText, readText, _ := strings.Cut(numbers, " ")
	sent, errSent := strconv.ParseInt(sentText, 10, 64)
	read, errRead := strconv.ParseInt(readText, 10, 64)
	return frame{kind, sent, read}, errSent == nil && errRead == nil
}

// A link is a stream of text between two connections.
type link struct {
	table   *links
	subject string
	opened  chan struct{} // This is closed once it has a remote, or has failed.
	probed  uint64        // This belongs to the goroutine that probes the links.

	mu      sync.Mutex
	changed sync.Cond
	remote  string
	engaged func() bool
	err     error

	unread                   [][]byte
	received, read, reported int64
	sent, taken              int64
	// ended and sealed say that the other end, and this one, will send no more.
	ended, sealed bool
	unanswered    int // This counts pings.
}

func (l *link) Identity() string { return l.table.c.identity }

func (l *link) Watch(engaged func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.engaged = engaged
}

// send is called under the lock, which keeps frames in order.
func (l *link) send(kind string, data []byte) {
	f := frame{kind: kind, sent: l.sent, read: l.read}
	err := l.table.c.nats.PublishMsg(f.message(l.remote, l.subject, data))
	l.sent += int64(len(data))
	l.reported = l.read
	if err != nil {
		l.failLocked(errNoNATS)
	}
}

// receive reports false if the frame is not from the other end, as after a dial that was answered twice.
func (l *link) receive(f frame, m *nats.Msg) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.remote == "" && l.err == nil {
		l.remote = m.Reply
		close(l.opened)
	}
	switch {
	case l.err != nil || m.Reply != l.remote:
		return false
	case f.kind == resetFrame:
		l.failLocked(errReset)
	case f.sent != l.received:
		l.failLocked(errDropped)
	case f.sent+int64(len(m.Data)) > l.read+window:
		l.failLocked(errors.New("the other end has sent more than its window"))
	default:
		l.take(f, m.Data)
	}
	return true
}

func (l *link) take(f frame, data []byte) {
	if len(data) > 0 {
		l.unread = append(l.unread, data)
		l.received += int64(len(data))
	}
	l.taken = min(max(l.taken, f.read), l.sent)
	l.unanswered = 0
	l.ended = l.ended || f.kind == endFrame
	l.changed.Broadcast()
	if f.kind == pingFrame {
		l.send(l.emptyFrame(), nil)
	}
}

// emptyFrame returns the kind for a frame without data. After CloseWrite that repeats the end,
// which has no number by which its loss could be noticed.
func (l *link) emptyFrame() string {
	if l.sealed {
		return endFrame
	}
	return dataFrame
}

func (l *link) Read(p []byte) (n int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.unread) == 0 {
		if l.ended {
			return 0, io.EOF
		}
		if l.err != nil {
			return 0, l.err
		}
		l.changed.Wait()
	}
	for n < len(p) && len(l.unread) > 0 {
		copied := copy(p[n:], l.unread[0])
		n += copied
		l.unread[0] = l.unread[0][copied:]
		if len(l.unread[0]) == 0 {
			l.unread[0] = nil
			l.unread = l.unread[1:]
		}
	}
	l.read += int64(n)
	if l.read-l.reported >= window/4 && l.err == nil {
		l.send(l.emptyFrame(), nil)
	}
	return n, nil
}

// Write splits what is too large for NATS.
func (l *link) Write(p []byte) (n int, err error) {
	most := max(1, l.table.c.nats.MaxPayload()-int64(len(frameHeader))-64)
	l.mu.Lock()
	defer l.mu.Unlock()
	for n < len(p) && l.err == nil {
		if size := int(min(int64(len(p)-n), most, l.taken+window-l.sent)); size > 0 {
			l.send(dataFrame, p[n:n+size])
			n += size
		} else {
			l.changed.Wait()
		}
	}
	return n, l.err
}

func (l *link) CloseWrite() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealed = true
	if l.err == nil {
		l.send(endFrame, nil)
	}
	return l.err
}

func (l *link) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failLocked(net.ErrClosed)
	l.unread = nil
	return nil
}

func (l *link) fail(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failLocked(cause)
}

func (l *link) failLocked(cause error) {
	if l.err != nil {
		return
	}
	l.err = cause
	l.table.remove(l)
	l.changed.Broadcast()
	if l.remote == "" {
		close(l.opened)
	} else if !errors.Is(cause, errReset) && !errors.Is(cause, errGone) {
		l.send(resetFrame, nil)
	}
}

// probe sends a ping if something depends on the link, or if anyway is set. It reports false if the
// link was left alone for being idle.
func (l *link) probe(period time.Duration, anyway bool) bool {
	l.mu.Lock()
	engaged := l.engaged
	l.mu.Unlock()
	anyway = anyway || engaged == nil || engaged()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.remote == "" || l.err != nil:
	case l.unanswered >= missedPings:
		l.failLocked(fmt.Errorf("no answer for %v", missedPings*period))
	case anyway || l.unanswered > 0 || l.sent == l.taken+window:
		l.unanswered++
		l.send(pingFrame, nil)
	default:
		return false
	}
	return true
}
