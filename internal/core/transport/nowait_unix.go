//go:build unix

package transport

import (
	"net"
	"syscall"
)

// NoWait returns a function that writes as much to conn as the kernel takes at
// once, or nil if conn cannot do that. It reports no errors: the next ordinary
// write meets them. Calls must not overlap with each other or with writes.
func NoWait(conn Conn) func(p []byte) int {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	var data []byte
	var n int
	write := func(fd uintptr) bool {
		n, _ = syscall.Write(int(fd), data)
		return true
	}
	return func(p []byte) int {
		data, n = p, 0
		_ = raw.Write(write)
		data = nil
		return max(n, 0)
	}
}
