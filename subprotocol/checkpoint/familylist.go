package checkpoint

import (
	"context"
	"errors"
	"iter"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file lists and destroys the objects of a family, wherever they are.

// idsPage is how many names are asked for at once.
const idsPage = 1000

// IDs yields the id of each of the family's objects that has stored something, active or passive,
// in the order of their names. It reads them a page at a time, so an object that is made or
// destroyed meanwhile may or may not be among them. An error is the last thing that it yields.
//
// With trust on, an executable that has no directory of its own needs the rights directory-client.
func (f *Family) IDs(ctx context.Context, exe *object.Executable) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for after := ""; ; {
			names, err := f.namesAfter(ctx, exe, after)
			if err != nil {
				yield("", err)
				return
			}
			for _, name := range names {
				id, err := storednames.IDOf(name)
				// An object that was stored under some other spelling is not of the family.
				isMember := err == nil && fold.Case(name) == fold.Case(storednames.MemberName(f.Name(), id))
				if isMember && !yield(id, nil) {
					return
				}
			}
			if len(names) < idsPage {
				return
			}
			after = fold.Case(names[len(names)-1])
		}
	}
}

func (f *Family) namesAfter(ctx context.Context, exe *object.Executable, after string) ([]string, error) {
	if s := f.soleHost(exe); s != nil {
		return storage{s}.Members(fold.Case(f.Name()), after, idsPage)
	}
	d, err := exe.Find(ctx, directory.Name)
	if err != nil {
		return nil, err
	}
	entries, err := directory.List.Call(ctx, d, directory.Listing{Kind: f.Name(), After: after, Limit: idsPage})
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = string(entry.Name)
	}
	return names, err
}

// soleHost returns exe's store if that hosts the family and there is no directory to ask, or else nil.
func (f *Family) soleHost(exe *object.Executable) *Store {
	s := In(exe)
	if s == nil || s.names.current() != nil {
		return nil
	}
	for _, hosted := range (storage{s}).Families() {
		if fold.Case(hosted.Name) == fold.Case(f.Name()) {
			return s
		}
	}
	return nil
}

// Destroy removes the object with an id, from the disk too. Its next message finds it blank. An
// id that has never been used is no error. While the object has posts to deliver, the error is
// [object.ErrBusy].
//
// For an object in another executable it asks that one's resident, as package control describes,
// so the kind must be listed as creatable there.
func (f *Family) Destroy(ctx context.Context, exe *object.Executable, id string) error {
	if err := storednames.CheckID(id); err != nil {
		return badID(f.name, err)
	}
	err := f.destroy(ctx, exe, storednames.MemberName(f.Name(), id))
	if errors.Is(err, object.ErrSorry) { // There is no such object.
		return nil
	}
	return err
}

func (f *Family) destroy(ctx context.Context, exe *object.Executable, name string) error {
	if s := f.soleHost(exe); s != nil {
		return s.Remove(name)
	}
	d, err := exe.Find(ctx, directory.Name)
	if err != nil {
		return err
	}
	owner, err := directory.Find.Call(ctx, d, directory.Query{Name: name, Existing: true})
	if err != nil {
		return err
	}
	if s := In(exe); s != nil && fold.Case(owner.Executable) == fold.Case(exe.Name()) {
		return s.Remove(name)
	}
	resident, err := exe.Find(ctx, "resident@"+string(owner.Executable))
	if err != nil {
		return err
	}
	// Package control declares this operation, and imports this package.
	content := kqml.List(kqml.Word("destroy"), kqml.Word(":name"), kqml.Word(name))
	_, err = resident.Ask(ctx, kqml.NewMessage(kqml.Achieve, content).With(kqml.Ontology, kqml.Word("life-cycle")))
	return err
}
