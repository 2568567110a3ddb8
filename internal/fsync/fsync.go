// Package fsync makes changes to directories last.
package fsync

import "os"

// Directories syncs the entries of each, on systems that can.
func Directories(paths ...string) {
	for _, path := range paths {
		if d, err := os.Open(path); err == nil {
			_, _ = d.Sync(), d.Close()
		}
	}
}
