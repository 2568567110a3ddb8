package directory

import (
	"context"
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file has what each executable does for the families in its own store.

// ownStore returns nil until the executable has a store.
func (d *Directory) ownStore() storednames.Store {
	if store := d.store.Load(); store != nil {
		return *store
	}
	return nil
}

// familiesOf returns the families that a store hosts. The store may be nil.
func familiesOf(store storednames.Store) (all []hostedFamily) {
	families, ok := store.(storednames.Families)
	if !ok {
		return nil
	}
	for _, family := range families.Families() {
		all = append(all, hostedFamily{Name: kqml.Symbol(family.Name), Durable: family.Durable})
	}
	return all
}

// hostOf returns the executable's store if that hosts a family, whose name is folded, or else nil.
func (d *Directory) hostOf(family string) storednames.Families {
	store := d.ownStore()
	isIt := func(hosted hostedFamily) bool { return fold.Case(hosted.Name) == family }
	if !slices.ContainsFunc(familiesOf(store), isIt) {
		return nil
	}
	return store.(storednames.Families)
}

// trueName returns the one name of the object whose id is in a name of the form KIND/ID.
func trueName(name string) (string, error) {
	id, err := storednames.IDOf(name)
	if err != nil {
		return "", fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	return storednames.MemberName(storednames.FamilyOf(name), id), nil
}

// place makes this executable the owner of an object, as the central directory has asked.
func (d *Directory) place(ctx context.Context, args placement) (none struct{}, err error) {
	host := d.hostOf(storednames.FamilyOf(string(args.Name)))
	if host == nil {
		return none, fault.Errorf(object.ErrBadArgument, "%s does not host the family of %.80s", d.exe.Name(), args.Name)
	}
	name, err := trueName(string(args.Name))
	if err != nil {
		return none, err
	}
	// The object has been destroyed since it left. Its forwarding address would hide a new one.
	if stored := lookup(d.ownStore(), name); stored.State == storednames.Moved {
		return none, fault.Errorf(object.ErrUnreachable, "%s still forwards %.80s to %s: destroy it in %[1]s too", d.exe.Name(), name, stored.MovedTo)
	}
	return none, host.Place(ctx, name)
}

func (d *Directory) listStored(_ context.Context, p familyPage) ([]kqml.Symbol, error) {
	if p.Limit < 1 || p.Limit > maxFamilyPage {
		return nil, errFamilyPage(p.Limit)
	}
	host := d.hostOf(fold.Case(p.Kind))
	if host == nil {
		return nil, nil
	}
	names, err := host.Members(p.Kind, p.After, p.Limit)
	symbols := make([]kqml.Symbol, len(names))
	for i, name := range names {
		symbols[i] = kqml.Symbol(name)
	}
	return symbols, err
}

// wouldMake reports whether a lone executable would make a blank object by looking for a name.
func (d *Directory) wouldMake(name string) bool {
	if d.hostOf(storednames.FamilyOf(name)) == nil {
		return false
	}
	isAbsent := func(name string) bool { return lookup(d.ownStore(), name).State == storednames.Absent }
	own, err := trueName(name)
	return err == nil && isAbsent(name) && isAbsent(own)
}

// mayMake reports whether a handler's caller may have a blank object made by finding a name. That
// takes some right to the name, and not just the right to search.
func mayMake(ctx context.Context, name string) bool {
	caller := object.PrincipalOf(ctx)
	return caller == nil || storednames.FamilyOf(name) == "" || caller.MayReach(name)
}

// answerFind checks the caller's rights, since the central directory will see only this executable's.
func (d *Directory) answerFind(ctx context.Context, q Query, reply object.Reply[Entry]) error {
	q.Existing = q.Existing || !mayMake(ctx, q.Name)
	return later(d, reply, func(ctx context.Context) (Entry, error) { return askCentral(ctx, d, Find, q) })
}
