package bond_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
)

// leadsAway matches what could begin a path outside the file's own folder.
var leadsAway = regexp.MustCompile(`\\|\.\x00*\.|['"][\s\x00]*(/|\w:)`)

// A configuration is read, or refused by name. No server is started from it.
func FuzzConfigFile(f *testing.F) {
	f.Add(`name = "alpha"
listen = [":0"]
limits = {wait = "5s"}
directory = {url = "alpha:1"}
dispatcher = {neighbors = [":1"]}
locations = {fleet = ["v1"]}
trust = {mutual = true, names = {ann = ["a"]}}
scheduler = {keep = 1}
database = [{name = "d", tables = ["t"]}]
wrapper = [{name = "w", command = ["w"], timeout = "1s"}]
source = [{name = "s", table = "t", poll = "1s"}]
view = [{name = "v", query = "select a from s", policy = "sweep", priorities = {a = 1.5}}]
[[object]]
name = "c"
kind = "counter"
`)
	f.Add("[nats]\nurl = 'nats://alpha'\n[tls]\ncertificate = 'c'\nkey = 'k'\n")
	f.Add("[[limits]]\nwait = “5s”\n[unknown]")
	path := filepath.Join(f.TempDir(), "a.toml")
	f.Fuzz(func(t *testing.T, text string) {
		if leadsAway.MatchString(text) {
			t.Skip()
		}
		is.OK(t, os.WriteFile(path, []byte(text), 0o600))
		if err := new(bond.Config).ReadFile(path); err != nil {
			is.Mentions(t, err.Error(), path)
		}
	})
}
