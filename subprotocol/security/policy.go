package security

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/object"
)

// A policy is a copy of what a Config allows. Only its history of denials changes.
type policy struct {
	grants  []grant
	names   map[string]patterns
	relays  []string
	mutual  bool
	answers bool // answers says that this executable has the authority.
	denials *denialHistory
}

func (p *policy) init(c Config) error {
	*p = policy{
		names:   map[string]patterns{},
		relays:  slices.Clone(c.Relays),
		mutual:  c.Mutual,
		answers: c.Authority != nil,
		denials: newDenialHistory(),
	}
	for i, r := range c.Allow {
		grants, err := r.grants()
		if err != nil {
			return fmt.Errorf("rule %d of the access list: %w", i+1, err)
		}
		p.grants = append(p.grants, grants...)
	}
	for identity, names := range c.Names {
		if err := append(patterns{identity}, names...).check(); err != nil {
			return fmt.Errorf("the names of %q: %w", identity, err)
		}
		p.names[identity] = slices.Clone(names)
	}
	for _, relay := range p.relays {
		if err := checkRelay(relay); err != nil {
			return fmt.Errorf("relays: %w", err)
		}
	}
	return nil
}

func checkRelay(name string) error {
	if name == keys.Authority {
		return nil
	}
	_, err := keys.CheckName(name)
	return err
}

// An assurance says how an identity is known.
type assurance uint8

const (
	unproven assurance = iota // The identity is taken for granted.
	vouched                   // A relay has named the identity.
	proven
)

type principal struct {
	policy    *policy
	name      string
	assurance assurance
}

func (p *policy) principal(name string, s assurance) object.Principal {
	return &principal{policy: p, name: name, assurance: s}
}

func (p *principal) Name() string { return p.name }
func (p *principal) Proven() bool { return p.assurance == proven }

func (p *principal) is(pattern string) bool {
	switch {
	case p.name == Anonymous && p.policy.mutual:
		return false
	case p.assurance == unproven || p.name == Anonymous || p.name == Attached:
		return strings.EqualFold(pattern, p.name)
	}
	return matches(pattern, p.name)
}

func (p *principal) isAuthority(object string) bool {
	return p.policy.answers && strings.EqualFold(object, keys.Authority)
}

func (p *principal) holds(g *grant) bool { return slices.ContainsFunc(g.identities, p.is) }

func (p *principal) May(object, subprotocol, operation string) bool {
	if p.isAuthority(object) && subprotocol == authenticationName {
		return true
	}
	for i := range p.policy.grants {
		if g := &p.policy.grants[i]; p.holds(g) && g.covers(object, subprotocol, operation) {
			return true
		}
	}
	return false
}

// MayInFamily reports whether May holds for any object of a family. Gateways list its operations by that.
func (p *principal) MayInFamily(family, subprotocol, operation string) bool {
	for i := range p.policy.grants {
		g := &p.policy.grants[i]
		for _, pattern := range g.objects {
			member := family + "/"
			if matches(member+"*", pattern) { // The pattern is for some of them, and so matches its own text.
				member = pattern
			}
			if p.holds(g) && g.covers(member, subprotocol, operation) {
				return true
			}
		}
	}
	return false
}

func (p *principal) MayReach(object string) bool {
	for i := range p.policy.grants {
		if g := &p.policy.grants[i]; p.holds(g) && g.objects.match(object) {
			return true
		}
	}
	return p.isAuthority(object)
}

func (p *principal) MayName(name string) bool {
	for identity, names := range p.policy.names {
		if p.is(identity) && names.match(name) {
			return true
		}
	}
	return p.name != Anonymous && strings.EqualFold(name, p.name)
}

func (p *principal) For(name string) object.Principal {
	if name == "" || !slices.ContainsFunc(p.policy.relays, func(relay string) bool { return strings.EqualFold(relay, p.name) }) {
		return nil
	}
	return p.policy.principal(fold.Case(name), vouched)
}
