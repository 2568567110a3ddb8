package is

import (
	"runtime/metrics"
	"testing"
)

// Frugal ends the test if f allocates more than the given bytes. What other goroutines
// allocate meanwhile counts too, so leave a wide margin.
func Frugal(t testing.TB, bytes int, f func()) {
	t.Helper()
	before := allocated()
	f()
	if used := allocated() - before; used > uint64(bytes) {
		t.Fatalf("allocated %d bytes, and %d should do", used, bytes)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
