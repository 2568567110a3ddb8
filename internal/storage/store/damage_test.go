package store_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
)

var pageSize = os.Getpagesize()

// A specimen is a closed store, and all that was last written to it.
type specimen struct {
	dir, path string
	file      []byte
	want      []store.Change
}

// newSpecimen makes a store with a branch, several leaves, a small bucket, and free pages that
// hold older states.
func newSpecimen(t *testing.T) *specimen {
	sp := &specimen{dir: t.TempDir()}
	sp.path = filepath.Join(sp.dir, store.FileName)
	s := is.Must(store.Open(sp.dir, 0))
	for version := range 3 {
		sp.want = []store.Change{{Bucket: "small", Key: "only", Value: fmt.Append(nil, version)}}
		for i := range 16 {
			sp.want = append(sp.want, put(fmt.Sprintf("key-%02d", i*2), fmt.Sprint(version, strings.Repeat(" ", pageSize/8))))
		}
		is.OK(t, s.Write(sp.want...))
	}
	is.OK(t, s.Close())
	sp.file = is.Must(os.ReadFile(sp.path))
	return sp
}

// open opens the store after spoil has changed its file.
func (sp *specimen) open(t *testing.T, spoil func(file []byte)) (*store.Store, error) {
	file := bytes.Clone(sp.file)
	spoil(file)
	is.OK(t, os.WriteFile(sp.path, file, 0o600))
	return store.Open(sp.dir, 0)
}

func (sp *specimen) newestMeta() int {
	if binary.NativeEndian.Uint64(sp.file[64:]) > binary.NativeEndian.Uint64(sp.file[pageSize+64:]) {
		return 0
	}
	return 1
}

// rightOrReported returns an error unless each key has its value, or is said to be damaged.
func rightOrReported(s *store.Store, want []store.Change) error {
	for _, c := range want {
		value, err := s.Get(c.Bucket, c.Key)
		if !errors.Is(err, store.ErrDamaged) && (err != nil || !bytes.Equal(value, c.Value)) {
			return fmt.Errorf("%s is %.10q, with the error %v", c.Key, value, fmt.Sprint(err))
		}
		keys, err := s.Keys(c.Bucket)
		if !errors.Is(err, store.ErrDamaged) && slices.Contains(keys, c.Key) != (c.Value != nil) {
			return fmt.Errorf("%s is listed wrongly, in %q", c.Key, keys)
		}
	}
	return nil
}

// survives reads a damaged store, writes to it, and reads it again.
func survives(s *store.Store, want []store.Change) error {
	if err := rightOrReported(s, want); err != nil {
		return err
	}
	want = slices.Clone(want)
	for _, c := range []store.Change{put("key-04", "new"), deletion("key-12"), put("key-13", "new"), {Bucket: "small", Key: "only"}} {
		err := s.Write(c)
		if errors.Is(err, store.ErrDamaged) {
			continue
		}
		if err != nil {
			return err
		}
		want = slices.DeleteFunc(want, func(old store.Change) bool { return old.Key == c.Key })
		want = append(want, c)
	}
	return rightOrReported(s, want)
}

func TestNoWrongBitIsServedAsAnOlderOrAFreshState(t *testing.T) {
	sp := newSpecimen(t)
	var bits []int
	for bit := range len(sp.file) * 8 {
		// Long runs of one byte are padding, or the middle of a value.
		before := sp.file[max(bit/8-16, 0) : bit/8+1]
		if bit/8%pageSize < 16 || bytes.Count(before, before[:1]) < len(before) {
			bits = append(bits, bit)
		}
	}
	rand.New(rand.NewPCG(1, 0)).Shuffle(len(bits), func(i, j int) { bits[i], bits[j] = bits[j], bits[i] })
	for _, bit := range bits[:is.Scaled(400, len(bits))] {
		s, err := sp.open(t, func(file []byte) { file[bit/8] ^= 1 << (bit % 8) })
		if errors.Is(err, store.ErrDamaged) || errors.Is(err, store.ErrNewer) {
			continue
		}
		if err == nil {
			err = errors.Join(survives(s, sp.want), s.Close())
		}
		if err != nil {
			t.Errorf("bit %d of byte %d of page %d: %v", bit%8, bit/8%pageSize, bit/8/pageSize, err)
		}
	}
}

func TestADamagedMetaPageIsRefusedOnlyIfItIsTheNewest(t *testing.T) {
	sp := newSpecimen(t)
	newest := sp.newestMeta()
	for bit := 16 * 8; bit < 80*8; bit += is.Scaled(3, 1) {
		_, err := sp.open(t, func(file []byte) { file[newest*pageSize+bit/8] ^= 1 << (bit % 8) })
		is.Failure(t, err, store.ErrDamaged, fmt.Sprint("meta page ", newest))

		s := is.Must(sp.open(t, func(file []byte) { file[(1-newest)*pageSize+bit/8] ^= 1 << (bit % 8) }))
		is.Equal(t, string(is.Must(s.Get("small", "only"))), "2")
		is.OK(t, s.Close())
	}
}

