//go:build !unix

package transport

// NoWait returns nil: writing without waiting needs a Unix socket call.
func NoWait(Conn) func(p []byte) int { return nil }
