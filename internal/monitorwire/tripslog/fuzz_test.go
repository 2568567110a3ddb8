package tripslog_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/monitorwire/tripslog"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// Any text gives entries, or an error with its line. As a client's name, a fault and a
// message, it reads back from a log as three entries.
func FuzzRead(f *testing.F) {
	f.Add("<LOG TIME=\"4:19 PM\" DATE=\"3/2/26\">\n<R T=\"00:00:01.00\" S=\"ann\">\n(a :b \"\n</R>\n\")\n</R>\n<EXIT T=\"0:0:9\" S=\"ann\" />\n</LOG>")
	f.Add("<ERROR T=\"1:2:3\" S=\"a\">\nwrong\n</ERROR>\n<S T=\"1:2:3\" R=\"a\">\n(a\n")
	f.Add("(tell :content (\"two\n</R>\nlines\" |a\n</R>\n|))")
	f.Add("</ERROR>")
	f.Add(strings.Repeat("\n</R>\n", 200))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		is.Frugal(t, 4<<20+1000*len(text), func() {
			for e, err := range tripslog.Read(text) {
				if err != nil {
					is.Mentions(t, err.Error(), "line ")
				} else {
					is.Equal(t, e.Message.IsZero(), e.Tag == tripslog.Malformed || e.Tag == tripslog.Exited)
				}
			}
		})

		m, err := kqml.ParseMessage(text)
		if err != nil {
			m = kqml.NewMessage("tell", kqml.String(text))
		}
		w := is.Must(tripslog.Create(dir))
		is.OK(t, errors.Join(w.Received(text, m.String()), w.Malformed(text, errors.New(text)), w.Exited(text), w.Close()))
		var entries []tripslog.Entry
		for e, err := range tripslog.Read(string(is.Must(os.ReadFile(filepath.Join(dir, tripslog.FileName))))) {
			is.OK(t, err)
			entries = append(entries, e)
		}
		is.Equal(t, len(entries), 3)
		is.Equal(t, entries[0].Message, m)
	})
}
