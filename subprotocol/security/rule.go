package security

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Rule allows identities to use operations of objects. Each text is a name, or a
// pattern that ends in *. Case is ignored.
//
//	{Identity: "ann", Object: "counter"}
//	{Identities: []string{"ann", "bob"}, Object: "counter", Operations: []string{"get", "add"}}
//	{Identity: "store-*", Rights: []security.Rights{security.DirectoryMember}}
type Rule struct {
	// Identity or Identities must be given. A pattern covers only identities that have a key.
	Identity string

	// Object or Objects must be given, unless Rights is. A message that is relayed to
	// another executable is matched by its :receiver as written, such as counter@beta.
	Object string

	// Subprotocol and Operation may be left empty, for any. Getting, watching and
	// setting properties are get and set of property-access.
	Subprotocol, Operation string

	// Each list adds to the field of the same name above. The rule allows every combination.
	Identities, Objects, Subprotocols, Operations []string

	// Rights names what parts of Bond need. It takes the place of objects, subprotocols
	// and operations.
	Rights []Rights
}

// patterns is a list of which any one may match.
type patterns []string

// anything matches every name, and the lack of one.
var anything = patterns{"*"}

func (all patterns) match(name string) bool {
	for _, pattern := range all {
		if matches(pattern, name) {
			return true
		}
	}
	return false
}

func matches(pattern, name string) bool {
	if prefix, open := strings.CutSuffix(pattern, "*"); open {
		return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
	}
	return strings.EqualFold(pattern, name)
}

func (all patterns) check() error {
	for _, pattern := range all {
		if pattern == "" {
			return errors.New("a name cannot be empty")
		}
		if strings.Contains(strings.TrimSuffix(pattern, "*"), "*") || strings.ContainsAny(pattern, " \t,") {
			return fmt.Errorf("%q must be one name, or end in its only *", pattern)
		}
	}
	return nil
}

// A permission covers some operations of some objects.
type permission struct {
	objects, subprotocols, operations patterns
}

func (p permission) covers(object, subprotocol, operation string) bool {
	return p.objects.match(object) && p.subprotocols.match(subprotocol) && p.operations.match(operation)
}

// A grant gives a permission to identities. A rule makes one or more.
type grant struct {
	identities patterns
	permission
}

// grants checks the rule, and returns what it allows.
func (r Rule) grants() ([]grant, error) {
	identities, identitiesErr := combine("identities", r.Identity, r.Identities)
	objects, objectsErr := combine("objects", r.Object, r.Objects)
	subprotocols, subprotocolsErr := combine("subprotocols", r.Subprotocol, r.Subprotocols)
	operations, operationsErr := combine("operations", r.Operation, r.Operations)
	if err := errors.Join(identitiesErr, objectsErr, subprotocolsErr, operationsErr); err != nil {
		return nil, err
	}
	if identities == nil || objects == nil && len(r.Rights) == 0 {
		return nil, errors.New("it needs an identity and an object, or an identity and rights; * is any")
	}
	if len(r.Rights) == 0 {
		allowed := permission{objects: objects, subprotocols: orAnything(subprotocols), operations: orAnything(operations)}
		return []grant{{identities, allowed}}, nil
	}
	if objects != nil || subprotocols != nil || operations != nil {
		return nil, errors.New("rights take the place of an object, a subprotocol and an operation: give those in a rule of their own")
	}
	var grants []grant
	for _, rights := range r.Rights {
		permissions, err := rights.permissions()
		if err != nil {
			return nil, err
		}
		for _, p := range permissions {
			grants = append(grants, grant{identities, p})
		}
	}
	return grants, nil
}

// combine joins a field of a rule with its list. It returns nil if neither is given.
func combine(what, one string, list []string) (patterns, error) {
	all := patterns(slices.Clone(list))
	if one != "" {
		all = append(all, one)
	}
	if all != nil && len(all) == 0 { // Its writer meant none, and would otherwise get any.
		return nil, fmt.Errorf("the list of %s is empty", what)
	}
	return all, all.check()
}

func orAnything(given patterns) patterns {
	if given == nil {
		return anything
	}
	return given
}
