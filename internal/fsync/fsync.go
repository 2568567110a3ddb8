// Package fsync makes changes to files and directories last.
package fsync

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Directories syncs the entries of each, on systems that can.
func Directories(paths ...string) {
	for _, path := range paths {
		if d, err := os.Open(path); err == nil {
			_, _ = d.Sync(), d.Close()
		}
	}
}

// WriteFile writes a file wholly or not at all.
func WriteFile(path string, text []byte, mode os.FileMode, replace bool) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if replace {
		err = os.Rename(draft.Name(), path)
	} else if err = os.Link(draft.Name(), path); errors.Is(err, os.ErrExist) {
		err = fmt.Errorf("%s: %w, and is left as it is", path, os.ErrExist)
	}
	Directories(filepath.Dir(path))
	return err
}
