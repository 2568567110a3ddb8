package checkpoint_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// The store in testdata/format-1 must open in every release. Never rewrite it.
func TestFormat1Opens(t *testing.T) {
	ctx, h := t.Context(), open(t, journals(is.CopyOf(t, "testdata/format-1"), false))
	diary := h.Local("diary")
	is.Equal(t, h.Object("diary").Name(), "Diary")
	is.Equal(t, is.Must(object.Get[string](ctx, diary, "text")), "één \"two\"\n")
	is.Must(checkpoint.Restore.Call(ctx, diary, none))
	is.Equal(t, count(t, diary), 1)
	is.Equal(t, is.Must(object.Get[kqml.Value](ctx, h.Local("hall"), "lights")).String(), "(on off)")
	is.Failure(t, is.Err(h.store.Add(ctx, "moved", "journal", nil)), object.ErrNameTaken, "leads to beta")
	is.Failure(t, is.Err(Append.Call(ctx, h.Local("moving"), Entry{})), object.ErrBusy, "moving to beta")

	beta := stored(t, bare(t, object.Config{Name: "beta", Connect: h.URLs()}), journals("", false))
	is.Eventually(t, "the undecided move is called off", func() bool { return is.Err(Append.Call(ctx, h.Local("moving"), Entry{N: 5})) == nil })
	is.Equal(t, beta.Local("moving"), nil)
}

// The first release filled testdata/format-1-full up to its limit. Never rewrite it.
func TestAFullStoreOfFormat1OpensWholeAndCanDestroy(t *testing.T) {
	const records = 408
	ctx, config := t.Context(), journals(is.CopyOf(t, "testdata/format-1-full"), false)
	config.MaxBytes = 256 << 10
	for _, remove := range []bool{false, true} {
		h := open(t, config)
		for i := range records {
			repeats := 40
			if i%100 == 7 {
				repeats = 2000
			}
			name := fmt.Sprint("r", i)
			is.Equal(t, is.Must(object.Get[string](ctx, h.Local(name), "v")), strings.Repeat(fmt.Sprint(i, " "), repeats))
			if remove {
				is.OK(t, h.store.Remove(name))
			}
		}
		is.OK(t, h.Close())
	}
	is.Equal(t, count(t, open(t, config).add(t, "fresh")), 0)
}

// storeOf returns a closed store that holds a journal for each text.
func storeOf(t *testing.T, texts ...string) (dir, file string) {
	dir = t.TempDir()
	h := open(t, journals(dir, true))
	for i, text := range texts {
		is.Must(h.store.Add(t.Context(), fmt.Sprint("j", i), "journal", Journal{Count: 1, Text: text}))
	}
	is.OK(t, h.Close())
	return dir, filepath.Join(dir, "bond.db")
}

func TestAStateGainsAndLosesFieldsOrMigrates(t *testing.T) {
	type grown struct {
		Count int      `kqml:"count"`
		Tags  []string `kqml:"tags"`
		Ready bool     `kqml:"ready"`
	}
	type changed struct {
		Text []string `kqml:"text"`
	}
	ctx, kind := t.Context(), is.Must(object.NewKind("journal"))
	dir, _ := storeOf(t, "a b")
	as := func(dir string, k ...checkpoint.Kind) host { return open(t, checkpoint.Config{Dir: dir, Kinds: k}) }

	j := as(is.CopyOf(t, dir), checkpoint.Of[grown]{Kind: kind, Prepare: func(g *grown) { g.Ready = true }}).Local("j0")
	is.Equal(t, is.Must(checkpoint.AskSnapshot.Call(ctx, j, none)).State.String(), "(:count 1 :tags () :ready true)")

	for _, misfit := range []struct {
		kinds []checkpoint.Kind
		code  error
		says  string
	}{{[]checkpoint.Kind{checkpoint.Of[changed]{Kind: kind}}, object.ErrFailed, "needs a migration"}, {nil, checkpoint.ErrUnknownKind, "no kind journal"}} {
		h := as(dir, misfit.kinds...)
		is.Failure(t, is.Err(object.Get[int](ctx, h.Local("j0"), "count")), misfit.code, misfit.says)
		is.OK(t, h.Close())
	}

	h := as(dir, checkpoint.Of[changed]{Kind: kind, Version: 1, Migrate: func(from uint, old kqml.Value) (kqml.Value, error) {
		is.Equal(t, from, 0)
		return kqml.Marshal(changed{strings.Fields(old.Get(":text").Text())})
	}})
	is.Equal(t, is.Must(object.Get[[]string](ctx, h.Local("j0"), "text")), []string{"a", "b"})
	is.OK(t, object.Set(ctx, h.Local("j0"), "text", []string{"c"})) // Only a change stores the new version.
	is.OK(t, h.Close())
	is.Failure(t, is.Err(Append.Call(ctx, open(t, journals(dir, true)).Local("j0"), Entry{})), checkpoint.ErrNewer, "version 1")
}

