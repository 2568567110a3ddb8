package child

import "syscall"

// Pdeathsig covers a parent that is killed outright.
func groupLeader() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
