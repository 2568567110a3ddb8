//go:build unix

package script

import (
	"syscall"
	"time"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // without it, the parent's patience still holds
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
