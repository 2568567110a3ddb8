package fsync

import (
	"os"
	"syscall"
)

// Data syncs a file, but not the time of its last change.
func Data(f *os.File) error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(f.Fd())))
}
