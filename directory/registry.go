package directory

import (
	"cmp"
	"context"
	"slices"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A registry holds the claims in place of a central directory. Package cluster has one.
type registry interface {
	// NameChanged is as for [object.Directory], and Sync as for [Directory.Sync].
	NameChanged(name string, present bool)
	Sync(ctx context.Context) error

	// Find answers a query that has no constraints.
	Find(ctx context.Context, q Query) (Entry, error)

	// Claims and Members list them all, in any order.
	Claims(ctx context.Context) ([]Entry, error)
	Members(ctx context.Context) ([]Member, error)

	// Ask puts a question to an object of a member, without a link.
	Ask(ctx context.Context, m Member, receiver string, question kqml.Message) (kqml.Message, error)
}

// registered answers for a registry what the central directory would. Each executable
// is then its own broker.
type registered struct {
	d      *Directory
	broker broker
}

func hostRegistered(d *Directory, config Config) (*object.Object, error) {
	r := &registered{d: d}
	r.broker.init(config.Policies, r.offers)
	kind, err := object.NewKind("registry", object.Unlisted(),
		fromRegistry(Find, (*registered).find), fromRegistry(List, (*registered).list), fromRegistry(Executables, (*registered).executables))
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
	return r.d.registry.Find(ctx, q)
}

func (r *registered) list(ctx context.Context, l Listing) ([]Entry, error) {
	if len(l.Constraints) > 0 {
		return r.broker.list(ctx, l)
	}
	all, err := r.d.registry.Claims(ctx)
	if err != nil {
		return nil, err
	}
	return l.pageOf(slices.Values(all))
}

func (r *registered) executables(ctx context.Context, _ struct{}) ([]Member, error) {
	all, err := r.d.registry.Members(ctx)
	slices.SortFunc(all, func(a, b Member) int { return cmp.Compare(fold(a.Executable), fold(b.Executable)) })
	return all, err
}

func (r *registered) offers(ctx context.Context, q Query) ([]Offer, error) {
	members, err := r.d.registry.Members(ctx)
	if err != nil {
		return nil, err
	}
	question, err := offer.Message(q)
	if err != nil {
		return nil, err
	}
	return gather(ctx, members, func(ctx context.Context, m Member) (_ Member, offers []Offer, err error) {
		if fold(m.Executable) == fold(r.d.exe.Name()) {
			offers, err = r.d.offer(ctx, q)
			return m, offers, err
		}
		answer, err := r.d.registry.Ask(ctx, m, Name, question)
		if err == nil {
			err = kqml.Unmarshal(answer.Content(), &offers)
		}
		return m, offers, err
	}), nil
}
