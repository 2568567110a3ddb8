package directory

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// registered answers for a cluster's registry what the central directory would. Each executable
// is then its own broker.
type registered struct {
	d      *Directory
	broker broker

	// noneAway holds a string: the family and the members of the last listing for which no store was away.
	noneAway atomic.Value
}

func hostRegistered(d *Directory, config Config) (*object.Object, error) {
	r := &registered{d: d}
	d.listMembers = r.executables
	r.broker.init(config.Policies, r.offers)
	kind, err := object.NewKind("registry", object.Unlisted(),
		fromRegistry(Find, (*registered).find),
		fromRegistry(List, (*registered).list),
		fromRegistry(Executables, (*registered).executables),
		fromRegistry(Clashes, (*registered).clashes),
		handleRelease(d, r.release))
	if err != nil {
		return nil, err
	}
	return d.exe.Add(centralName, kind, r)
}

func fromRegistry[A, R any](op object.Operation[A, R], method func(*registered, context.Context, A) (R, error)) object.Option {
	return object.HandleLater(op, func(r *registered, _ context.Context, args A, reply object.Reply[R]) error {
		return later(r.d, reply, func(ctx context.Context) (R, error) { return method(r, ctx, args) })
	})
}

func (r *registered) find(ctx context.Context, q Query) (Entry, error) {
	switch {
	case len(q.Constraints) > 0:
		return r.broker.choose(ctx, q)
	case q.Name == "" || q.Name[0] == '@':
		return Entry{}, errNoQuery
	}
	claim, err := r.d.registry.Find(ctx, clusterstore.Query{Name: q.Name, Fresh: q.Fresh, Existing: q.Existing})
	return entryOfClaim(claim), err
}

func entryOfClaim(c clusterstore.Claim) Entry {
	return Entry{Name: c.Name, Member: memberOfCluster(c.Member)}
}

func memberOfCluster(m clusterstore.Member) Member {
	return Member{Executable: m.Executable, Incarnation: m.Incarnation, URLs: []string{m.URL}}
}

// members lists them in any order.
func (r *registered) members(ctx context.Context) (all []Member, err error) {
	listed, err := r.d.registry.Members(ctx)
	for _, m := range listed {
		all = append(all, memberOfCluster(m))
	}
	return all, err
}

func (r *registered) list(ctx context.Context, l Listing) ([]Entry, error) {
	if l.Kind != "" {
		return r.listFamily(ctx, l)
	}
	if len(l.Constraints) > 0 {
		return r.broker.list(ctx, l)
	}
	claims, err := r.d.registry.Claims(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]Entry, len(claims))
	for i, claim := range claims {
		all[i] = entryOfClaim(claim)
	}
	return l.pageOf(slices.Values(all))
}

func (r *registered) executables(ctx context.Context, _ struct{}) ([]Member, error) {
	all, err := r.members(ctx)
	slices.SortFunc(all, func(a, b Member) int { return cmp.Compare(fold.Case(a.Executable), fold.Case(b.Executable)) })
	return all, err
}

func (r *registered) clashes(ctx context.Context, l ClashListing) ([]Clash, error) {
	clashes, err := r.d.registry.Clashes(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]Clash, len(clashes))
	for i, clash := range clashes {
		all[i] = Clash(clash)
	}
	return l.pageOf(slices.Values(all))
}

func (r *registered) release(ctx context.Context, args ReleaseArgs) (int, error) {
	return r.d.registry.Release(ctx, string(args.Executable))
}

func (r *registered) offers(ctx context.Context, q Query) ([]Offer, error) {
	members, err := r.members(ctx)
	if err != nil {
		return nil, err
	}
	question, err := offer.Message(q)
	if err != nil {
		return nil, err
	}
	return gather(ctx, members, func(ctx context.Context, m Member) (_ Member, offers []Offer, err error) {
		if fold.Case(m.Executable) == fold.Case(r.d.exe.Name()) {
			offers, err = r.d.offer(ctx, q)
			return m, offers, err
		}
		answer, err := r.d.registry.Ask(ctx, m.Executable, Name, question)
		if err == nil {
			err = kqml.Unmarshal(answer.Content(), &offers)
		}
		return m, offers, err
	}), nil
}
