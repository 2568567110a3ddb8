package checkpoint_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"

	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func TestRestoreReturnsToTheCheckpoint(t *testing.T) {
	bothWays(t, func(t *testing.T, durable bool) {
		ctx, dir := t.Context(), t.TempDir()
		h := open(t, journals(dir, durable))
		j := h.add(t, "j")
		is.Failure(t, is.Err(checkpoint.Restore.Call(ctx, j, none)), object.ErrSorry, "no checkpoint")
		is.Must(Append.Call(ctx, j, Entry{}))
		is.Equal(t, is.Must(checkpoint.Checkpoint.Call(ctx, j, none)), "saved")
		is.Must(Append.Call(ctx, j, Entry{}))
		is.Equal(t, count(t, open(t, journals(is.CopyOf(t, dir), durable)).Local("j")), map[bool]int{true: 2, false: 1}[durable])

		is.OK(t, h.Close())
		j = open(t, journals(dir, durable)).Local("J")
		watch := is.Must(object.Watch[int](ctx, j, "count"))
		is.Equal(t, is.Must(watch.Next(ctx)), 2)
		is.Must(checkpoint.Restore.Call(ctx, j, none))
		is.Equal(t, is.Must(watch.Next(ctx)), 1)
		is.Equal(t, count(t, open(t, journals(is.CopyOf(t, dir), durable)).Local("j")), 1)
	})
}

func TestDoReturnsOnceADurableStateIsStored(t *testing.T) {
	dir := t.TempDir()
	o := is.Must(open(t, journals(dir, true)).store.Add(t.Context(), "j", "journal", Journal{Count: 1}))
	is.OK(t, o.Do(t.Context(), func(context.Context) error {
		o.State().(*Journal).Count += 6
		return nil
	}))
	is.Equal(t, count(t, open(t, journals(is.CopyOf(t, dir), true)).Local("j")), 7)
}

func TestPassivationLosesAndReordersNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, durable bool) {
		const senders, each, messages = 4, 10, 1500
		ctx, config := t.Context(), journals(t.TempDir(), durable)
		config.Active = 3
		h := open(t, config)
		var sending sync.WaitGroup
		for s := range senders {
			shadow := h.Local
			if s%2 == 0 {
				shadow = is.Must(bare(t, object.Config{}).Connect(ctx, h.URLs()[0])).Shadow
			}
			name := func(i int) string { return fmt.Sprintf("j%d-%d", s, i) }
			for i := range each {
				h.add(t, name(i))
			}
			sending.Go(func() {
				random, sent := rand.New(rand.NewPCG(1, uint64(s))), [each]int{}
				for n := range messages {
					i := random.IntN(each)
					sent[i]++
					if n%8 != 0 {
						is.OK(t, Append.Send(ctx, shadow(name(i)), Entry{N: sent[i]}))
					} else if _, err := Append.Call(ctx, shadow(name(i)), Entry{N: sent[i]}); err != nil {
						t.Error(err)
						return
					}
					if n%200 == 0 {
						runtime.GC() // so that shells vanish too
					}
				}
				for i, want := range sent {
					is.Equal(t, count(t, shadow(name(i))), want)
				}
			})
		}
		sending.Wait()
		is.Eventually(t, "the active objects are within the bound", func() bool { return h.active() == config.Active })
	})
}

func TestStartLoadsNothingAndTheLeastRecentLeaves(t *testing.T) {
	config := journals(t.TempDir(), false)
	config.Active = 2
	h := open(t, config)
	for _, name := range []string{"a", "b", "c"} {
		h.add(t, name)
	}
	is.OK(t, h.Close())
	h = open(t, config)
	is.Equal(t, h.active(), 0)
	for _, name := range []string{"a", "b", "a", "c"} {
		count(t, h.Local(name))
		<-inside.Object(h.Object(name)).Idle()
	}
	is.Eventually(t, "b has left", func() bool { return h.active() == 2 })
	for o := range h.Objects() {
		if o.Name() == "b" {
			t.Error("b is still active")
		}
	}
}

