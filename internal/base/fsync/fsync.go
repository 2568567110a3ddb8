// Package fsync makes changes to files and directories last.
package fsync

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// Directory syncs the entries of a directory. It is no error if the system or the file
// system has no way to do so.
func Directory(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	d, err := os.Open(path)
	if err != nil {
		return err
	}
	defer d.Close()
	err = d.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// MkdirAll is [os.MkdirAll], but syncs the entry of each directory that it makes.
func MkdirAll(path string, mode os.FileMode) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) || parent == path {
		return os.MkdirAll(path, mode)
	}
	if err := MkdirAll(parent, mode); err != nil {
		return err
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	if err := Directory(parent); err != nil {
		_ = os.Remove(path) // so that the next try syncs it again
		return err
	}
	return nil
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
	if err != nil {
		return err
	}
	return Directory(filepath.Dir(path))
}
