package store_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
)

// fill adds values of each size, in groups, until they are refused. It returns their keys.
func fill(t *testing.T, s *store.Store, prefix string, sizes ...int) (keys []string) {
	for _, size := range sizes {
		for {
			var group []store.Change
			for i := range 1 + 8000/(size+100) {
				group = append(group, put(fmt.Sprintf("%s%06d", prefix, len(keys)+i), strings.Repeat("x", size)))
			}
			if err := s.Write(group...); err != nil {
				is.Failure(t, err, store.ErrFull)
				break
			}
			for _, c := range group {
				keys = append(keys, c.Key)
			}
		}
	}
	return keys
}

func fileSize(dir string) int {
	return int(is.Must(os.Stat(filepath.Join(dir, store.FileName))).Size())
}

func TestAStoreUsesNearlyAllOfItsLimit(t *testing.T) {
	for _, c := range []struct{ limit, size int }{{2_000_000, 300}, {3_000_000, 20_000}, {40_000_000, 200_000}} {
		dir := t.TempDir()
		s := is.Must(store.Open(dir, c.limit))
		data := len(fill(t, s, "k", c.size)) * c.size
		is.OK(t, s.Close())
		size := fileSize(dir)
		t.Logf("of %d bytes, the file has %d and its values %d", c.limit, size, data)
		if size > c.limit || size < c.limit*9/10 || data < c.limit*3/4 {
			t.Fail()
		}
	}
}

func TestAFullStoreCanDeleteEverything(t *testing.T) {
	for name, open := range openers {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s := is.Must(open(dir, 2_000_000))
			keys := fill(t, s, "k", 200_000, 20_000, 2000, 200)
			is.OK(t, s.Close())

			// Even a limit that the file has already passed is no hindrance.
			s = is.Must(open(dir, 1_000_000))
			defer s.Close()
			outcomes := inOneCommit(s, put("large", strings.Repeat("x", 3_000_000)), deletion(keys[0]))
			is.Failure(t, outcomes[0], store.ErrFull)
			is.OK(t, outcomes[1])
			for _, key := range keys[1:] {
				is.OK(t, s.Write(deletion(key)))
			}
			is.Equal(t, len(contents(s)), 0)
			is.OK(t, s.Write(put("again", strings.Repeat("x", 100_000))))
		})
	}
}

// turnOver deletes one record and refills the store, a hundred times. It returns the bytes of data and of the file.
func turnOver(t *testing.T, open func(string, int) (*store.Store, error), limit, largest int) (data, file int) {
	dice, dir := rand.New(rand.NewPCG(3, 0)), t.TempDir()
	s := is.Must(open(dir, limit))
	defer s.Close()
	keys := fill(t, s, "k", largest, 2000)
	for round := range 100 {
		is.OK(t, s.Write(deletion(keys[dice.IntN(len(keys))])))
		keys = append(keys, fill(t, s, fmt.Sprint("r", round), largest, 2000)...)
	}
	for _, value := range contents(s) {
		data += len(value)
	}
	return data, fileSize(dir)
}

func TestDeletingAndRefillingDoesNotWearAwayTheLimit(t *testing.T) {
	const limit = 1_000_000
	for name, open := range openers {
		t.Run(name, func(t *testing.T) {
			most := limit
			if name == "logged" {
				most += 2 << 20 // This is what the log holds.
			}
			if data, _ := turnOver(t, open, limit, 50_000); data > most {
				t.Errorf("the store holds %d bytes of data", data)
			}
			// A deletion extends the file by a page of up to four records when the free pages lie
			// scattered, and bbolt scatters them at random. So the file's size is steady only where
			// such a page is a small part of the limit.
			if data, file := turnOver(t, open, limit, 12_000); data > most || file > most*3/2 {
				t.Errorf("the file has grown to %d bytes, with %d of data", file, data)
			}
		})
	}
}
