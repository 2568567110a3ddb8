package security

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/object"
)

// A Rule allows an identity to use operations of objects. Each field is a name,
// or a pattern that ends in *. Case is ignored.
type Rule struct {
	// Identity must be given. A pattern covers only identities that have a key.
	Identity string

	// Object must be given. A message that is relayed to another executable is
	// matched by its :receiver as written, such as counter@beta.
	Object string

	// Subprotocol and Operation may be left empty, for any. Getting, watching and
	// setting properties are get and set of property-access.
	Subprotocol, Operation string
}

func matches(pattern, name string) bool {
	if prefix, open := strings.CutSuffix(pattern, "*"); open {
		return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
	}
	return pattern == "" || strings.EqualFold(pattern, name)
}

func checkPatterns(what string, patterns ...string) error {
	for _, p := range patterns {
		if strings.Contains(strings.TrimSuffix(p, "*"), "*") || strings.ContainsAny(p, " \t,") {
			return fmt.Errorf("%s: %q must be one name, or end in its only *", what, p)
		}
	}
	return nil
}

// A policy is a copy of what a Config allows. It is only read.
type policy struct {
	rules   []Rule
	names   map[string][]string
	relays  []string
	mutual  bool
	answers bool // it has the authority
}

func (p *policy) init(c Config) error {
	*p = policy{slices.Clone(c.Allow), map[string][]string{}, slices.Clone(c.Relays), c.Mutual, c.Authority != nil}
	for i, r := range p.rules {
		what := fmt.Sprintf("rule %d of the access list", i+1)
		if r.Identity == "" || r.Object == "" {
			return fmt.Errorf("%s needs an identity and an object; * is any", what)
		} else if err := checkPatterns(what, r.Identity, r.Object, r.Subprotocol, r.Operation); err != nil {
			return err
		}
	}
	for identity, patterns := range c.Names {
		if err := checkPatterns("the names of "+identity, append([]string{identity}, patterns...)...); err != nil {
			return err
		} else if identity == "" || slices.Contains(patterns, "") {
			return fmt.Errorf("the names of %q: a name cannot be empty", identity)
		}
		p.names[identity] = slices.Clone(patterns)
	}
	for _, relay := range p.relays {
		if _, err := keys.CheckName(relay); err != nil && relay != keys.Authority {
			return fmt.Errorf("relays: %w", err)
		}
	}
	return nil
}

// A standing says how an identity is known.
type standing uint8

const (
	unproven standing = iota // taken for granted
	vouched                  // named by a relay
	proven
)

type principal struct {
	policy   *policy
	name     string
	standing standing
}

func (p *policy) principal(name string, s standing) object.Principal { return &principal{p, name, s} }

func (p *principal) Name() string { return p.name }
func (p *principal) Proven() bool { return p.standing == proven }

func (p *principal) is(pattern string) bool {
	switch {
	case p.name == Anonymous && p.policy.mutual:
		return false
	case p.standing == unproven || p.name == Anonymous || p.name == Attached:
		return strings.EqualFold(pattern, p.name)
	}
	return matches(pattern, p.name)
}

func (p *principal) isAuthority(object string) bool {
	return p.policy.answers && strings.EqualFold(object, keys.Authority)
}

func (p *principal) May(object, subprotocol, operation string) bool {
	return p.isAuthority(object) && subprotocol == authenticationName || slices.ContainsFunc(p.policy.rules, func(r Rule) bool {
		return p.is(r.Identity) && matches(r.Object, object) && matches(r.Subprotocol, subprotocol) && matches(r.Operation, operation)
	})
}

func (p *principal) MayReach(object string) bool {
	return p.isAuthority(object) || slices.ContainsFunc(p.policy.rules, func(r Rule) bool { return p.is(r.Identity) && matches(r.Object, object) })
}

func (p *principal) MayName(name string) bool {
	for identity, patterns := range p.policy.names {
		if p.is(identity) && slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, name) }) {
			return true
		}
	}
	return p.name != Anonymous && strings.EqualFold(name, p.name)
}

func (p *principal) For(name string) object.Principal {
	if name == "" || !slices.ContainsFunc(p.policy.relays, func(relay string) bool { return strings.EqualFold(relay, p.name) }) {
		return nil
	}
	return p.policy.principal(strings.ToLower(name), vouched)
}
