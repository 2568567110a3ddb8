package dispatch

import (
	"maps"
	"slices"
	"time"
)

// A publisher such as `bondexec pub` advertises for less time than a monitor takes between two
// polls. So a node remembers the types that have lately lost their last publisher.

const maxWithdrawn = 32

// A WithdrawnType is a type as it was just before it lost its last publisher.
type WithdrawnType struct {
	Type
	At time.Time `json:"at"`
}

// WithdrawnTypes returns the latest that nobody advertises any more, the oldest first.
func (n *Node) WithdrawnTypes() []WithdrawnType { return slices.Clone(n.catalog.withdrawn) }

// noteWithdrawn compares the catalog's types with those that it had before.
func (c *catalog) noteWithdrawn(before map[string]*Type, now time.Time) {
	c.withdrawn = slices.DeleteFunc(c.withdrawn, func(w WithdrawnType) bool { return c.types[w.Name] != nil })
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if c.types[name] == nil {
			c.withdrawn = append(c.withdrawn, WithdrawnType{*before[name], now})
		}
	}
	c.withdrawn = slices.Delete(c.withdrawn, 0, max(0, len(c.withdrawn)-maxWithdrawn))
}
