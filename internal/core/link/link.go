package link

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/transport"
)

// An Owner holds whatever else belongs to a link, and is told of its end.
type Owner interface {
	// Describe names the link in errors and logs.
	Describe() string

	// Broken and then Closed are called once each.
	Broken(cause error)
	Closed()

	// TooSlow is called when a message has stayed unfinished for too long. There is no telling where
	// the next one starts, so the owner must close the link.
	TooSlow()
}

// A Link is one connection. It is safe for concurrent use.
//
// It ends in two steps. It breaks when nothing more can come in, and it closes when nothing more
// can go out. Between the two, a client that has shut down only its sending side gets its answers.
type Link struct {
	table  *Table
	owner  Owner
	id     uint64
	conn   transport.Conn
	socket bool

	out       outbox
	heartbeat heartbeat
	counters  counters
	peer      atomic.Pointer[string]

	isBroken  atomic.Bool
	breakOnce sync.Once
	cause     error // This is set before isBroken.
	broken    chan struct{}
	closeOnce sync.Once
	closed    chan struct{}

	backlog  atomic.Int64  // This counts the bytes that it has in objects' queues.
	owed     atomic.Int64  // This counts its questions that are not yet answered.
	caughtUp chan struct{} // This nudges the reader when either has fallen.
	refusals atomic.Int32  // These are the requests that found no room since the reader last paused.
}

// New makes a link of conn, on which text can be queued at once. A socket's other end must finish
// each message in good time. That of a console, a child's pipes or a cluster need not.
func (t *Table) New(conn transport.Conn, socket bool, owner Owner) *Link {
	l := &Link{
		table:    t,
		owner:    owner,
		conn:     conn,
		socket:   socket,
		broken:   make(chan struct{}),
		closed:   make(chan struct{}),
		caughtUp: make(chan struct{}, 1),
	}
	l.out.init(l)
	return l
}

// Run starts the link's writer and its reader, after [Table.Add].
func (l *Link) Run(receiver Receiver) {
	go func() {
		defer l.table.goroutines.Done()
		l.out.write()
	}()
	go newReader(l, receiver).run()
}

// ID tells the link from all others of its table. Later links have higher ones.
func (l *Link) ID() uint64 { return l.id }

// Owner returns what the link was made with.
func (l *Link) Owner() Owner { return l.owner }

// Peer returns the name of the Bond executable at the other end, or "" if there is none.
func (l *Link) Peer() string {
	if name := l.peer.Load(); name != nil {
		return *name
	}
	return ""
}

// SetPeer says that a Bond executable is at the other end. Unlike a client, that never shuts
// down only its sending side, and it may itself be waiting for this end to read.
func (l *Link) SetPeer(name string) { l.peer.Store(&name) }

// IsBroken reports whether nothing more can come in.
func (l *Link) IsBroken() bool { return l.isBroken.Load() }

// IsClosed reports whether nothing more can go out.
func (l *Link) IsClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

// Cause says why a link is broken.
func (l *Link) Cause() error { return l.cause }

// BrokenError is the error for using a link that is broken.
func (l *Link) BrokenError() error {
	return failure.Unreachable.Errorf("the link to %s is broken: %v", l.owner.Describe(), l.cause)
}

func (l *Link) breakOff(cause error) {
	l.breakOnce.Do(func() {
		l.cause = cause
		l.isBroken.Store(true)
		close(l.broken)
		l.owner.Broken(cause)
	})
}

// Abort closes the link at once, dropping what is queued.
func (l *Link) Abort(cause error) {
	l.breakOff(cause)
	l.closeOnce.Do(func() {
		close(l.closed)
		_ = l.conn.Close() // Nothing can be done about a failure.
		l.out.drop()
		l.heartbeat.stop()
		l.owner.Closed()
	})
}

// Finish breaks the link, sends what is queued and then shuts down the sending side. The link
// closes when the other end does, because closing first could destroy replies that it has not read.
func (l *Link) Finish(cause error) {
	l.breakOff(cause)
	l.out.seal()
}

// Close is Finish, but aborts the link if it has not closed within the limit for draining.
func (l *Link) Close(cause error) {
	l.Finish(cause)
	time.AfterFunc(l.table.config.Drain, func() { l.Abort(cause) })
}

// endReading is called by whichever goroutine is the reader when the stream ends.
func (l *Link) endReading(err error) {
	defer l.table.goroutines.Done()
	defer l.table.remove(l)
	if errors.Is(err, io.EOF) {
		l.breakOff(errors.New("the other end closed it"))
		l.linger()
	}
	l.Abort(transport.Plain(err))
}

// linger answers what a client asked before it stopped sending.
func (l *Link) linger() {
	limit := time.NewTimer(l.table.config.Wait)
	defer limit.Stop()
	for l.Peer() == "" && (l.backlog.Load() > 0 || l.Owes()) {
		select {
		case <-l.caughtUp:
		case <-limit.C:
			return
		case <-l.closed:
			return
		}
	}
	l.out.seal()
	select {
	case <-l.out.flushed:
	case <-limit.C:
	case <-l.closed:
	}
}
