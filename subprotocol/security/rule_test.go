package security_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/subprotocol/security"
)

// readTrust reads the [trust] table of a configuration file that has the given keys.
func readTrust(t *testing.T, keys string) (security.Config, error) {
	path := filepath.Join(t.TempDir(), "bond.toml")
	is.OK(t, os.WriteFile(path, []byte("[trust]\n"+keys), 0o600))
	var config bond.Config
	if err := config.ReadFile(path); err != nil {
		return security.Config{}, err
	}
	return *config.Trust, nil
}

// trustOf makes a guard that is only asked about its rules.
func trustOf(t *testing.T, config security.Config) (*security.Trust, error) {
	config.Key = is.Must(security.CreateAuthority(t.TempDir(), "tls://127.0.0.1:0")).Public()
	return security.New(config)
}

func TestARuleAllowsEveryCombinationOfItsLists(t *testing.T) {
	inFile := is.Must(readTrust(t, `allow = [
		{ identity = ["ann", "ops-*"], object = ["a", "b*"], subprotocol = ["s", "t"], operation = ["get", "add"] },
		{ identity = "bob", object = ["c"], subprotocol = "" },
	]`))
	inGo := security.Config{Allow: rules{
		{
			Identity: "ann", Identities: []string{"ops-*"}, Objects: []string{"a", "b*"},
			Subprotocols: []string{"s", "t"}, Operation: "get", Operations: []string{"add"},
		},
		{Identity: "bob", Object: "c"},
	}}
	for _, config := range []security.Config{inFile, inGo} {
		trust := is.Must(trustOf(t, config))
		for _, name := range []string{"ann", "ops-1"} {
			p := trust.Principal(name, true)
			is.Equal(t, p.May("a", "s", "get") && p.May("B2", "t", "add") && p.May("a", "t", "get") && p.MayReach("b"), true)
			is.Equal(t, p.May("c", "s", "get") || p.May("a", "", "get") || p.May("a", "s", "set") || p.MayReach("c"), false)
		}
		bob := trust.Principal("bob", true)
		is.Equal(t, bob.May("c", "", "anything") && !bob.MayReach("a"), true)
		is.Equal(t, trust.Principal("ops-1", false).MayReach("a"), false) // A pattern covers only those with a key.
	}
}

func TestAFaultyRuleIsRefused(t *testing.T) {
	for rule, says := range map[string]string{
		`identity = "a", object = "b", operation = []`:        "the list of operations is empty",
		`identity = "a", object = "b", subprotocol = [""]`:    "a name cannot be empty",
		`identity = [], object = "b"`:                         "the list of identities is empty",
		`identity = ["a", "b c"], object = "b"`:               `"b c" must be one name`,
		`identity = "a", object = ["*b"]`:                     "its only *",
		`identity = "a", rights = []`:                         "needs an identity and an object",
		`rights = "monitor"`:                                  "needs an identity",
		`identity = "a", rights = ["monitor", "monitr"]`:      `no rights named "monitr"; these are: [agvent-publisher`,
		`identity = "a", rights = "monitor", object = "b"`:    "a rule of their own",
		`identity = "a", rights = "monitor", operation = "b"`: "a rule of their own",
	} {
		config := is.Must(readTrust(t, `allow = [{ identity = "x", object = "y" }, { `+rule+` }]`))
		is.Failure(t, is.Err(trustOf(t, config)), nil, "rule 2 of the access list", says)
	}
}
