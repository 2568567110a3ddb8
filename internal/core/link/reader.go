package link

import (
	"context"
	"errors"
	"io"
	"runtime"
	"time"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/kqml"
)

// A Receiver takes what comes by one link. Its methods are called one at a time, by the link's
// reader. It may gather the work that messages cause into a batch.
type Receiver interface {
	// Receive takes a message.
	Receive(r *Reader, m kqml.Message)
	// Malformed takes text that is not a message.
	Malformed(r *Reader, fault *kqml.SyntaxError)

	// HasBatch reports whether Flush or Serve has anything to do.
	HasBatch() bool
	// Flush leaves the batch to other goroutines, before the reader reads or waits.
	Flush(r *Reader)
	// Serve is called in place of Flush when no more bytes seem to be waiting, and may do the batch's
	// work itself. If that blocks, it calls relieve, which starts another reader, and reports false.
	Serve(relieve func()) (stillReader bool)

	// End is called when nothing more will come.
	End()
}

// A Reader is the state of the goroutine that reads a link.
type Reader struct {
	link     *Link
	receiver Receiver
	in       io.Reader
	messages *kqml.Reader

	reserved  int  // This is what the kqml.Reader has from the budget.
	streaming bool // More bytes are probably waiting.

	// These count what the last read brought. The link's counters get them once it is known what to leave out.
	received, leftOut, bytes int64

	partial partialMessage
}

// A partialMessage is how a message that has begun is coming along. Without a bound on that, a few
// clients could keep the memory budget to themselves.
type partialMessage struct {
	arrived int           // This counts bytes since it last made progress.
	waited  time.Duration // Time in which this end was not reading does not count.
	overdue *time.Timer
}

func newReader(l *Link, receiver Receiver) *Reader {
	r := &Reader{link: l, receiver: receiver, in: transport.RefuseWeb(l.conn)}
	r.messages = kqml.NewReader((*source)(r))
	r.messages.MaxSize = l.table.config.MessageSize
	r.messages.MaxDepth = l.table.config.Nesting
	r.messages.Reserve = r.reserve
	return r
}

// Messages returns the reader that has just read a message, or failed to.
func (r *Reader) Messages() *kqml.Reader { return r.messages }

// Streaming reports whether more bytes are probably waiting, so that handlers had better run
// beside the reader.
func (r *Reader) Streaming() bool { return r.streaming }

// Count notes that the message in hand is a real one, and not a greeting or a heartbeat.
func (r *Reader) Count() { r.received++ }

// LeaveOut takes the message in hand out of the traffic, after Count.
func (r *Reader) LeaveOut(m kqml.Message) {
	r.leftOut++
	r.bytes -= int64(len(m.String()) + len("\n"))
}

func (r *Reader) reserve(n int) error {
	config := &r.link.table.config
	if r.reserved+n <= budget.Allowance {
		config.Memory.Force(n)
	} else if !config.Memory.Reserve(n) {
		return failure.NoMemory(config.Memory.Limit())
	}
	r.reserved += n
	if n > budget.Allowance {
		config.Memory.Allocating(r.reserved)
	}
	return nil
}

// errUsedUp takes control out of the kqml.Reader before any handler runs, so that another
// goroutine can go on with it.
var errUsedUp = errors.New("the messages in hand are used up")

// run reads until the stream ends, or until this goroutine is stuck in a handler and another has
// taken over.
func (r *Reader) run() {
	relieve := func() { go r.run() }
	for {
		m, err := r.messages.Read()
		if err == nil {
			r.receiver.Receive(r, m)
			if r.link.refusals.Load() >= refusalsPerPause {
				r.receiver.Flush(r)
				r.link.pauseAfterRefusals()
			}
			continue
		}
		if err == errUsedUp { //nolint:errorlint // It is our own, and is never wrapped.
			if !r.receiver.Serve(relieve) {
				return
			}
			continue
		}
		if fault, ok := errors.AsType[*kqml.SyntaxError](err); ok {
			r.receiver.Malformed(r, fault)
			continue
		}
		if !errors.Is(err, transport.ErrFrameEnd) {
			r.receiver.End()
			r.link.table.config.Memory.Release(r.reserved)
			r.link.endReading(err)
			return
		}
	}
}

// A source is a Reader as the kqml.Reader sees it.
type source Reader

// Read is called when the messages in hand are used up. It is where the link waits, for its
// handlers and for its own replies to leave.
func (s *source) Read(p []byte) (int, error) {
	r := (*Reader)(s)
	l := r.link
	l.counters.bytesIn.Add(r.bytes)
	r.bytes = 0
	if r.received > 0 {
		l.counters.messagesIn.Add(r.received - r.leftOut)
		r.received, r.leftOut = 0, 0
		r.partial.restart()
	}
	if !r.streaming && r.receiver.HasBatch() {
		return 0, errUsedUp
	}
	r.receiver.Flush(r)
	if r.streaming && l.table.Places() >= Crowd {
		runtime.Gosched() // Go would give each of a crowd 10 ms in turn.
	}
	r.awaitOwnReplies()

	l.heartbeat.reads.Add(1)
	defer l.heartbeat.reads.Add(1)
	n, err := r.readInTime(p)
	r.bytes = int64(n)
	r.streaming = n == len(p)
	return n, err
}

// awaitOwnReplies reads no more from a link that does not read what it is sent.
func (r *Reader) awaitOwnReplies() {
	config := &r.link.table.config
	limit := config.Queue
	if r.link.Peer() != "" {
		// Two peers that both stopped reading would wait for each other. Only failures can fill
		// a queue this far.
		limit = 3*config.Queue + config.MessageSize
	}
	_ = r.link.out.awaitRoom(context.Background(), limit) // A stall closes the link, and so ends the wait.
}

func (p *partialMessage) restart() {
	p.arrived = 0
	p.waited = 0
}

// readInTime gives up on a socket's message that has begun and makes too little progress.
func (r *Reader) readInTime(p []byte) (int, error) {
	partial := &r.partial
	unfinished := r.messages.Unfinished()
	if !unfinished || partial.arrived >= budget.Allowance {
		partial.restart()
	}
	if !unfinished || !r.link.socket {
		return r.in.Read(p)
	}
	left := r.link.table.config.Unfinished - partial.waited
	if partial.overdue == nil {
		partial.overdue = time.AfterFunc(left, r.link.owner.TooSlow)
	} else {
		partial.overdue.Reset(left)
	}
	began := time.Now()
	n, err := r.in.Read(p)
	partial.overdue.Stop()
	partial.arrived += n
	partial.waited += time.Since(began)
	return n, err
}
