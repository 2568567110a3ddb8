package roles

import (
	"cmp"
	"strings"
)

const gravesPerGeneration = 2048

// A graveyard remembers the latest participants to go, and why, so that a repeated open
// that comes late makes no new one. The zero value is empty.
type graveyard struct{ young, old map[string]error }

func (g *graveyard) add(id string, why error) {
	if g.has(id) {
		return
	}
	if len(g.young) == gravesPerGeneration {
		clear(g.old)
		g.young, g.old = g.old, g.young
	}
	if g.young == nil {
		g.young = map[string]error{}
	}
	g.young[strings.Clone(id)] = why
}

func (g *graveyard) has(id string) bool {
	_, young := g.young[id]
	_, old := g.old[id]
	return young || old
}

func (g *graveyard) why(id string) error { return cmp.Or(g.young[id], g.old[id], errUnknown) }

var errUnknown = ErrSilent.Errorf("the node has no such participant")
