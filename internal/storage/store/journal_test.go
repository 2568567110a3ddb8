package store_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
)

func openJournaled(dir string, maxSize int) (*store.Store, error) {
	return store.OpenJournaled(dir, maxSize, "b")
}

// smallJournal is a limit under which the journal is moved after every 64 KiB.
const smallJournal = 4 << 20

func TestAJournaledStoreHasEveryWriteWhereverItLies(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	dir := t.TempDir()
	s := is.Must(openJournaled(dir, smallJournal))
	want := map[string]string{}
	for round := range 200 {
		var changes []store.Change
		onlyDeletes := round%50 == 49
		for range 1 + random.IntN(20) {
			key := fmt.Sprint(random.IntN(300))
			if onlyDeletes || random.IntN(4) == 0 {
				changes = append(changes, deletion(key))
				delete(want, key)
			} else {
				want[key] = strings.Repeat(fmt.Sprint(round), random.IntN(200))
				changes = append(changes, put(key, want[key]))
			}
		}
		is.OK(t, s.Write(changes...))
		if round%10 == 0 { // A copy of the file is what a kill would leave.
			dir = is.CopyOf(t, dir)
			is.OK(t, s.Close())
			s = is.Must(openJournaled(dir, smallJournal))
		}
		is.Equal(t, contents(s), want)
	}
	is.Equal(t, len(is.Must(s.Keys("journal"))) < 50, true)
	is.OK(t, s.Close())
}

func TestADamagedPageKeepsOnlyItsOwnKeysInTheJournal(t *testing.T) {
	dir := t.TempDir()
	s := is.Must(store.Open(dir, 0))
	var changes []store.Change
	for i := range 200 {
		changes = append(changes, put(fmt.Sprintf("key-%03d", i), strings.Repeat("v", 100)))
	}
	is.OK(t, s.Write(changes...))
	is.OK(t, s.Close())
	path := filepath.Join(dir, store.FileName)
	is.OK(t, os.WriteFile(path, bytes.ReplaceAll(is.Must(os.ReadFile(path)), []byte("key-101v"), []byte("kez-101v")), 0o600))

	s = is.Must(openJournaled(dir, 0))
	is.OK(t, s.Write(put("key-102", "stuck"), put("key-001", "moved")))
	is.OK(t, s.Write(deletion("key-199"))) // This has the journal moved.
	is.OK(t, s.Close())

	s = is.Must(openJournaled(dir, 0))
	is.Equal(t, string(is.Must(s.Get("b", "key-102"))), "stuck")
	is.OK(t, s.Close())
	s = is.Must(store.Open(dir, 0))
	defer s.Close()
	is.Equal(t, string(is.Must(s.Get("b", "key-001"))), "moved")
	is.Equal(t, len(is.Must(s.Keys("journal"))), 1)
}
