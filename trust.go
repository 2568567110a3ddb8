package bond

import (
	"cmp"
	"maps"
	"slices"

	"github.com/bondkqml/bond/subprotocol/security"
)

// A trustTable is the [trust] part of a configuration file.
type trustTable struct {
	Identity, Authority string
	Mutual              bool
	DialAnonymous       bool `toml:"dial-anonymous"`
	Relays              []string
	Recheck, Grace      duration
	Names               map[string][]string
	Allow               []ruleTable
}

// A ruleTable is one rule of the access list.
type ruleTable struct {
	Identity, Object, Subprotocol, Operation, Rights nameList
}

// A nameList is written as a list, or as one name.
type nameList []string

// UnmarshalText reads one name. An empty one is the same as leaving the key out.
func (l *nameList) UnmarshalText(text []byte) error {
	if len(text) > 0 {
		*l = nameList{string(text)}
	}
	return nil
}

// split returns the list as a [security.Rule] holds it. One that is empty, or has an empty name,
// stays a list, so that package security refuses it and does not take it for any.
func (l nameList) split() (one string, many []string) {
	if len(l) == 1 && l[0] != "" {
		return l[0], nil
	}
	return "", l
}

func (t ruleTable) rule() (r security.Rule) {
	r.Identity, r.Identities = t.Identity.split()
	r.Object, r.Objects = t.Object.split()
	r.Subprotocol, r.Subprotocols = t.Subprotocol.split()
	r.Operation, r.Operations = t.Operation.split()
	for _, name := range t.Rights {
		r.Rights = append(r.Rights, security.Rights(name))
	}
	return r
}

func readTrust(f *configFile, c *Config) error {
	given := f.Trust
	if given == nil {
		return nil
	}
	t := c.ownTrust()
	override(&t.Mutual, given.Mutual)
	override(&t.DialAnonymous, given.DialAnonymous)
	override(&t.Recheck, given.Recheck.Duration)
	override(&t.Grace, given.Grace.Duration)
	t.Relays = slices.Concat(t.Relays, given.Relays)
	t.Allow = slices.Clone(t.Allow)
	for _, r := range given.Allow {
		t.Allow = append(t.Allow, r.rule())
	}
	names := map[string][]string{}
	maps.Copy(names, t.Names)
	maps.Copy(names, given.Names)
	t.Names = names
	return c.loadKeys(f.resolve(given.Identity), f.resolve(given.Authority))
}

// ownTrust turns trust on, with settings that c shares with no other Config.
func (c *Config) ownTrust() *security.Config {
	c.Trust = new(*cmp.Or(c.Trust, new(security.Config)))
	return c.Trust
}

// loadKeys turns trust on with the key file and the authority at the given paths. It skips a path that is empty.
func (c *Config) loadKeys(identity, authority string) (err error) {
	if identity != "" {
		c.ownTrust().Key, err = security.LoadKey(identity)
	}
	if authority != "" && err == nil {
		c.ownTrust().Authority, err = security.OpenAuthority(authority)
	}
	return err
}

func hostAuthority(s *Server, c *Config) error {
	if c.Trust == nil || c.Trust.Authority == nil {
		return nil
	}
	return c.Trust.Authority.Host(s.Executable)
}