func TestAStoreGoesOnAfterATornMetaPage(t *testing.T) {
	sp := newSpecimen(t)
	at := (1 - sp.newestMeta()) * pageSize
	s := is.Must(store.Open(sp.dir, 0))
	is.OK(t, s.Write(store.Change{Bucket: "small", Key: "only", Value: []byte("never acknowledged")}))
	is.OK(t, s.Close())
	before := sp.file
	sp.file = is.Must(os.ReadFile(sp.path))

	for written := 8; written < 80; written += 8 {
		tear := func(file []byte) { copy(file[at+written:at+80], before[at+written:]) }
		s, err := sp.open(t, tear)
		if written > 64 {
			// With its commit's number there, it looks like damage. This is the manual's way on.
			is.Failure(t, err, store.ErrDamaged, "meta page")
			s, err = sp.open(t, func(file []byte) { copy(file[at:][:pageSize], file[pageSize-at:]) })
		}
		is.OK(t, err)
		is.Equal(t, string(is.Must(s.Get("small", "only"))), "2")
		is.OK(t, s.Write(put("key-00", "later")))
		is.OK(t, s.Close())
		s = is.Must(store.Open(sp.dir, 0))
		is.Equal(t, contents(s)["key-00"], "later")
		is.OK(t, s.Close())
	}
}

func replace(old, instead string) func([]byte) {
	return func(file []byte) { copy(file, bytes.ReplaceAll(file, []byte(old), []byte(instead))) }
}

func TestARecordWithADamagedKeyIsReportedAndCanBeDeleted(t *testing.T) {
	s := is.Must(newSpecimen(t).open(t, replace("key-02", "key-03")))
	defer s.Close()
	value, err := s.Get("b", "key-02")
	is.Failure(t, err, store.ErrDamaged, "key-02")
	is.Equal(t, value != nil, true)
	is.Equal(t, is.Must(s.KeysAfter("b", "", 3)), []string{"key-00", "key-02", "key-04"})
	is.Failure(t, s.Write(put("key-02-and-a-half", "would stand between")), store.ErrDamaged, "key-02")
	is.OK(t, s.Write(deletion("key-02")))
	is.Equal(t, len(contents(s)), 15)
}

func TestAKeyThatDamageMayHideIsNotAbsent(t *testing.T) {
	s := is.Must(newSpecimen(t).open(t, replace("key-022 ", "key-01XX")))
	defer s.Close()
	is.Failure(t, is.Err(s.Get("b", "key-02")), store.ErrDamaged, "key-01")
	outcomes := inOneCommit(s, put("key-02", "fresh"), put("key-30", "far away"))
	is.Failure(t, outcomes[0], store.ErrDamaged)
	is.OK(t, outcomes[1])
}

func TestABucketWithADamagedNameIsNotEmpty(t *testing.T) {
	sp := newSpecimen(t)
	s := is.Must(sp.open(t, replace("small\x00", "stuff\x00")))
	is.Failure(t, is.Err(s.Get("small", "only")), store.ErrDamaged, "small")
	is.OK(t, s.Close())

	// The fixture is from a release that made no note of its buckets.
	dir := is.CopyOf(t, "testdata/format-1")
	path := filepath.Join(dir, store.FileName)
	db := is.Must(bbolt.Open(path, 0o600, nil))
	is.OK(t, db.Update(func(tx *bbolt.Tx) error { return is.Err(tx.CreateBucket([]byte("nbjects"))) }))
	is.OK(t, db.Close())
	s = is.Must(store.Open(dir, 0))
	defer s.Close()
	is.Failure(t, is.Err(s.Keys("objects")), store.ErrDamaged, "nbjects")
}

func TestAnEmptyFileIsRefusedAndLeft(t *testing.T) {
	for _, open := range openers {
		dir := t.TempDir()
		path := filepath.Join(dir, store.FileName)
		is.OK(t, os.WriteFile(path, nil, 0o600))
		is.Failure(t, is.Err(open(dir, 0)), store.ErrDamaged, "empty")
		is.Equal(t, is.Must(os.Stat(path)).Size(), 0)
	}
}

func TestARefusedFileIsNotLeftLocked(t *testing.T) {
	sp := newSpecimen(t)
	freelist := int(binary.NativeEndian.Uint64(sp.file[sp.newestMeta()*pageSize+48:]))
	is.Failure(t, is.Err(sp.open(t, func(file []byte) { clear(file[freelist*pageSize:][:pageSize]) })), store.ErrDamaged)
	is.OK(t, is.Must(sp.open(t, func([]byte) {})).Close())
}

func TestAFileWithNoCommitYetOpens(t *testing.T) {
	dir := t.TempDir()
	is.OK(t, is.Must(bbolt.Open(filepath.Join(dir, store.FileName), 0o600, nil)).Close())
	s := is.Must(store.Open(dir, 0))
	defer s.Close()
	is.OK(t, s.Write(put("k", "v")))
}

// The checks rely on how bbolt lays out its pages, so a deep tree that grows and shrinks must
// never seem damaged, nor to a reader who overlaps the commits.
func TestASoundStoreNeverSeemsDamaged(t *testing.T) {
	dice, dir, want := rand.New(rand.NewPCG(2, 0)), t.TempDir(), map[string]string{}
	name := func(i int) string { return fmt.Sprintf("%04d%s", i, strings.Repeat("-", i%7*80)) }
	for round := range is.Scaled(12, 120) {
		s := is.Must(store.Open(dir, round%2<<30))
		var reading sync.WaitGroup
		reading.Go(func() {
			for i := range 2000 {
				if _, err := s.Get("b", name(i)); err != nil {
					t.Error(err)
				}
			}
		})
		for range 10 {
			var changes []store.Change
			first := dice.IntN(2000)
			for range dice.IntN(400) {
				key := name((first + dice.IntN(300)) % 2000)
				if dice.IntN(10) < round%4*4 {
					delete(want, key)
					changes = append(changes, deletion(key))
				} else {
					want[key] = strings.Repeat("v", 1<<dice.IntN(14))
					changes = append(changes, put(key, want[key]))
				}
			}
			is.OK(t, s.Write(changes...))
		}
		reading.Wait()
		is.Equal(t, contents(s), want)
		is.OK(t, s.Close())
	}
}