func TestObjectsInUseStayActive(t *testing.T) {
	ctx, config := t.Context(), journals(t.TempDir(), false)
	config.Active = 1
	h := open(t, config)
	asked, watched := h.add(t, "asked"), h.add(t, "watched")
	answer := is.Must(Defer.Start(ctx, asked, none))
	watch := is.Must(object.Watch[int](ctx, watched, "count"))
	is.Equal(t, is.Must(watch.Next(ctx)), 0)
	pinned, unpin := is.Must(h.store.Add(ctx, "pinned", "journal", nil)).Pin()
	defer unpin()
	for i := range 20 {
		h.add(t, fmt.Sprint("other", i))
	}
	active := map[string]bool{}
	for o := range h.Objects() {
		active[o.Name()] = true
	}
	is.Equal(t, []bool{active["asked"], active["watched"], active["pinned"], active["other0"]}, []bool{true, true, true, false})
	is.Must(Append.Call(ctx, asked, Entry{}))
	is.Equal(t, is.Must(answer.Next(ctx)), 1)
	is.OK(t, h.store.Remove("pinned"))
	<-pinned.Done()
}

func TestAStoredNameIsTaken(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	h := open(t, journals(dir, true))
	is.Must(Append.Call(ctx, h.add(t, "j"), Entry{}))
	is.OK(t, h.Close())

	h = open(t, journals(dir, true))
	is.Failure(t, is.Err(h.Add("J", journalKind, &Journal{})), object.ErrNameTaken)
	is.Failure(t, is.Err(h.store.Add(ctx, "j", "journal", nil)), object.ErrNameTaken)
	is.Failure(t, is.Err(h.store.Ensure(ctx, "j", checkpoint.Record, nil)), object.ErrNameTaken, "stored as a journal")
	is.Failure(t, inside.Link(is.Must(h.Dial(ctx, bare(t, object.Config{Listen: []string{"tcp://127.0.0.1:0"}}).URLs()[0]))).Register("j"), object.ErrNameTaken)
	is.Equal(t, count(t, is.Must(h.store.Ensure(ctx, "j", "journal", Journal{Count: 9})).Shadow()), 1)

	h.Object("j").Remove()
	is.Equal(t, count(t, h.add(t, "j")), 0)
	is.OK(t, h.store.Remove("j"))
	is.Equal(t, open(t, journals(is.CopyOf(t, dir), true)).Local("j"), nil)
}

func TestAddRefusesWhatItCannotStore(t *testing.T) {
	config := journals("", true)
	config.Active = 1
	ctx, h := t.Context(), open(t, config)
	add := func(name, kind, state string) error {
		return is.Err(h.store.Add(ctx, name, kind, kqml.MustParse(state)))
	}
	is.Failure(t, add("j", "diary", "()"), checkpoint.ErrUnknownKind, "journal, record")
	is.Failure(t, add("j", "journal", "(:cuont 1)"), object.ErrBadArgument, "cuont")
	is.Failure(t, add("two words", "journal", "()"), object.ErrBadArgument, "cannot name")
	is.Failure(t, add("r", "record", "(:a 1 :A 2)"), object.ErrBadArgument, "already a property")
	is.Equal(t, is.Must(h.store.Add(ctx, "j", "journal", nil)).Speaks("checkpoint"), false)
	is.Failure(t, add("k", "journal", "()"), object.ErrLimit)
}

func TestARecordIsJustProperties(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	r := is.Must(open(t, checkpoint.Config{Dir: dir}).store.Add(ctx, "hall", checkpoint.Record, kqml.MustParse("(:target 21)"))).Shadow()
	is.OK(t, object.Set(ctx, r, "target", `"warm" (enough)`))
	is.Failure(t, object.Set(ctx, r, "tagret", 1), object.ErrUnknownProperty)

	later := open(t, checkpoint.Config{Dir: is.CopyOf(t, dir)})
	r = is.Must(later.store.Ensure(ctx, "hall", checkpoint.Record, kqml.MustParse("(:target 21 :floor 2)"))).Shadow()
	is.Equal(t, is.Must(object.Get[string](ctx, r, "target")), `"warm" (enough)`)
	is.Equal(t, is.Must(object.Get[int](ctx, r, "floor")), 2)
}

func TestASnapshotHasNoSecrets(t *testing.T) {
	o := is.Must(open(t, journals("", false)).store.Add(t.Context(), "j", "journal", Journal{Count: 3, PIN: "1234"}))
	is.Equal(t, is.Must(checkpoint.AskSnapshot.Call(t.Context(), o.Shadow(), none)).State.String(), `(:count 3 :text "")`)
}

func TestAStoreInAClusterNeedsOne(t *testing.T) {
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	is.Failure(t, is.Err(checkpoint.Open(exe, checkpoint.Config{InCluster: true})), nil, "only in a cluster")
}
