package object

import (
	"context"
	"fmt"
	"math"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/transport"
)

// A chunk is a piece of a link's queue. Queues are made of chunks so that
// they grow without copying and an idle link holds no buffer.
type chunk struct {
	used int
	data [allowance - 8]byte
}

const (
	chunkSize = len(chunk{}.data)
	// chunksPerWrite keeps one write short enough to show a slow link's progress.
	chunksPerWrite = 8
	unlimited      = math.MaxInt
)

// An outbox is the queue of a link. Anyone may put; the link's writer sends
// whatever has gathered in one write.
type outbox struct {
	link    *Link
	wake    chan struct{}
	flushed chan struct{} // closed when the writer has ended
	lagging atomic.Bool   // a reply gave up waiting for room
	size    atomic.Int64  // bytes queued or being written; changed under mu

	mu     sync.Mutex
	chunks []*chunk
	parked bool
	noWait func([]byte) int // nil if the connection cannot write without waiting
	sealed bool             // nothing more may be put
	room   blocking.Signal
	writes uint64
	stall  *time.Timer // runs while the queue is full

	messages, bytes int64 // ever accepted
}

func (o *outbox) init(l *Link) {
	o.link, o.wake, o.flushed = l, make(chan struct{}, 1), make(chan struct{})
	o.noWait = transport.NoWait(l.conn)
}

func (o *outbox) empty() bool { return o.size.Load() == 0 }

// put queues text unless limit bytes are queued or the budget is spent. Then it
// returns a channel that is closed when it is worth trying again.
func (o *outbox) put(text []byte, limit int) (room <-chan struct{}, err error) {
	e := o.link.exe
	o.mu.Lock()
	defer o.mu.Unlock()
	size := int(o.size.Load())
	if o.sealed {
		return nil, o.link.brokenError()
	}
	if size >= limit || !o.reserve(len(text), limit == unlimited || size+len(text) <= chunkSize) {
		if size == 0 { // nothing here will make room
			return nil, e.memory.refusal()
		}
		o.watchForStall()
		return o.room.Next(), nil
	}
	o.append(text)
	o.count(text)
	if size+len(text) >= e.limits.Queue {
		o.watchForStall()
	}
	o.wakeWriter()
	return nil, nil
}

// chat queues a greeting or heartbeat, which does not count as a message.
func (o *outbox) chat(text []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.sealed {
		o.bytes += int64(len(text))
		o.queuePastLimits(text)
	}
}

func (o *outbox) queuePastLimits(text []byte) {
	o.reserve(len(text), true)
	o.append(text)
	o.wakeWriter()
}

func (o *outbox) count(text []byte) {
	o.messages++
	o.bytes += int64(len(text))
}

func (o *outbox) append(text []byte) {
	o.size.Add(int64(len(text)))
	for len(text) > 0 {
		if o.spare() == 0 {
			o.chunks = append(o.chunks, o.link.exe.chunks.Get().(*chunk))
		}
		c := o.chunks[len(o.chunks)-1]
		n := copy(c.data[c.used:], text)
		c.used, text = c.used+n, text[n:]
	}
}

