package script

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// ownProgram finds this very program, even if its file has since been replaced.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

// capAddressSpace has the kernel refuse an allocation that would be far past the limit
// before the watchdog could see it. The slack is for the heap's 64 MiB steps, for holes
// in it, and for threads.
func capAddressSpace(memory int) {
	var pages int
	text, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(text), &pages); err == nil {
		size := uint64(pages)*uint64(os.Getpagesize()) + 2*uint64(memory) + 256<<20
		// This fails if the limit is lower already.
		_ = unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: size, Max: size})
	}
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
}
