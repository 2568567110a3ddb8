package kqml

import (
	"math/bits"
	"sync"
)

// readBuffers[i] holds spare buffers of 1<<i bytes. A reader shrinks after each long message, and
// would otherwise allocate four times that message's size to grow again.
var readBuffers [23]sync.Pool

// poolOf returns nil for a size that is not kept.
func poolOf(size int) *sync.Pool {
	i := bits.TrailingZeros(uint(size))
	if i >= len(readBuffers) || size != 1<<i {
		return nil
	}
	return &readBuffers[i]
}

// takeBuffer returns a buffer that may hold anything.
func takeBuffer(size int) []byte {
	if pool := poolOf(size); pool != nil {
		if buf, ok := pool.Get().(*[]byte); ok {
			return *buf
		}
	}
	return make([]byte, size)
}

func recycleBuffer(buf []byte) {
	if pool := poolOf(len(buf)); pool != nil {
		pool.Put(&buf)
	}
}

// marshalBuffers spares Marshal from growing a new one each time.
var marshalBuffers = sync.Pool{New: func() any { return new([]byte) }}
