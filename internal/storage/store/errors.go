package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// A damage says what is wrong in the file. explain makes an [ErrDamaged] of it.
type damage string

func (d damage) Error() string { return string(d) }

func damagef(format string, args ...any) error { return damage(fmt.Sprintf(format, args...)) }

// errTooShort is the cause when bbolt refuses a file that lacks its first two pages.
var errTooShort = errors.New("the file is too short")

// guarded runs a use of bbolt, which meets a damaged page with a panic or a
// memory fault.
func (f *file) guarded(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fault.Errorf(ErrDamaged, "%s is damaged: %v", f.path, cause)
		}
	}()
	return f.explain(use())
}

// explain gives an error one of the codes of this package.
func (f *file) explain(err error) error {
	is := func(causes ...error) bool {
		return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
	}
	_, coded := errors.AsType[object.Code](err)
	_, damaged := errors.AsType[damage](err)
	switch {
	case err == nil || coded:
		return err
	case damaged, is(bolterrors.ErrIncompatibleValue):
		return fault.Errorf(ErrDamaged, "%s is damaged: %v", f.path, err)
	case is(bolterrors.ErrMaxSizeReached):
		return fault.Errorf(ErrFull, "the store is full, and nothing was written: the limit for %s is %d bytes", f.path, f.maxSize)
	case is(syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG):
		return fault.Errorf(ErrFull, "the disk is full, and nothing was written to %s: %v", f.path, err)
	case is(bolterrors.ErrTimeout):
		return fault.Errorf(ErrInUse, "the directory %s is in use by another executable", filepath.Dir(f.path))
	case is(bolterrors.ErrDatabaseNotOpen):
		return errClosed
	case is(bolterrors.ErrInvalid, bolterrors.ErrChecksum, bolterrors.ErrVersionMismatch, errTooShort):
		return fault.Errorf(ErrDamaged, "%s is damaged, or is not a store: %v", f.path, err)
	}
	return fault.Errorf(ErrDisk, "cannot use %s: %v", f.path, err)
}
