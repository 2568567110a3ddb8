package directory_test

import (
	"errors"
	"log/slog"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

// Whatever lies beneath a checksum that fits, a central directory refuses the file or goes on answering.
func FuzzNameFile(f *testing.F) {
	f.Add("2", "hall", "Hall beta gamma", "beta", "account")
	f.Add("1", "hall", "hall  ", "", "a b")
	f.Add("3", "(", "( )", "\xff", "/")
	f.Fuzz(func(t *testing.T, format, name, row, partial, family string) {
		if name == "" || family == "" || len(name)+len(family) > 1000 {
			t.Skip()
		}
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			db := is.Must(store.Open(filepath.Join(dir, "directory"), 0))
			is.OK(t, db.Write(
				store.Change{Bucket: "directory", Key: "format", Value: []byte(format)},
				store.Change{Bucket: "names", Key: name, Value: []byte(row)},
				store.Change{Bucket: "partial", Key: "beta", Value: []byte(partial)},
				store.Change{Bucket: "families", Key: family, Value: []byte(family)},
			))
			is.OK(t, db.Close())

			config := bond.Config{Directory: directory.Config{Central: true}}
			config.Logger = slog.New(slog.DiscardHandler)
			config.Store.Dir = dir
			server, err := bond.Start(config)
			if errors.Is(err, store.ErrDamaged) || errors.Is(err, store.ErrNewer) {
				return
			}
			is.OK(t, err)
			defer server.Close()
			for _, sought := range []string{name, family + "/ann", "fresh"} {
				_, err := server.Find(t.Context(), sought)
				if errors.Is(err, object.ErrPanic) || errors.Is(err, object.ErrTimeout) {
					t.Fatalf("%s: %v", sought, err)
				}
			}
			is.Must(server.Find(t.Context(), "directory"))
		})
	})
}
