package directory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bondkqml/bond/directory/internal/scatter"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An Offer is a provider's answer to the broker.
type Offer struct {
	Entry
	// Load is the provider's [object.Object.Backlog].
	Load int
	// Properties holds, by lower-case name, those that the constraints are about.
	Properties map[string]kqml.Value `kqml:",omitempty"`
}

// A Policy returns the index of the offer to take. There is at least one, and
// they are in order of name. Turn counts the earlier queries for that service.
// Several calls may run at once.
type Policy func(offers []Offer, turn int) int

// The policies that every broker has. RoundRobin is the default.
const (
	First       = "first"
	RoundRobin  = "round-robin"
	LeastLoaded = "least-loaded" // Providers with equal loads take turns.
)

type broker struct {
	policies map[string]Policy
	offers   func(context.Context, Query) ([]Offer, error)

	mu    sync.Mutex
	turns *lru.Cache[string, int] // This counts the turns of each query.
}

func (b *broker) init(own map[string]Policy, offers func(context.Context, Query) ([]Offer, error)) {
	b.offers = offers
	roundRobin := func(offers []Offer, turn int) int { return turn % len(offers) }
	b.policies = map[string]Policy{
		"default":   roundRobin,
		RoundRobin:  roundRobin,
		LeastLoaded: leastLoaded,
		First:       func([]Offer, int) int { return 0 },
	}
	for name, policy := range own {
		b.policies[fold.Case(name)] = policy
	}
	b.turns, _ = lru.New[string, int](cacheSize) // This fails only for a bad size.
}

func leastLoaded(offers []Offer, turn int) int {
	least := slices.MinFunc(offers, func(a, b Offer) int { return cmp.Compare(a.Load, b.Load) }).Load
	var equals []int
	for i, o := range offers {
		if o.Load == least {
			equals = append(equals, i)
		}
	}
	return equals[turn%len(equals)]
}

func (b *broker) nextTurn(q Query) int {
	key := q.Name + kqml.List(q.Constraints...).String()
	key = strings.Clone(key[:min(len(key), 512)])
	b.mu.Lock()
	defer b.mu.Unlock()
	turn, _ := b.turns.Get(key)
	b.turns.Add(key, turn+1)
	return turn
}

// gather asks every member for its offers.
func gather[M any](ctx context.Context, members []M, ask func(context.Context, M) (Member, []Offer, error)) []Offer {
	askOne := func(ctx context.Context, m M) ([]Offer, error) {
		by, offers, err := ask(ctx, m)
		for i := range offers {
			offers[i].Member = by
		}
		return offers, err
	}
	var all []Offer
	for offers := range scatter.Ask(ctx, members, askOne) {
		all = append(all, offers...)
	}
	return all
}

// survey returns the offers in order of name, and the policy that the query wants.
func (b *broker) survey(ctx context.Context, q Query) ([]Offer, Policy, error) {
	s, err := parseService(q.Constraints)
	if err != nil {
		return nil, nil, err
	}
	policy := b.policies[cmp.Or(s.policy, "default")]
	if policy == nil {
		return nil, nil, fault.Errorf(object.ErrBadArgument, "the broker has no policy %.80s; it has %s",
			s.policy, strings.Join(slices.Sorted(maps.Keys(b.policies)), ", "))
	}
	offers, err := b.offers(ctx, q)
	slices.SortFunc(offers, func(a, b Offer) int { return byName(a.Entry, b.Entry) })
	return offers, policy, err
}

func (b *broker) list(ctx context.Context, l Listing) ([]Entry, error) {
	offers, _, err := b.survey(ctx, Query{Constraints: l.Constraints})
	entries := make([]Entry, len(offers))
	for i, o := range offers {
		entries[i] = o.Entry
	}
	if err != nil {
		return nil, err
	}
	return l.pageOf(slices.Values(entries))
}

func (b *broker) choose(ctx context.Context, q Query) (chosen Entry, err error) {
	offers, policy, err := b.survey(ctx, q)
	if err != nil {
		return chosen, err
	}
	if len(offers) == 0 {
		return chosen, fault.Errorf(object.ErrSorry, "no provider meets %.200s", kqml.List(q.Constraints...))
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fault.Errorf(object.ErrPanic, "the broker's policy failed: %v", cause)
		}
	}()
	return offers[policy(offers, b.nextTurn(q))].Entry, nil
}
