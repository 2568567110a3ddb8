package warehouse

import (
	"sync"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/kqml"
)

const votesKept = 512

// A Change says that a vehicle has just locked a hull, or is about to release it.
type Change struct {
	Op string `json:"op"` // lock or release
	Hull
}

// A Vote is one that has reached its requester.
type Vote struct {
	Voter     string `json:"voter"`
	Requester string `json:"requester"`
	Allowed   bool   `json:"allowed"`
}

// Totals count from the start.
type Totals struct {
	Transports       int64 `json:"transports"` // that the office knows to be done
	Locks            int64 `json:"locks"`      // each of a few hulls
	Hulls            int64 `json:"hulls"`
	Votes            int64 `json:"votes"`
	Denials          int64 `json:"denials"`
	LocationMessages int64 `json:"location_messages"` // between the location server and vehicles
}

// A recorder watches the warehouse from outside. No vehicle reads from it.
type recorder struct {
	trace func(Change)

	transports, locks, hulls, denials, locationMessages atomic.Int64

	mu     sync.Mutex
	votes  int64
	latest [votesKept]Vote
}

func (r *recorder) lock(hulls []Hull) {
	r.locks.Add(1)
	r.hulls.Add(int64(len(hulls)))
	for _, h := range hulls {
		r.trace(Change{"lock", h})
	}
}

func (r *recorder) release(h Hull) { r.trace(Change{"release", Hull{Vehicle: h.Vehicle, ID: h.ID}}) }

func (r *recorder) vote(v Vote) {
	if !v.Allowed {
		r.denials.Add(1)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest[r.votes%votesKept] = v
	r.votes++
}

func (r *recorder) countLocationTraffic(t core.Traffic) {
	if ontology := t.Message.Get(kqml.Ontology); ontology.Is("locations") || ontology.Is("zones") {
		r.locationMessages.Add(1)
	}
}

// since returns the totals, and the latest of the votes that came after so many.
func (r *recorder) since(seen int64) (totals Totals, votes []Vote) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := max(seen, r.votes-votesKept); i < r.votes; i++ {
		votes = append(votes, r.latest[i%votesKept])
	}
	return Totals{r.transports.Load(), r.locks.Load(), r.hulls.Load(), r.votes, r.denials.Load(), r.locationMessages.Load()}, votes
}
