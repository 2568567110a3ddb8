package bond_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/database"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/subprotocol/wrapper"
)

func read(t *testing.T, text string) (config bond.Config, dir string, err error) {
	dir = t.TempDir()
	is.OK(t, os.WriteFile(filepath.Join(dir, "a.toml"), []byte(text), 0o600))
	err = config.ReadFile(filepath.Join(dir, "a.toml"))
	return config, dir, err
}

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	clean := `name = "alpha"
listen = [":0"]
data = "d"
[limits]
wait = "5s"
[locations]
fleet = ["v1", "v2"]

[dispatcher]
neighbors = [":1"]
away = "1h"
[[object]]
name = "hall"
kind = "record"
state = { room = "café (\"big\")", lit = true, levels = [1, 2.5], owner = { name = "ann" } }
`
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n\r\n"), strings.TrimSpace(clean), string(wide)} {
		c, dir, err := read(t, text)
		is.OK(t, err)
		is.Equal(t, []any{c.Name, c.Listen, c.Store.Dir, c.Limits.Wait}, []any{"alpha", []string{":0"}, filepath.Join(dir, "d"), 5 * time.Second})
		is.Equal(t, c.Locations.Fleet, []string{"v1", "v2"})
		is.Equal(t, *c.Dispatcher, pubsub.Config{Neighbors: []string{":1"}, Limits: pubsub.Limits{Away: time.Hour}})
		is.Equal(t, c.Objects[0].State.(kqml.Value).String(), `(:levels (1 2.5) :lit true :owner (:name "ann") :room "café (\"big\")")`)
	}
}

func TestServicesAreListed(t *testing.T) {
	c, dir, err := read(t, `
[[database]]
name = "near"
url = "shop.db"
tables = ["part"]
versions = { part = "revision" }
[[database]]
name = "far"
url = "postgres://ann@db/shop"
objects = ["note"]
timeout = "1s"
idle = "2s"
[[wrapper]]
name = "w"
program = "p"
command = ["./bin/p", "./x"]
args = 1
options = true
env = ["A=b"]
timeout = "3s"
output-limit = 4
parallel = 5
cost = 6
[scheduler]
name = "s"
parallel = 1
contracts = 2
keep = 3
memory = 4`)
	is.OK(t, err)
	is.Equal(t, c.Databases, []database.Config{
		{Name: "near", URL: filepath.Join(dir, "shop.db"), Tables: []string{"part"}, Versions: map[string]string{"part": "revision"}},
		{Name: "far", URL: "postgres://ann@db/shop", Objects: []string{"note"}, Timeout: time.Second, Idle: 2 * time.Second},
	})
	is.Equal(t, c.Wrappers, []wrapper.Config{{
		Name: "w", Program: "p", Command: []string{filepath.Join(dir, "bin", "p"), "./x"}, Args: 1, Options: true, Dir: dir, Env: []string{"A=b"},
		Timeout: 3 * time.Second, OutputLimit: 4, Parallel: 5, Cost: 6,
	}})
	is.Equal(t, *c.Scheduler, scheduling.Config{Name: "s", Parallel: 1, Contracts: 2, Keep: 3, MaxBytes: 4})
}

func TestAWrongFileIsExplained(t *testing.T) {
	for text, says := range map[string]string{
		"name = 'a'\nlisen = []":                           "a.toml:2: unknown key lisen",
		"[[trust.allow]]\nidentity = 'a'\noperaton = 'x'":  "a.toml:3: unknown key trust.allow.operaton",
		"\n\n[directories]\ncentral = true":                "a.toml:3: unknown key directories",
		"\nlisten = ['udp://x:1']":                         "a.toml:2:11: \"udp://x:1\": the scheme must be",
		"listen = ':0'":                                    "a.toml:1:10: expected a list",
		"insecure = 'yes'":                                 "expected true or false",
		"[limits]\nwait = '5 minutes'":                     "a.toml:2:8: \"5 minutes\" is not a time",
		"[limits]\nwait = 5":                               "is not a time",
		"[object]\nname = 'a'":                             "needs a name and a kind",
		"[[wrapper]]\ncommand = 'sort -n'":                 "a.toml:2:11: expected a list",
		"[[wrapper]]\ncost = 'low'":                        "expected a number",
		"[[database]]\nurl = 'a.db'":                       "number 1 needs a name",
		"name = “alpha”":                                   "curly quotes",
		"\nname = 'caf\xe9'":                               "a.toml:2: the text is not UTF-8",
		"n\x00=\x001\x00":                                  "UTF-16 without a byte-order mark",
		"name = 5":                                         "a.toml:1:8: expected text in quotes, found a TOML integer",
		"origins = ['a', true]":                            "expected text in quotes, found a TOML boolean",
		"[limits]\nlinks = 1.5":                            "expected a whole number, found a TOML float",
		"limits = { links = 'x' }":                         "expected a whole number, found a TOML string",
		"limits = 5":                                       "expected a table, found a TOML integer",
		"[name]":                                           "expected text in quotes, found a TOML table",
		"view = 'v'":                                       "expected tables, each under [[two brackets]]",
		"[[view]]\nmax-rows = 1\n[[view]]\nmax-rows = []":  "a.toml:4:12: expected a whole number, found a TOML array",
		"name = 'a'\nname = 'b'":                           "a.toml:2",
		"[trust]\nidentity = 'missing.key'":                "missing.key",
		"object = [{name='a', kind='b', state={'x y'=1}}]": "cannot be a keyword",
	} {
		if _, _, err := read(t, text); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want %s", text, err, says)
		}
	}
}

func TestANamelessDispatcherIsNamedForItsPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		net := objecttest.NewNetwork(t, 1)
		nameAt := func(url string) string {
			s := is.Must(bond.Start(bond.Config{Config: object.Config{Network: net.Host("h"), Listen: []string{url}}, Dispatcher: &pubsub.Config{}}))
			defer s.Close()
			return s.Name()
		}
		fixed, picked := nameAt("h:1"), nameAt("h:0")
		is.Equal(t, []bool{nameAt("h:1") == fixed, nameAt("h:2") == fixed, nameAt("h:0") == picked}, []bool{true, false, false})
	})
}
