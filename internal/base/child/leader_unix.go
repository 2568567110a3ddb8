//go:build unix && !linux

package child

import (
	"os"
	"syscall"
)

func groupLeader() *syscall.SysProcAttr       { return &syscall.SysProcAttr{Setpgid: true} }
func tie(*os.Process) (untie func(), _ error) { return func() {}, nil }
