//go:build unix && !linux

package dispatcher

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// creationTime goes by the last change of the file's attributes, which is its making unless someone has
// changed its owner or mode.
func creationTime(path string) (born string, known bool) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return "", false
	}
	return fmt.Sprintf("%d.%09d", stat.Ctim.Sec, stat.Ctim.Nsec), true
}
