package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
)

// rank returns members in the order in which they are offered an object. Those that host its family
// come first, and those that are leaving last. Otherwise the order is that of a hash of both names, so
// all members agree on it, objects are spread evenly, and a member that comes or goes changes only
// its own share.
func rank(name string, members []listing) []listing {
	type candidate struct {
		listing
		class int
		hash  uint64
	}
	family := storednames.FamilyOf(name)
	candidates := make([]candidate, len(members))
	for i, l := range members {
		sum := sha256.Sum256([]byte(fold.Case(l.Executable) + " " + fold.Case(name)))
		candidates[i] = candidate{listing: l, hash: binary.BigEndian.Uint64(sum[:])}
		switch {
		case l.Leaving:
			candidates[i].class = 2
		case !l.hosts(family):
			candidates[i].class = 1
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.hash, b.hash))
	})
	ranked := make([]listing, len(members))
	for i, c := range candidates {
		ranked[i] = c.listing
	}
	return ranked
}
