package dispatcher

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/bondkqml/bond/internal/base/fsync"
)

// This file lets a dispatcher tell that its folder has been put back from a backup. Each start
// makes an empty file, and stores when the system says that it was made. Copying can keep a
// file's other times, but not that one.

const sealPrefix = "seal-"

func sealPath(dir, epoch string) string { return filepath.Join(dir, sealPrefix+epoch) }

// makeSeal returns the new seal of a folder, or "" if it cannot have one.
func makeSeal(dir, epoch string) string {
	path := sealPath(dir, epoch)
	if err := fsync.WriteFile(path, nil, 0o600, true); err != nil {
		return ""
	}
	return sealOf(path)
}

// sealOf returns "" if the system does not say when the file was made.
func sealOf(path string) string {
	born, known := creationTime(path)
	if !known {
		return ""
	}
	return filepath.Base(path) + " " + born
}

// findSeals returns the files that earlier starts have left in a folder, and their seals.
func findSeals(dir string) (paths, seals []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), sealPrefix) {
			path := filepath.Join(dir, entry.Name())
			paths = append(paths, path)
			seals = append(seals, sealOf(path))
		}
	}
	return paths, seals, err
}

func removeSeals(paths []string) {
	for _, path := range paths {
		_ = os.Remove(path) // If this fails, the next start tries again.
	}
}