// writeNow sends a short message from the caller's goroutine if the link is
// idle, which saves waking the writer. It suits a lone question or answer;
// anything busier gains more from sharing writes. It never waits for the other
// end: what the kernel does not take is queued.
func (o *outbox) writeNow(text []byte) bool {
	if o.noWait == nil || len(text) > chunkSize || !o.empty() {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.parked || o.sealed {
		return false
	}
	o.count(text)
	if rest := text[o.noWait(text):]; len(rest) > 0 {
		o.queuePastLimits(rest)
	}
	return true
}

func (o *outbox) spare() int {
	if len(o.chunks) == 0 {
		return 0
	}
	return chunkSize - o.chunks[len(o.chunks)-1].used
}

// reserve charges the budget for the chunks that n more bytes need.
func (o *outbox) reserve(n int, pastBudget bool) bool {
	if n -= o.spare(); n <= 0 {
		return true
	}
	bytes := (n + chunkSize - 1) / chunkSize * chunkSize
	if pastBudget {
		o.link.exe.memory.force(bytes)
		return true
	}
	return o.link.exe.memory.reserve(bytes)
}

func (o *outbox) wakeWriter() {
	if o.parked {
		o.parked = false
		o.wake <- struct{}{}
	}
}

func (o *outbox) putWhenRoom(ctx context.Context, text []byte, limit int) error {
	for {
		room, err := o.put(text, limit)
		if room == nil {
			return err
		}
		select {
		case <-room:
		case <-ctx.Done():
			return waitError(ctx, "room on the link to "+o.link.describe())
		}
	}
}

// full reports whether limit bytes are queued, or more than the allowance while
// the budget is spent.
func (o *outbox) full(limit int) bool {
	size := int(o.size.Load())
	return size >= limit || size > chunkSize && o.link.exe.memory.spent()
}

// awaitRoom blocks while the queue is full. A stall closes the link and so ends
// the wait.
func (o *outbox) awaitRoom(limit int) { _ = o.awaitRoomUntil(context.Background(), limit) }

func (o *outbox) awaitRoomUntil(ctx context.Context, limit int) error {
	for o.full(limit) {
		o.mu.Lock()
		if o.sealed || !o.full(limit) {
			o.mu.Unlock()
			break
		}
		if o.full(o.link.exe.limits.Queue) {
			o.watchForStall()
		}
		room := o.room.Next()
		o.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return waitError(ctx, "room on the link to "+o.link.describe())
		}
	}
	return nil
}

func (o *outbox) watchForStall() {
	if o.stall != nil {
		return
	}
	e, writes := o.link.exe, o.writes
	o.stall = time.AfterFunc(e.limits.Stall, func() {
		o.mu.Lock()
		stalled := o.writes == writes && !o.empty()
		o.mu.Unlock()
		if stalled {
			e.warn("closing a link that takes no bytes", "link", o.link.describe())
			o.link.abort(fmt.Errorf("it took no bytes for %v while its queue was full", e.limits.Stall))
		}
	})
}

// write is the link's writer.
func (o *outbox) write() {
	defer close(o.flushed)
	var batch []*chunk
	var pieces [chunksPerWrite][]byte
	var buffers net.Buffers
	for {
		if batch = o.take(batch[:0]); len(batch) == 0 {
			_ = o.link.conn.CloseWrite() // the reader sees to the rest
			return
		}
		buffers = pieces[:0]
		for _, c := range batch {
			buffers = append(buffers, c.data[:c.used])
		}
		var err error
		if len(buffers) == 1 {
			_, err = o.link.conn.Write(buffers[0])
		} else {
			_, err = buffers.WriteTo(o.link.conn)
		}
		if o.written(batch); err != nil {
			o.link.abort(err)
			return
		}
	}
}

// take waits for chunks to write. It returns none once sealed and empty.
func (o *outbox) take(batch []*chunk) []*chunk {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.chunks) == 0 && !o.sealed {
		o.parked = true
		o.mu.Unlock()
		<-o.wake
		runtime.Gosched() // lets other callers add to this write
		o.mu.Lock()
	}
	n := min(len(o.chunks), chunksPerWrite)
	batch = append(batch, o.chunks[:n]...)
	if clear(o.chunks[:n]); n == len(o.chunks) {
		o.chunks = o.chunks[:0]
	} else {
		o.chunks = o.chunks[n:]
	}
	return batch
}

func (o *outbox) written(batch []*chunk) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.free(batch)
	o.writes++
	limit := o.link.exe.limits.Queue
	if o.stall != nil {
		o.stall.Stop()
		if o.stall = nil; o.full(limit) {
			o.watchForStall()
		}
	}
	if o.lagging.Load() && !o.full(limit) {
		o.lagging.Store(false)
	}
	o.room.Raise()
}

func (o *outbox) free(chunks []*chunk) {
	e := o.link.exe
	for _, c := range chunks {
		o.size.Add(int64(-c.used))
		c.used = 0
		e.chunks.Put(c)
	}
	e.memory.release(len(chunks) * chunkSize)
	clear(chunks)
}

// seal lets the writer end once it has sent what is queued. The link is broken.
func (o *outbox) seal() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sealed = true
	o.wakeWriter()
	o.room.Raise()
}

func (o *outbox) drop() {
	o.seal()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.free(o.chunks)
	if o.chunks = nil; o.stall != nil {
		o.stall.Stop()
	}
}
