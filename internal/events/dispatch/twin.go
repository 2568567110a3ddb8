package dispatch

import (
	"cmp"
	"fmt"
)

// An Identity tells a running dispatcher from any other of its name.
type Identity struct {
	Name     string `kqml:",required"`
	Instance string `kqml:",required"` // Instance is new at each start.
	Started  int64  // Started is Unix time in nanoseconds.
	Accepted int64  `kqml:",omitempty"` // Accepted counts the events since then.
}

// Identity returns the node's identity.
func (n *Node) Identity() Identity {
	return Identity{
		Name:     n.self.name,
		Instance: n.config.Epoch,
		Started:  n.started.UnixNano(),
		Accepted: n.counts.Published,
	}
}

// Precedes reports whether a dispatcher has a better right to its name than a twin. The one that
// started first has, and every dispatcher that is asked says the same.
func (id Identity) Precedes(twin Identity) bool {
	return cmp.Or(cmp.Compare(id.Started, twin.Started), cmp.Compare(id.Instance, twin.Instance)) < 0
}

// TurnAway says that a dispatcher has been refused because another has its name. If it accepted
// events before it could be told, nobody can get them.
func (n *Node) TurnAway(twin Identity) {
	defer n.step()()
	if twin.Accepted > 0 {
		n.report(Loss{ID: fmt.Sprintf("%.80s/%.80s turned away after %d", twin.Name, twin.Instance, twin.Accepted)})
	}
}
