package roles

import (
	"cmp"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bondkqml/bond/internal/service/fault"
)

const maxRecentExits = 4096

var errUnknown = fault.Errorf(ErrSilent, "the node has no such participant")

// recentExits remembers the latest participants to go, and why, so that a repeated open
// that comes late makes no new one. The node's lock guards it.
type recentExits struct {
	reasons *simplelru.LRU[string, error]
}

func newRecentExits() recentExits {
	reasons, _ := simplelru.NewLRU[string, error](maxRecentExits, nil) // This fails only for a bad size.
	return recentExits{reasons}
}

// add keeps the first reason that is given for a participant.
func (r recentExits) add(id string, why error) {
	if !r.has(id) {
		// Without a copy, the id would keep its whole message in memory.
		r.reasons.Add(strings.Clone(id), why)
	}
}

func (r recentExits) has(id string) bool { return r.reasons.Contains(id) }

// why returns errUnknown unless a reason is remembered.
func (r recentExits) why(id string) error {
	why, _ := r.reasons.Peek(id)
	return cmp.Or(why, errUnknown)
}
