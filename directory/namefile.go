package directory

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
)

// This file keeps a nameTable on disk, in a store of its own. Keys are folded.
const (
	nameFileFolder = "directory"

	// A file has the first format until it records a family, which is all that the second adds.
	firstFormat    = 1
	nameFileFormat = 2

	// formatBucket has the version of this layout under formatKey, as a decimal number.
	formatBucket = "directory"
	formatKey    = "format"

	// rowsBucket has, for each name, its spelling and then its holders, with spaces between.
	rowsBucket = "names"

	// partialBucket has the spelling of each executable whose names are not all known.
	partialBucket = "partial"

	// familiesBucket has the name of each family that has ever been hosted, as key and as value.
	familiesBucket = "families"
)

// A nameFile saves the changes to a table, many in one commit.
type nameFile struct {
	db   *store.Store
	path string

	mu    *sync.Mutex // This guards the fields below.
	table *nameTable
	// failure is that of the last commit. The first save in a commit takes the changes of all the
	// others, so they must learn its outcome.
	failure error
}

func openNameFile(dir string, table *nameTable, mu *sync.Mutex) (*nameFile, error) {
	path := filepath.Join(dir, nameFileFolder)
	db, err := store.Open(path, 0)
	if err != nil {
		return nil, err
	}
	f := &nameFile{db: db, path: path, mu: mu, table: table}
	if err := f.checkFormat(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return f, nil
}

func (f *nameFile) checkFormat() error {
	text, err := f.db.Get(formatBucket, formatKey)
	if err != nil {
		return err
	}
	if text == nil {
		return f.db.Write(formatChange(firstFormat))
	}
	format, err := strconv.Atoi(string(text))
	switch {
	case err != nil || format < 1:
		return fault.Errorf(store.ErrDamaged, "the names in %s are damaged: they have no format version", f.path)
	case format > nameFileFormat:
		return fault.Errorf(store.ErrNewer, "the names in %s have format %d, from a newer release of Bond; this one reads up to format %d", f.path, format, nameFileFormat)
	}
	return nil
}

func formatChange(format int) store.Change {
	return store.Change{Bucket: formatBucket, Key: formatKey, Value: []byte(strconv.Itoa(format))}
}

// loadPage reads the rows that follow cursor into the table. After the last page, next is empty
// and the table begins to note its changes.
func (f *nameFile) loadPage(cursor string) (next string, err error) {
	keys, err := f.db.KeysAfter(rowsBucket, cursor, claimBatch)
	if err != nil {
		return "", err
	}
	rows, err := f.values(rowsBucket, keys)
	if err != nil {
		return "", err
	}
	if err := f.addRows(keys, rows); err != nil {
		return "", err
	}
	if len(keys) == claimBatch {
		return keys[len(keys)-1], nil
	}
	return "", f.finishLoading()
}

// loadRest reads all the pages that follow cursor.
func (f *nameFile) loadRest(ctx context.Context, cursor string) (err error) {
	for cursor != "" && err == nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		cursor, err = f.loadPage(cursor)
	}
	return err
}

func (f *nameFile) values(bucket string, keys []string) ([]string, error) {
	values := make([]string, len(keys))
	for i, key := range keys {
		value, err := f.db.Get(bucket, key)
		if err != nil {
			return nil, err
		}
		values[i] = string(value)
	}
	return values, nil
}

func (f *nameFile) addRows(keys, rows []string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, row := range rows {
		words := strings.Split(row, " ")
		if len(words) < 2 || fold.Case(words[0]) != keys[i] {
			return fault.Errorf(store.ErrDamaged, "the record of %.80s in %s is damaged: it is not that name and its holders", keys[i], f.path)
		}
		for _, executable := range words[1:] {
			f.table.add(kqml.Symbol(words[0]), kqml.Symbol(executable))
		}
	}
	return nil
}

func (f *nameFile) finishLoading() error {
	keys, err := f.db.Keys(partialBucket)
	if err != nil {
		return err
	}
	executables, err := f.values(partialBucket, keys)
	if err != nil {
		return err
	}
	families, err := f.db.Keys(familiesBucket)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, family := range families {
		f.table.addFamily(family)
	}
	for _, executable := range executables {
		f.table.markPartial(kqml.Symbol(executable))
	}
	f.table.unsavedRows = map[string]struct{}{}
	f.table.unsavedStores = map[string]struct{}{}
	f.table.unsavedFamilies = map[string]struct{}{}
	return nil
}

// save returns once the table's changes so far are synced. Those that fail go with the next save.
// Without a file it does nothing.
func (f *nameFile) save() error {
	if f == nil {
		return nil
	}
	var rows, stores, families map[string]struct{}
	begin := func() []store.Change {
		f.mu.Lock()
		defer f.mu.Unlock()
		rows = f.table.unsavedRows
		f.table.unsavedRows = map[string]struct{}{}
		stores = f.table.unsavedStores
		f.table.unsavedStores = map[string]struct{}{}
		families = f.table.unsavedFamilies
		f.table.unsavedFamilies = map[string]struct{}{}
		return append(f.changes(rows, stores), familyChanges(families)...)
	}
	done := make(chan error, 1)
	end := func(err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if err != nil {
			maps.Copy(f.table.unsavedRows, rows)
			maps.Copy(f.table.unsavedStores, stores)
			maps.Copy(f.table.unsavedFamilies, families)
			f.failure = err
		} else if len(rows)+len(stores)+len(families) > 0 {
			f.failure = nil
		}
		done <- f.failure
	}
	if err := f.db.Queue(begin, end); err != nil {
		return err
	}
	return <-done
}

func (f *nameFile) changes(rows, stores map[string]struct{}) (all []store.Change) {
	for key := range rows {
		change := store.Change{Bucket: rowsBucket, Key: key}
		if row := f.table.rows[key]; row != nil {
			change.Value = []byte(row.name)
			for _, executable := range f.table.holders(key) {
				change.Value = append(change.Value, " "+executable...)
			}
		}
		all = append(all, change)
	}
	for key := range stores {
		change := store.Change{Bucket: partialBucket, Key: key}
		if s := f.table.stores[key]; s != nil && s.partial {
			change.Value = []byte(s.executable)
		}
		all = append(all, change)
	}
	return all
}

func familyChanges(families map[string]struct{}) []store.Change {
	if len(families) == 0 {
		return nil
	}
	all := []store.Change{formatChange(nameFileFormat)}
	for key := range families {
		all = append(all, store.Change{Bucket: familiesBucket, Key: key, Value: []byte(key)})
	}
	return all
}
