package store_test

import (
	"fmt"
	"testing"

	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
)

func TestKeysComeInOrderAPageAtATime(t *testing.T) {
	stores := map[string]*store.Store{
		"memory": store.InMemory(),
		"plain":  is.Must(store.Open(t.TempDir(), 0)),
		"logged": is.Must(store.OpenLogged(t.TempDir(), 0)),
	}
	for name, s := range stores {
		t.Run(name, func(t *testing.T) {
			defer s.Close()
			// The first write is too large for the log, so a logged store has keys in both places.
			first := []store.Change{{Bucket: "other", Key: "large", Value: make([]byte, 3<<20)}}
			for i := range 10 {
				first = append(first, store.Change{Bucket: "b", Key: fmt.Sprint(i), Value: []byte("v")})
			}
			is.OK(t, s.Write(first...))
			for _, key := range []string{"0", "1", "2", "6"} {
				is.OK(t, s.Write(store.Change{Bucket: "b", Key: key}))
			}
			is.OK(t, s.Write(store.Change{Bucket: "b", Key: "55", Value: []byte("v")}))

			is.Equal(t, is.Must(s.KeysAfter("b", "", 3)), []string{"3", "4", "5"})
			is.Equal(t, is.Must(s.KeysAfter("b", "5", 3)), []string{"55", "7", "8"})
			is.Equal(t, is.Must(s.KeysAfter("b", "8", 3)), []string{"9"})
			is.Equal(t, len(is.Must(s.KeysAfter("absent", "", 3))), 0)
		})
	}
}
