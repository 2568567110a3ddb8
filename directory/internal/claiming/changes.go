// Package claiming keeps a directory informed of an executable's names. It has what the central
// directory's members and a cluster's have in common: they collect what has changed, pass it on
// in rounds, and let callers wait for a round.
package claiming

import (
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// Changes holds what the directory has yet to hear about each name. Its keys are folded names.
// It is not safe for concurrent use.
type Changes[C any] map[string]C

// Of returns the change to a name, or the zero change if there is none.
func (c Changes[C]) Of(name string) C { return c[fold.Case(name)] }

// Set replaces any earlier change to a name.
func (c Changes[C]) Set(name string, change C) { c[fold.Case(name)] = change }

// SetIfAbsent is for a change that may be older than one which is already there.
func (c Changes[C]) SetIfAbsent(name string, change C) {
	key := fold.Case(name)
	if _, found := c[key]; !found {
		c[key] = change
	}
}

// Take returns the changes for a round to pass on, and leaves c empty.
func (c *Changes[C]) Take() Changes[C] {
	taken := *c
	*c = Changes[C]{}
	return taken
}

// LocalNames returns the names of an executable's objects, and those of the agents on its links.
func LocalNames(exe *object.Executable) []string {
	var names []string
	for o := range exe.Objects() {
		names = append(names, o.Name())
	}
	for _, l := range inside.Executable(exe).Links() {
		names = append(names, l.Names()...)
	}
	return names
}
