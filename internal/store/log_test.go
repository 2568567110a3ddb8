package store_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/bondkqml/bond/internal/is"
	"github.com/bondkqml/bond/internal/store"
)

func openLogged(t *testing.T, dir string) *store.Store {
	s := is.Must(store.OpenLogged(dir, 0))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func contents(s *store.Store) map[string]string {
	all := map[string]string{}
	for _, key := range is.Must(s.Keys("b")) {
		all[key] = string(is.Must(s.Get("b", key)))
	}
	return all
}

func TestALoggedStoreHasEveryWriteAfterACrashOrAClose(t *testing.T) {
	dice, dir, want := rand.New(rand.NewPCG(1, 0)), t.TempDir(), map[string]string{}
	s := openLogged(t, dir)
	for i := range 300 {
		var changes []store.Change
		for range 1 + dice.IntN(3) {
			c := store.Change{Bucket: "b", Key: fmt.Sprint(dice.IntN(20))}
			if delete(want, c.Key); dice.IntN(4) > 0 {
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

func TestOnlyALogsLastRecordMayBeTorn(t *testing.T) {
	dir := t.TempDir()
	s := openLogged(t, dir)
	for _, text := range []string{"first", "second"} {
		is.OK(t, s.Write(store.Change{Bucket: "b", Key: text[:1], Value: []byte(text)}))
	}
	spoilt := func(text string) string {
		image := is.CopyOf(t, dir)
		log := filepath.Join(image, store.LogName)
		is.OK(t, os.WriteFile(log, bytes.Replace(is.Must(os.ReadFile(log)), []byte(text), bytes.ToUpper([]byte(text)), 1), 0o600))
		return image
	}
	is.Equal(t, contents(openLogged(t, spoilt("second"))), map[string]string{"f": "first"})
	is.Failure(t, is.Err(store.OpenLogged(spoilt("first"), 0)), store.ErrDamaged, "at byte 0")

	image := is.CopyOf(t, dir)
	is.OK(t, os.Remove(filepath.Join(image, store.LogName)))
	is.Failure(t, is.Err(store.OpenLogged(image, 0)), store.ErrDamaged, "missing")
}

// testdata/format-1 is what a crash left: a and b are in the file, and the log then deletes a and
// puts c. It must open in every release. Never rewrite it.
func TestALogOfFormat1IsReplayed(t *testing.T) {
	dir := is.CopyOf(t, "testdata/format-1")
	is.OK(t, os.Truncate(filepath.Join(dir, store.LogName), 2<<20)) // the fixture leaves out the zeros at its end
	is.Equal(t, contents(openLogged(t, dir)), map[string]string{"b": "two", "c": "three"})
}
