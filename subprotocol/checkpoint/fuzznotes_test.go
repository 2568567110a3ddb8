package checkpoint_test

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// Whatever is stored beside the records, the start is refused as damaged, or the store goes on and
// rings each alarm once.
func FuzzNotesAndWakes(f *testing.F) {
	f.Add([]byte{}, []byte{}, "000000000001 account/ann", "group")
	f.Add([]byte("\x03 a note that is long enough for its hash\x00\x00(tell"), []byte{}, "soon", "")
	f.Add([]byte{1}, []byte("\x7e"), "-1 account/", " ")
	f.Fuzz(func(t *testing.T, note, journal []byte, wake, buried string) {
		if len(wake)+len(buried) > 1000 {
			t.Skip()
		}
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			keyed := object.WithKey(t.Context(), "k1")
			later := demo.DepositLaterArgs{Amount: 5, After: time.Minute}
			exe := is.Must(openAccountsIn(t, dir))
			is.Must(demo.DepositLater.Call(keyed, demo.Accounts.Get(exe, "ann"), later))
			is.OK(t, exe.Close())

			db := is.Must(store.OpenJournaled(dir, 0, "notes"))
			changes := []store.Change{
				{Bucket: "notes", Key: is.Must(db.Keys("notes"))[0], Value: append([]byte{}, note...)},
				{Bucket: "journal", Key: "00000000000000ff", Value: journal},
				{Bucket: "wakes", Key: wake + "x", Value: []byte{}},
				{Bucket: "buried", Key: buried + "x", Value: []byte{}},
			}
			is.OK(t, errors.Join(db.Write(changes...), db.Close()))

			exe, err := openAccountsIn(t, dir)
			if errors.Is(err, checkpoint.ErrDamaged) {
				return
			}
			is.OK(t, err)
			ann := demo.Accounts.Get(exe, "ann")
			time.Sleep(2 * time.Minute)
			is.Equal(t, is.Must(object.Get[int](t.Context(), ann, "balance")), 5)
			_, err = demo.DepositLater.Call(keyed, ann, later)
			if errors.Is(err, object.ErrPanic) || errors.Is(err, object.ErrTimeout) {
				t.Fatal(err)
			}
		})
	})
}

func TestAnAlarmRingsAlthoughTheTimeOfItsWakeIsDamaged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		exe := is.Must(openAccountsIn(t, dir))
		later := demo.DepositLaterArgs{Amount: 5, After: time.Minute}
		is.Must(demo.DepositLater.Call(t.Context(), demo.Accounts.Get(exe, "ann"), later))
		is.OK(t, exe.Close())

		db := is.Must(store.OpenJournaled(dir, 0, "notes"))
		key := is.Must(db.Keys("wakes"))[0]
		removed := store.Change{Bucket: "wakes", Key: key}
		damaged := store.Change{Bucket: "wakes", Key: "?" + key[1:], Value: []byte{}}
		is.OK(t, errors.Join(db.Write(removed, damaged), db.Close()))

		exe = is.Must(openAccountsIn(t, dir))
		time.Sleep(2 * time.Minute)
		is.Equal(t, is.Must(object.Get[int](t.Context(), demo.Accounts.Get(exe, "ann"), "balance")), 5)
	})
}

func openAccountsIn(t *testing.T, dir string) (*object.Executable, error) {
	exe := objecttest.NewNetwork(t, 1).Start(object.Config{Name: "alpha", Logger: slog.New(slog.DiscardHandler)})
	_, err := checkpoint.Open(exe, checkpoint.Config{Dir: dir, Kinds: []checkpoint.Kind{demo.StoredAccount}})
	return exe, err
}
