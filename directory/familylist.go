package directory

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/bondkqml/bond/directory/internal/scatter"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/page"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file lists the objects of a family. Each store gives its own first page, and the answer is
// the first page of them all.

func (l Listing) familyPage() (familyPage, error) {
	if len(l.Constraints) > 0 {
		return familyPage{}, fault.Errorf(object.ErrBadArgument, "list takes a :kind or :constraints, not both")
	}
	if l.Limit < 0 || l.Limit > maxFamilyPage {
		return familyPage{}, errFamilyPage(l.Limit)
	}
	after, _, _ := strings.Cut(l.After, "@")
	return familyPage{Kind: fold.Case(l.Kind), After: fold.Case(after), Limit: cmp.Or(l.Limit, maxFamilyPage)}, nil
}

func errFamilyPage(limit int) error {
	return fault.Errorf(object.ErrBadArgument, "a page of a family has 1 to %d objects, not %d", maxFamilyPage, limit)
}

// first returns the page that entries begin with. A name that two stores hold is listed once.
func (p familyPage) first(entries []Entry) []Entry {
	slices.SortFunc(entries, byName)
	entries = slices.CompactFunc(entries, func(a, b Entry) bool { return fold.Case(a.Name) == fold.Case(b.Name) })
	return entries[:min(len(entries), p.Limit)]
}

// gatherStored asks each member for its page. It fails unless all of them answer, since a listing
// with a hole would look complete.
func gatherStored(ctx context.Context, members []Member, ask func(context.Context, Member) ([]kqml.Symbol, error)) ([]Entry, error) {
	type answer struct {
		by    Member
		names []kqml.Symbol
		err   error
	}
	askOne := func(ctx context.Context, m Member) (answer, error) {
		names, err := ask(ctx, m)
		return answer{by: m, names: names, err: err}, nil
	}
	var entries []Entry
	for a := range scatter.Ask(ctx, members, askOne) {
		if a.err != nil {
			return nil, fault.Errorf(object.ErrUnreachable, "%s could not list its objects: %v", a.by.Executable, a.err)
		}
		for _, name := range a.names {
			entries = append(entries, Entry{Name: name, Member: a.by})
		}
	}
	return entries, nil
}

func (c *central) listFamily(ctx context.Context, l Listing) ([]Entry, error) {
	p, err := l.familyPage()
	if err != nil {
		return nil, err
	}
	if err := c.awaitReady(ctx); err != nil {
		return nil, err
	}
	if !c.knowsFamily(p.Kind) && c.d.hostOf(p.Kind) == nil {
		return nil, fault.Errorf(object.ErrSorry, "no executable in the directory hosts a family named %.80s", l.Kind)
	}
	hosts, away, err := c.sourcesOf(p)
	if err != nil {
		return nil, err
	}
	entries, err := gatherStored(ctx, hosts, func(ctx context.Context, host Member) ([]kqml.Symbol, error) {
		switch m := c.member(string(host.Executable)); {
		case m == nil:
			return nil, errors.New("it has just left")
		case m.link == nil:
			return c.d.listStored(ctx, p)
		default:
			return listStored.Call(ctx, inside.ShadowOn(m.link, Name), p)
		}
	})
	if err != nil {
		return nil, err
	}
	return p.first(append(entries, away...)), nil
}

// sourcesOf returns the members to ask for a page, and what the table has for the stores that
// cannot be asked.
func (c *central) sourcesOf(p familyPage) (hosts []Member, away []Entry, err error) {
	if !c.open {
		return []Member{c.d.self}, nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		if _, isHost := m.families[p.Kind]; isHost {
			hosts = append(hosts, m.Member)
		}
	}
	absent := map[*storeRecord]bool{}
	for key, store := range c.stored.table.stores {
		// A member that has just joined has yet to say what it hosts.
		if m := c.members[key]; m != nil && !m.storeless && m.families != nil {
			continue
		}
		if store.partial {
			return nil, nil, fault.Errorf(object.ErrUnreachable, "%s is away and has not listed its names: start that, or release its names", store.executable)
		}
		absent[store] = true
	}
	return hosts, c.stored.table.pageOwnedBy(absent, p), nil
}

// pageOwnedBy returns a page of the names that some stores own. It reads the whole table, unless
// there are no such stores.
func (t *nameTable) pageOwnedBy(stores map[*storeRecord]bool, p familyPage) []Entry {
	if len(stores) == 0 {
		return nil
	}
	prefix := p.Kind + "/"
	owned := func(yield func(Entry) bool) {
		for key, row := range t.rows {
			owner := row.holders[0].store
			isWanted := stores[owner] && strings.HasPrefix(key, prefix) && key > p.After
			if isWanted && !yield(Entry{Name: row.name, Member: Member{Executable: owner.executable}}) {
				return
			}
		}
	}
	return page.First(owned, p.Limit, byName)
}

func (r *registered) listFamily(ctx context.Context, l Listing) ([]Entry, error) {
	p, err := l.familyPage()
	if err != nil {
		return nil, err
	}
	members, err := r.members(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := gatherStored(ctx, members, func(ctx context.Context, m Member) ([]kqml.Symbol, error) {
		return r.askStored(ctx, m, p)
	})
	if err != nil {
		return nil, err
	}
	shared, err := r.d.registry.Stored(ctx, p.Kind, p.After, p.Limit)
	if err != nil {
		return nil, err
	}
	away, err := r.storedAway(ctx, members, p)
	if err != nil {
		return nil, err
	}
	for _, claim := range slices.Concat(shared, away) {
		entry := entryOfClaim(claim)
		if claim.Member.URL == "" { // No member serves it.
			entry.URLs = nil
		}
		entries = append(entries, entry)
	}
	return p.first(entries), nil
}

// storedAway reads every stored name of the cluster. So if a listing's first page finds no store
// away, its other pages do not look again, unless the members have changed.
func (r *registered) storedAway(ctx context.Context, members []Member, p familyPage) ([]clusterstore.Claim, error) {
	var incarnations []string
	for _, m := range members {
		incarnations = append(incarnations, m.Incarnation)
	}
	slices.Sort(incarnations)
	situation := p.Kind + " " + strings.Join(incarnations, " ")
	if p.After != "" && r.noneAway.Load() == situation {
		return nil, nil
	}
	away, err := r.d.registry.StoredAway(ctx, p.Kind, p.After, p.Limit)
	if err == nil && p.After == "" && len(away) == 0 {
		r.noneAway.Store(situation)
	}
	return away, err
}

func (r *registered) askStored(ctx context.Context, m Member, p familyPage) (names []kqml.Symbol, err error) {
	if fold.Case(m.Executable) == fold.Case(r.d.exe.Name()) {
		return r.d.listStored(ctx, p)
	}
	question, err := listStored.Message(p)
	if err != nil {
		return nil, err
	}
	answer, err := r.d.registry.Ask(ctx, m.Executable, Name, question)
	if errors.Is(err, object.ErrUnknownOperation) { // Its release has no families.
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	err = kqml.Unmarshal(answer.Content(), &names)
	return names, err
}
