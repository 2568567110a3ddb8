package store_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
)

func openLogged(t *testing.T, dir string) *store.Store {
	s := is.Must(store.OpenLogged(dir, 0))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestALoggedStoreHasEveryWriteAfterACrashOrAClose(t *testing.T) {
	dice, dir, want := rand.New(rand.NewPCG(1, 0)), t.TempDir(), map[string]string{}
	s := openLogged(t, dir)
	for i := range 300 {
		var changes []store.Change
		for range 1 + dice.IntN(3) {
			c := store.Change{Bucket: "b", Key: fmt.Sprint(dice.IntN(20))}
			delete(want, c.Key)
			if dice.IntN(4) > 0 {
				c.Value = bytes.Repeat([]byte{byte(i)}, 1<<dice.IntN(20)-1)
				want[c.Key] = string(c.Value)
			}
			changes = append(changes, c)
		}
		is.OK(t, s.Write(changes...))
		switch dice.IntN(30) {
		case 0:
			is.OK(t, s.Close())
			is.Equal(t, len(is.Must(os.ReadDir(dir))), 1)
			s = openLogged(t, dir)
		case 1, 2:
			dir = is.CopyOf(t, dir)
			s = openLogged(t, dir)
		}
		if !maps.Equal(contents(s), want) {
			t.Fatalf("the store is wrong after write %d", i)
		}
	}
}

// A log's records start at multiples of this.
const block = 4096

// spoiltLog returns a copy of a running store whose log has the records f and s, and then
// whatever spoil does to it.
func spoiltLog(t *testing.T, spoil func(log []byte)) string {
	dir := t.TempDir()
	s := openLogged(t, dir)
	is.OK(t, s.Write(put("f", "first")))
	is.OK(t, s.Write(put("s", strings.Repeat("second", 300))))
	image := is.CopyOf(t, dir)
	path := filepath.Join(image, store.LogName)
	log := is.Must(os.ReadFile(path))
	spoil(log)
	is.OK(t, os.WriteFile(path, log, 0o600))
	return image
}

func TestATornLastRecordIsDropped(t *testing.T) {
	for sector := range 4 {
		dir := spoiltLog(t, func(log []byte) {
			clear(log[block+sector*512:][:512])
			clear(log[2*block:]) // the sync never returned, so nothing follows
		})
		s := openLogged(t, dir)
		is.Equal(t, contents(s), map[string]string{"f": "first"})
		is.OK(t, s.Write(put("t", "third")))
		is.Equal(t, contents(openLogged(t, is.CopyOf(t, dir))), map[string]string{"f": "first", "t": "third"})
	}
}

func TestADamagedRecordOfTheLogIsReported(t *testing.T) {
	for _, at := range []int{0, block} {
		dir := spoiltLog(t, func(log []byte) { clear(log[at:][:512]) })
		is.Failure(t, is.Err(store.OpenLogged(dir, 0)), store.ErrDamaged, fmt.Sprint("at byte ", at))

		// This is the manual's way to go on without that record and the later ones.
		is.OK(t, os.Truncate(filepath.Join(dir, store.LogName), int64(at)))
		is.OK(t, os.Truncate(filepath.Join(dir, store.LogName), 2<<20))
		is.Equal(t, len(contents(openLogged(t, dir))), at/block)
	}
}

func TestAWrongBitInTheLastRecordIsReportedWithoutTheEndMark(t *testing.T) {
	for part, offset := range map[string]int{"stamp": 3, "length": 18, "checksum": 21, "key": 27, "value": 1000} {
		t.Run(part, func(t *testing.T) {
			dir := spoiltLog(t, func(log []byte) {
				log[block+offset] ^= 4
				clear(log[2*block:])
			})
			is.Failure(t, is.Err(store.OpenLogged(dir, 0)), store.ErrDamaged, "at byte 4096")
		})
	}
}

func TestALoggedStoreNeedsBothItsFiles(t *testing.T) {
	for _, name := range []string{store.LogName, store.FileName} {
		dir := spoiltLog(t, func([]byte) {})
		is.OK(t, os.Remove(filepath.Join(dir, name)))
		is.Failure(t, is.Err(store.OpenLogged(dir, 0)), store.ErrDamaged, name+" is missing")
	}
}

// testdata/format-1 is what a crash left: a and b are in the file, and the log then deletes a and
// puts c. It must open in every release. Never rewrite it.
func TestALogOfFormat1IsReplayed(t *testing.T) {
	dir := is.CopyOf(t, "testdata/format-1")
	is.OK(t, os.Truncate(filepath.Join(dir, store.LogName), 2<<20)) // the fixture leaves out the zeros at its end
	is.Equal(t, contents(openLogged(t, dir)), map[string]string{"b": "two", "c": "three"})
}
