package agvent_test

import (
	"bytes"
	"crypto/ecdh"
	"os"
	"path/filepath"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/agvent"
)

var fixtureKey = is.Must(ecdh.X25519().NewPrivateKey(bytes.Repeat([]byte{7}, 32)))

// testdata/format-1 has the data of server b, where an agvent with a behaviour and then a sealed one
// wait for the client with that ticket. It must open in every release. Never rewrite it.
func TestAgventsOfFormat1AreDelivered(t *testing.T) {
	dir, config := is.CopyOf(t, "testdata/format-1"), agvent.Config{Key: fixtureKey}
	is.OK(t, kqml.Unmarshal(kqml.MustParse(string(is.Must(os.ReadFile(filepath.Join(dir, "ticket"))))), &config.Ticket))
	inWorld(t, "", agvent.Limits{}, func(w *world) {
		w.dir = func(string) string { return dir }
		w.server("b")
		ann := w.subscriberWith(config, "ann", "b")
		is.Mentions(w, ann.heard(), "bid 8; bid 4; note agreed; (lot :price 8); (lot :price 9)")
		is.Equal(w, ann.last().Sealed.String(), `"reserve"`)
	})
}
