package scheduling_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

const chain = `:tasks ((:name a ANY :do (work :tag a :with "kept")) (:name b ANY :do (work :tag b :for "5m" :with $a.with)))`

func TestARestartedSchedulerCarriesOn(t *testing.T) {
	inWorld(t, scheduling.Config{Dir: t.TempDir()}, func(w *world) {
		w.hire("ann", worker{})
		ref, late := w.submit(chain), w.submit(`:deadline "90s" :tasks ((:name c ANY :do (work :tag c :for "5m")))`)
		followed := make(chan map[string]string)
		go func() { followed <- w.follow(ref) }()
		time.Sleep(time.Minute)
		w.restartScheduler(time.Minute)
		is.Equal(w, (<-followed)[""], "done;")
		is.Equal(w, w.result(ref, "b"), `(:by "ann" :with "kept")`)
		is.Equal(w, []int{len(w.noted("starts a")), len(w.noted("starts b")), len(w.noted("starts c"))}, []int{1, 2, 1})
		is.Equal(w, w.follow(late)[""], "failed the deadline has passed;")
	})
}

func TestACleanRestartLetsRunningTasksFinish(t *testing.T) {
	inWorld(t, scheduling.Config{Dir: t.TempDir()}, func(w *world) {
		w.hire("ann", worker{})
		ref := w.submit(`:tasks ((:name a ANY :do (work :tag a :for "3s" :with "kept")) (:name b ANY :do (work :tag b :for "1s" :with $a.with)))`)
		time.Sleep(time.Second)
		w.restartScheduler(time.Minute)
		is.Equal(w, w.follow(ref)[""], "done;")
		is.Equal(w, w.result(ref, "b"), `(:by "ann" :with "kept")`)
		is.Equal(w, []int{len(w.noted("starts a")), len(w.noted("starts b"))}, []int{1, 1})
	})
}

func TestWithoutADirectoryItsFollowersLearnThatItHasForgotten(t *testing.T) {
	inWorld(t, scheduling.Config{}, func(w *world) {
		w.hire("ann", worker{})
		ref, last := w.submit(chain), make(chan error)
		go func() {
			var err error
			for _, err = range scheduling.Follow(w.Context(), w.scheduler, ref) { // to the last
			}
			last <- err
		}()
		time.Sleep(time.Minute)
		w.restartScheduler(time.Second)
		is.Failure(w, <-last, object.ErrSorry, "no contract "+string(ref.ID))
	})
}

// copyOfFormat1 has a contract that has failed, and then chain, whose first task is done. It must
// open in every release. Never rewrite it.
func copyOfFormat1(t *testing.T) string {
	dir := t.TempDir()
	is.OK(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	return dir
}

func TestFormat1Opens(t *testing.T) {
	inWorld(t, scheduling.Config{Dir: copyOfFormat1(t)}, func(w *world) {
		w.hire("bob", worker{})
		all := is.Must(scheduling.AskContracts.Call(w.Context(), w.scheduler, struct{}{}))
		is.Equal(w, w.follow(all[0].Ref), map[string]string{"x": "failed ann it went wrong;", "": "failed the task x failed: it went wrong;"})
		is.Equal(w, w.follow(all[1].Ref)["a"], "done ann;")
		is.Equal(w, w.result(all[1].Ref, "b"), `(:by "bob" :with "kept")`)
	})
}

func TestADamagedContractHarmsNoOther(t *testing.T) {
	dir := copyOfFormat1(t)
	file := filepath.Join(dir, scheduling.Name, store.FileName)
	is.OK(t, os.WriteFile(file, bytes.ReplaceAll(is.Must(os.ReadFile(file)), []byte(`:with "kept"`), []byte(`:with "lost"`)), 0o600))
	inWorld(t, scheduling.Config{Dir: dir}, func(w *world) {
		all := is.Must(scheduling.AskContracts.Call(w.Context(), w.scheduler, struct{}{}))
		is.Equal(w, []any{len(all), all[0].State}, []any{1, scheduling.Failed})
	})
}
