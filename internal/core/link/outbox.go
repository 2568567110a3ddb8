package link

import (
	"context"
	"fmt"
	"math"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/transport"
)

// A chunk is a piece of a link's queue. Queues are made of chunks so that
// they grow without copying and an idle link holds no buffer.
type chunk struct {
	used int
	data [budget.Allowance - 8]byte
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
	flushed chan struct{} // This is closed when the writer has ended.
	lagging atomic.Bool   // A reply has given up waiting for room.
	size    atomic.Int64  // This counts the bytes that are queued or being written. It changes under mu.

	mu     sync.Mutex
	chunks []*chunk
	parked bool
	noWait func([]byte) int // This is nil if the connection cannot write without waiting.
	sealed bool             // Nothing more may be put.
	room   blocking.Signal
	writes uint64
	stall  *time.Timer // This runs while the queue is full.

	messages, bytes int64
}

func (o *outbox) init(l *Link) {
	o.link = l
	o.wake = make(chan struct{}, 1)
	o.flushed = make(chan struct{})
	o.noWait = transport.NoWait(l.conn)
}

func (o *outbox) config() *Config { return &o.link.table.config }

// accepted returns all that has ever been queued.
func (o *outbox) accepted() (messages, bytes int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.messages, o.bytes
}

func (o *outbox) empty() bool { return o.size.Load() == 0 }

// put queues text unless limit bytes are queued or the budget is spent. Then it
// returns a channel that is closed when it is worth trying again.
func (o *outbox) put(text []byte, limit int) (room <-chan struct{}, err error) {
	config := o.config()
	o.mu.Lock()
	defer o.mu.Unlock()
	size := int(o.size.Load())
	if o.sealed {
		return nil, o.link.BrokenError()
	}
	pastBudget := limit == unlimited || size+len(text) <= chunkSize
	if size >= limit || !o.reserve(len(text), pastBudget) {
		if size == 0 { // Nothing here will make room.
			return nil, failure.NoMemory(config.Memory.Limit())
		}
		o.watchForStall()
		return o.room.Next(), nil
	}
	o.append(text)
	o.count(text)
	if size+len(text) >= config.Queue {
		o.watchForStall()
	}
	o.wakeWriter()
	return nil, nil
}

// putUncounted queues a greeting or heartbeat, which does not count as a message.
func (o *outbox) putUncounted(text []byte) {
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
			o.chunks = append(o.chunks, o.link.table.chunks.Get().(*chunk))
		}
		c := o.chunks[len(o.chunks)-1]
		n := copy(c.data[c.used:], text)
		c.used, text = c.used+n, text[n:]
	}
}

// writeNow sends a short message from the caller's goroutine if the link is idle. It never waits
// for the other end, because what the kernel does not take is queued.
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
	n -= o.spare()
	if n <= 0 {
		return true
	}
	bytes := (n + chunkSize - 1) / chunkSize * chunkSize
	if pastBudget {
		o.config().Memory.Force(bytes)
		return true
	}
	return o.config().Memory.Reserve(bytes)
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
			return o.interrupted(ctx)
		}
	}
}

// full reports whether limit bytes are queued, or more than the allowance while
// the budget is spent.
func (o *outbox) full(limit int) bool {
	size := int(o.size.Load())
	return size >= limit || size > chunkSize && o.config().Memory.Spent()
}

func (o *outbox) interrupted(ctx context.Context) error {
	return failure.Interrupted(ctx, "room on the link to "+o.link.owner.Describe())
}

// awaitRoom blocks while the queue is full. A stall closes the link, and so ends the wait.
func (o *outbox) awaitRoom(ctx context.Context, limit int) error {
	for o.full(limit) {
		o.mu.Lock()
		if o.sealed || !o.full(limit) {
			o.mu.Unlock()
			break
		}
		if o.full(o.config().Queue) {
			o.watchForStall()
		}
		room := o.room.Next()
		o.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return o.interrupted(ctx)
		}
	}
	return nil
}

func (o *outbox) watchForStall() {
	if o.stall != nil {
		return
	}
	config := o.config()
	writes := o.writes
	o.stall = time.AfterFunc(config.Stall, func() {
		o.mu.Lock()
		stalled := o.writes == writes && !o.empty()
		o.mu.Unlock()
		if stalled {
			config.Warn("closing a link that takes no bytes", "link", o.link.owner.Describe())
			o.link.Abort(fmt.Errorf("it took no bytes for %v while its queue was full", config.Stall))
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
		batch = o.take(batch[:0])
		if len(batch) == 0 {
			_ = o.link.conn.CloseWrite() // The reader sees to the rest.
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
		if err != nil {
			// The link is closed before the batch is freed. Otherwise a caller
			// who waits for room would take it, for a message that cannot leave.
			o.link.Abort(err)
			o.written(batch)
			return
		}
		o.written(batch)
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
		runtime.Gosched() // This lets other callers add to the write.
		o.mu.Lock()
	}
	n := min(len(o.chunks), chunksPerWrite)
	batch = append(batch, o.chunks[:n]...)
	clear(o.chunks[:n])
	if n == len(o.chunks) {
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
	limit := o.config().Queue
	if o.stall != nil {
		o.stall.Stop()
		o.stall = nil
		if o.full(limit) {
			o.watchForStall()
		}
	}
	if o.lagging.Load() && !o.full(limit) {
		o.lagging.Store(false)
	}
	o.room.Raise()
}

func (o *outbox) free(chunks []*chunk) {
	for _, c := range chunks {
		o.size.Add(int64(-c.used))
		c.used = 0
		o.link.table.chunks.Put(c)
	}
	o.config().Memory.Release(len(chunks) * chunkSize)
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
	o.chunks = nil
	if o.stall != nil {
		o.stall.Stop()
	}
}
