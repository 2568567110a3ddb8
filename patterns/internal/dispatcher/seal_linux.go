package dispatcher

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// creationTime falls back on the last change of the file's attributes, which is its making unless
// someone has changed its owner or mode.
func creationTime(path string) (born string, known bool) {
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME|unix.STATX_CTIME, &stat); err != nil {
		return "", false
	}
	at := stat.Ctime
	if stat.Mask&unix.STATX_BTIME != 0 {
		at = stat.Btime
	}
	return fmt.Sprintf("%d.%09d", at.Sec, at.Nsec), true
}