func TestADamagedRecordIsLeftAndTheOthersServe(t *testing.T) {
	ctx := t.Context()
	dir, file := storeOf(t, "sound", "fragile")
	is.OK(t, os.WriteFile(file, bytes.ReplaceAll(is.Must(os.ReadFile(file)), []byte("fragile"), []byte("fragiLe")), 0o600))
	h := open(t, journals(dir, true))
	is.Must(h.store.Ensure(ctx, "j1", "journal", nil))
	is.Failure(t, is.Err(h.store.Add(ctx, "j1", "journal", nil)), object.ErrNameTaken)
	is.Failure(t, is.Err(Append.Call(ctx, h.Local("j1"), Entry{})), checkpoint.ErrDamaged, "j1", "checksum")
	is.Equal(t, is.Must(Append.Call(ctx, h.Local("j0"), Entry{})), 2)
	is.OK(t, h.store.Remove("j1"))
	is.Equal(t, count(t, h.add(t, "j1")), 0)
}

func TestAnObjectWithADamagedKeyIsNotMadeAfresh(t *testing.T) {
	ctx := t.Context()
	dir, file := storeOf(t, "sound", "fragile")
	is.OK(t, os.WriteFile(file, bytes.ReplaceAll(is.Must(os.ReadFile(file)), []byte("j1\x02j1"), []byte("k1\x02j1")), 0o600))
	h := open(t, journals(dir, true))
	is.Must(h.store.Ensure(ctx, "j1", "journal", nil))
	is.Failure(t, is.Err(Append.Call(ctx, h.Local("j1"), Entry{})), checkpoint.ErrDamaged, "j1")
	is.Equal(t, count(t, h.Local("j0")), 1)
	is.OK(t, h.store.Remove("j1"))
	is.Equal(t, count(t, h.add(t, "j1")), 0)
}

func TestADamagedPageHarmsOnlyItsObjects(t *testing.T) {
	var texts []string
	for i := range 40 {
		texts = append(texts, fmt.Sprintf("<%d>%500s", i, ""))
	}
	dir, file := storeOf(t, texts...)
	data := is.Must(os.ReadFile(file))
	for size := os.Getpagesize(); bytes.Contains(data, []byte("<7>")); {
		copy(data[bytes.Index(data, []byte("<7>"))/size*size:], bytes.Repeat([]byte{0xff}, size))
	}
	is.OK(t, os.WriteFile(file, data, 0o600))
	h := open(t, journals(dir, true))
	is.Failure(t, is.Err(Append.Call(t.Context(), h.Local("j7"), Entry{})), checkpoint.ErrDamaged)
	is.Equal(t, is.Must(Append.Call(t.Context(), h.Local("j0"), Entry{})), 2)
}

