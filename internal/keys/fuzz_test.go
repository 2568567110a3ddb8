package keys_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/testing/is"
)

// A key file is refused by name, or can be used, and reads the same once it is written again.
func FuzzLoad(f *testing.F) {
	key := "'" + strings.Repeat("A", 43) + "='\n"
	f.Add("name = 'ann'\nauthority = 'tls://alpha:1'\nauthority-key = " + key + "private-key = " + key)
	f.Add("\uFEFFname = \"ann\"\r\ntoken = 't'\r\nauthority = 'wss://alpha:1/a'\r\nauthority-key = " + key)
	f.Add("authority-key = [1, 2]\n[name]\nx = “1”")
	path := filepath.Join(f.TempDir(), "a.key")
	f.Fuzz(func(t *testing.T, text string) {
		is.OK(t, os.WriteFile(path, []byte(text), 0o600))
		file, err := keys.Load(path)
		if err != nil {
			is.Mentions(t, err.Error(), path)
			return
		}
		if file.Private() != nil {
			is.Equal(t, len(file.Public()), len(file.AuthorityKey))
		}
		written := is.Must(toml.Marshal(file))
		is.OK(t, os.WriteFile(path, written, 0o600))
		again, err := keys.Load(path)
		is.OK(t, err)
		is.Equal(t, is.Must(toml.Marshal(again)), written)
	})
}
