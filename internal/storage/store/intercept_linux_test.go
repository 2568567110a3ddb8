package store_test

import (
	"errors"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A diskCall is a write, a truncation or a sync that waits to be let through.
type diskCall struct {
	number int
	fd     int
	offset uint64 // of a write
}

func (c diskCall) isSync() bool { return c.number == unix.SYS_FSYNC || c.number == unix.SYS_FDATASYNC }

// These are the kernel's seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id         uint64
		_, _       uint32 // pid and flags
		number     int32
		_          uint32 // architecture
		_          uint64 // instruction pointer
		parameters [6]uint64
	}
	response struct {
		id    uint64
		_     int64 // the result
		errno int32
		flags uint32
	}
)

// interceptDiskCalls has decide see each diskCall of this process, one at a time, until the process
// ends. bbolt has no hook for its own calls, so this asks the kernel, as seccomp_unotify(2)
// describes. A call fails with the error that decide returns. A sync is never really made.
func interceptDiskCalls(decide func(diskCall) syscall.Errno) error {
	numbers := []uint32{unix.SYS_PWRITE64, unix.SYS_FTRUNCATE, unix.SYS_FSYNC, unix.SYS_FDATASYNC}
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for i, number := range numbers {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jt: uint8(len(numbers) - i)})
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC |
		unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	go answerDiskCalls(listener, decide)
	return nil
}

func answerDiskCalls(listener uintptr, decide func(diskCall) syscall.Errno) {
	for {
		var n notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n)))
		if errors.Is(errno, unix.EINTR) || errors.Is(errno, unix.ENOENT) {
			continue // a signal came, and the call is made again
		}
		if errno != 0 {
			panic(errno)
		}
		call := diskCall{number: int(n.number), fd: int(n.parameters[0]), offset: n.parameters[3]}
		r := response{id: n.id, errno: -int32(decide(call))}
		if r.errno == 0 && !call.isSync() {
			r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		for errno = unix.EINTR; errors.Is(errno, unix.EINTR); {
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
		}
	}
}