func TestAStoreThatCannotBeUsedIsNotTouched(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(t *testing.T, file string)
		code  error
		says  string
	}{
		"in use": {func(t *testing.T, file string) { open(t, journals(filepath.Dir(file), true)) }, checkpoint.ErrInUse, "in use"},
		"newer": {func(t *testing.T, file string) {
			db := is.Must(bbolt.Open(file, 0o600, nil))
			is.OK(t, db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("bond")).Put([]byte("format"), []byte("2")) }))
			is.OK(t, db.Close())
		}, checkpoint.ErrNewer, "format 2"},
		"cut short":   {func(t *testing.T, file string) { is.OK(t, os.Truncate(file, int64(3*os.Getpagesize()))) }, checkpoint.ErrDamaged, "damaged"},
		"empty":       {func(t *testing.T, file string) { is.OK(t, os.Truncate(file, 0)) }, checkpoint.ErrDamaged, "empty"},
		"not a store": {func(t *testing.T, file string) { is.OK(t, os.WriteFile(file, []byte("notes\n"), 0o600)) }, checkpoint.ErrDamaged, "not a store"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, file := storeOf(t, "text")
			c.spoil(t, file)
			before := is.Must(os.ReadFile(file))
			is.Failure(t, is.Err(checkpoint.Open(bare(t, object.Config{}), journals(dir, true))), c.code, c.says)
			is.Equal(t, bytes.Equal(is.Must(os.ReadFile(file)), before), true)
		})
	}
}

func TestAFullStoreUndoesWhatItCannotSave(t *testing.T) {
	ctx, config := t.Context(), journals(t.TempDir(), true)
	config.MaxBytes = 1 << 20
	h := open(t, config)
	j, huge := h.add(t, "j"), strings.Repeat("x", config.MaxBytes)
	is.Failure(t, is.Err(Append.Call(ctx, j, Entry{Text: huge})), checkpoint.ErrFull, "full")
	var acknowledged atomic.Int64
	var callers sync.WaitGroup
	for c := range 8 {
		callers.Go(func() {
			for i := range 20 {
				var text string
				if c == 0 && i%4 == 0 {
					text = huge
				}
				if _, err := Append.Call(ctx, j, Entry{Text: text}); err == nil {
					acknowledged.Add(1)
				} else {
					is.Failure(t, err, checkpoint.ErrFull)
				}
			}
		})
	}
	callers.Wait()
	is.Equal(t, count(t, j), int(acknowledged.Load()))
	is.Equal(t, count(t, open(t, journals(is.CopyOf(t, config.Dir), true)).Local("j")), int(acknowledged.Load()))
}

func TestAFullStoreKeepsUnsavedObjectsInMemory(t *testing.T) {
	ctx, config := t.Context(), journals(t.TempDir(), false)
	config.MaxBytes, config.Active = 1<<20, 1
	h := open(t, config)
	j := h.add(t, "j")
	is.Must(Append.Call(ctx, j, Entry{Text: strings.Repeat("x", config.MaxBytes)}))
	is.Failure(t, is.Err(checkpoint.Checkpoint.Call(ctx, j, none)), checkpoint.ErrFull)
	is.Failure(t, is.Err(checkpoint.Restore.Call(ctx, j, none)), object.ErrSorry)
	for i := range 10 {
		_, _ = h.store.Add(ctx, fmt.Sprint("other", i), "journal", nil) // it may share a commit with j
	}
	is.Equal(t, count(t, j), 1)
	is.Failure(t, h.Close(), checkpoint.ErrFull, "cannot save")
}

// The store in testdata/format-2 has records with alarms, an outbox and keys. It must open in every
// release. Never rewrite it.
func TestFormat2Opens(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		far := b.vault(t.TempDir())
		is.Equal(t, is.Must(b.keyed("k", deposit, 5)), 5)
		const repeated = `(achieve :receiver account/%42ob :reply-with q :idempotency-key "stream/7" :post-after 0 :content (deposit :n 3))`
		is.Mentions(t, b.say(repeated), ":content 3")
		time.Sleep(4*time.Hour + time.Minute)
		is.Equal(t, b.state("ann").Deposits, []int{5, 100, 1000, 1000})
		is.Equal(t, is.Must(object.Get[int](b.ctx, far.Local("vault"), "balance")), 9)
	}, func(b *bank) { b.config.Dir = is.CopyOf(t, "testdata/format-2") })
}

func TestKeysInAJournalOpen(t *testing.T) {
	inBank(t, func(t *testing.T, b *bank) {
		is.Equal(t, is.Must(b.keyed("k", deposit, 5)), 5)
		is.Equal(t, b.state("ann").Deposits, []int{5})
	}, func(b *bank) { b.config.Dir = is.CopyOf(t, "testdata/format-2-journal") })
}
