package store

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/service/fault"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

func (f *file) apply(changes []Change) error { return f.commit(changes, policyFor(changes)) }

// commit makes all the changes or none. It reorders them.
func (f *file) commit(changes []Change, policy limitPolicy) error {
	if err := f.undoFailedCommit(); err != nil {
		return err
	}
	// bbolt splits pages only at commit, so many keys out of order cost a square.
	slices.SortStableFunc(changes, func(a, b Change) int {
		return cmp.Or(strings.Compare(a.Bucket, b.Bucket), strings.Compare(a.Key, b.Key))
	})
	var mayHaveWritten bool
	err := f.guarded(func() error {
		err := update(f.db, func(tx *bbolt.Tx) error {
			err := f.stage(tx, changes, policy)
			mayHaveWritten = err == nil
			return err
		})
		if errors.Is(err, bolterrors.ErrMaxSizeReached) {
			mayHaveWritten = false
		}
		if err != nil {
			return err
		}
		return f.publish()
	})
	if err != nil && mayHaveWritten {
		f.failed = true
		_ = f.undoFailedCommit() // If this fails too, the next commit tries again.
	}
	return err
}

// undoFailedCommit goes back to the last commit that succeeded. When only the last sync fails,
// bbolt reports an error but goes on from the failed commit, which the disk may or may not have.
// So this writes the good meta over that commit's, and has bbolt read the file afresh.
func (f *file) undoFailedCommit() error {
	if !f.failed {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reopenErr == nil {
		number := (f.synced.commit() + 1) % 2
		restored := f.synced
		native.PutUint64(restored[:], number)
		if _, err := f.raw.WriteAt(restored[:], int64(number)*int64(f.pageSize)); err != nil {
			return f.explain(err)
		}
		if err := f.raw.Sync(); err != nil {
			return f.explain(err)
		}
		_ = f.db.Close() // Everything is synced, and reopening tells whether the file can be used.
	}
	f.reopenErr = f.reopen()
	f.failed = f.reopenErr != nil
	return f.reopenErr
}

func (f *file) reopen() error {
	if err := f.openBolt(bbolt.Options{}); err != nil {
		return err
	}
	err := f.guarded(func() error {
		newest, err := newestMeta(f.mapping(2))
		if err == nil && newest.commit() != f.synced.commit() {
			return fault.Errorf(ErrInUse, "another executable has written to %s", f.path)
		}
		return err
	})
	if err != nil {
		_ = f.db.Close() // The first error is the one to report.
	}
	return err
}
