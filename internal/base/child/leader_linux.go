package child

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Pdeathsig covers the program itself until it has been tied.
func groupLeader() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// tie has the kernel kill the leader's group when this process ends, however it does.
//
// It holds both ends of a pipe. Closing either is an event for the other, and each is set
// to report its events to the group, with SIGKILL in place of SIGIO. So untie kills too.
func tie(leader *os.Process) (untie func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, fmt.Errorf("cannot make a pipe: %w", err)
	}
	for _, end := range ends {
		// These fail if the group has ended already, or in a sandbox that lacks them.
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETOWN, -leader.Pid)
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETSIG, int(unix.SIGKILL))
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC)
	}
	return func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) }, nil
}
