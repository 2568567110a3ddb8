package checkpoint_test

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"math"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func storedRecord(texts ...string) (data []byte) {
	for _, text := range texts {
		data = append(binary.AppendUvarint(data, uint64(len(text))), text...)
	}
	return append(data, 0, 0)
}

// recordWithAgenda has format 2, and no notes.
func recordWithAgenda(agenda string) []byte {
	data := storedRecord("hall", "record", "(:target 21)", "", "", "")
	data = data[:len(data)-2]
	for _, n := range []uint64{math.MaxUint64, 0, 2, 0, 0, uint64(len(agenda))} {
		data = binary.AppendUvarint(data, n)
	}
	data = append(data, agenda...)
	return append(data, 0)
}

// Whatever lies beneath a checksum that fits, the object is served under its own name or refused
// at once, and the store goes on.
func FuzzRecord(f *testing.F) {
	f.Add(storedRecord("hall", "record", "(:target 21 :rooms (a b))", "(:target 5)", "", ""), false)
	f.Add(storedRecord("hall", "record", "", "", "beta", ""), false)
	f.Add(storedRecord("hall", "record", "(:target 21)", "", "beta", "m1"), true)
	f.Add(storedRecord("other", "record", "(:target 21)", "", "", ""), false)
	f.Add(storedRecord("hall", "record", "", "", "alpha", ""), true)
	f.Add(recordWithAgenda(`(:life l :notes n :wake 1 :alarms ((:name a :due 1 :number 1 :text "(tell :content (x))" :made 1)))`), false)
	f.Add(recordWithAgenda(`(:life l :notes n :outboxes ((:receiver far :posts ((:number 1 :text "(achieve :content (x))" :made 1)))))`), false)
	f.Fuzz(func(t *testing.T, record []byte, departing bool) {
		synctest.Test(t, func(t *testing.T) {
			ctx, dir := t.Context(), t.TempDir()
			changes := []store.Change{{Bucket: "objects", Key: "hall", Value: record}}
			if departing {
				changes = append(changes, store.Change{Bucket: "departures", Key: "hall", Value: []byte{}})
			}
			db := is.Must(store.Open(dir, 0))
			is.OK(t, errors.Join(db.Write(changes...), db.Close()))

			exe := objecttest.NewNetwork(t, 1).Start(object.Config{Name: "alpha", Logger: slog.New(slog.DiscardHandler)})
			s := is.Must(checkpoint.Open(exe, checkpoint.Config{Dir: dir}))
			for _, text := range []string{"(get subprotocols)", "(set target 1)", "(snapshot)", "(restore)", "(checkpoint)"} {
				hall, err := exe.Find(ctx, "hall")
				if err == nil {
					_, err = hall.Ask(ctx, kqml.NewMessage(kqml.Request, kqml.MustParse(text)))
				}
				if errors.Is(err, object.ErrPanic) || errors.Is(err, object.ErrTimeout) {
					t.Fatalf("%s: %v", text, err)
				}
			}
			is.Must(s.Add(ctx, "fresh", checkpoint.Record, nil))
			is.OK(t, exe.Close())

			db = is.Must(store.Open(dir, 0))
			defer db.Close()
			is.Equal(t, slices.DeleteFunc(is.Must(db.Keys("objects")), func(key string) bool { return key == "hall" }), []string{"fresh"})
		})
	})
}
