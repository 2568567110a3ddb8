//go:build !linux

package fsync

import "os"

// Data syncs a file.
func Data(f *os.File) error { return f.Sync() }
