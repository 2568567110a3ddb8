package kqml

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// readBuffers[i] holds spare buffers of 1<<i bytes. A reader shrinks after each long message, and
// would otherwise allocate four times that message's size to grow again.
var readBuffers [23]bufferPool

// maxSpares bounds each pool. A spare is outside every reader's budget, so a crowd of readers must not
// leave all the buffers that it has outgrown.
const maxSpares = 4

type bufferPool struct {
	spares  sync.Pool
	offered atomic.Int64 // offered is at least the number of spares, since the collector may take some.
}

// poolOf returns nil for a size that is not kept.
func poolOf(size int) *bufferPool {
	i := bits.TrailingZeros(uint(size))
	if i >= len(readBuffers) || size != 1<<i {
		return nil
	}
	return &readBuffers[i]
}

// takeBuffer returns a buffer that may hold anything.
func takeBuffer(size int) []byte {
	pool := poolOf(size)
	if pool == nil {
		return make([]byte, size)
	}
	buf, ok := pool.spares.Get().(*[]byte)
	if !ok {
		pool.offered.Store(0)
		return make([]byte, size)
	}
	pool.offered.Add(-1)
	return *buf
}

func recycleBuffer(buf []byte) {
	pool := poolOf(len(buf))
	if pool == nil || pool.offered.Load() >= maxSpares {
		return
	}
	pool.offered.Add(1)
	pool.spares.Put(&buf)
}

// marshalBuffers spares Marshal from growing a new one each time.
var marshalBuffers = sync.Pool{New: func() any { return new([]byte) }}
