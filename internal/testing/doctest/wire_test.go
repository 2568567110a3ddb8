package doctest

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestTheWireReferenceShowsRealConversations(t *testing.T) {
	t.Setenv("BOND_UPDATE", "") // Play would rewrite the copy, and pass
	var script []byte
	for _, b := range readPage(t, "docs/wire.md").blocksOf("kqml") {
		script = append(script, b.text...)
	}
	is.Mentions(t, string(script), "ann>", "ann<")
	path := filepath.Join(t.TempDir(), "wire.txt")
	is.OK(t, os.WriteFile(path, script, 0o600))
	synctest.Test(t, func(t *testing.T) {
		net := objecttest.NewNetwork(t, 1)
		server, err := bond.Start(bond.Config{
			Config:     net.Config(object.Config{Name: "alpha"}),
			Dispatcher: &pubsub.Config{},
			Setup:      func(s *bond.Server) error { return demo.Host(s.Executable) },
		})
		is.OK(t, err)
		defer server.Close()
		net.Play(path, server.URLs()[0])
	})
}
