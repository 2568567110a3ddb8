package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// This file has what is asked about families and durable objects, on a user's demand.

const familyPageSize = 15

// A FamilyQuery asks for one page of a family's objects, in the order of their names.
type FamilyQuery struct {
	Kind  string `json:"kind"`
	From  string `json:"from"`  // From is the id at which the listing starts.
	After string `json:"after"` // After is the last name of the page before.
}

// A FamilyPage is the answer to a [FamilyQuery].
type FamilyPage struct {
	Items []FamilyObject `json:"items"`
	More  bool           `json:"more"`
}

// A FamilyObject may be active or passive.
type FamilyObject struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Executable string `json:"executable"` // Executable is empty if it is in JetStream, and nobody holds it.
}

// Family lists a page of a family. It asks only the directory, so no object is made or woken.
func (f *Fleet) Family(ctx context.Context, q FamilyQuery) (FamilyPage, error) {
	w, err := f.wayToFamily(q.Kind)
	if err != nil {
		return FamilyPage{}, err
	}
	listing := directory.Listing{Kind: q.Kind, After: q.After, Limit: familyPageSize + 1}
	if q.After == "" && q.From != "" {
		listing.After = justBefore(storednames.MemberName(q.Kind, q.From))
	}
	entries, err := askRoutinely(ctx, f, w.shadow(directory.Name), directory.List, listing)
	page := FamilyPage{Items: []FamilyObject{}, More: len(entries) > familyPageSize}
	for _, e := range entries[:min(len(entries), familyPageSize)] {
		name := string(e.Name)
		id, notAnID := storednames.IDOf(name)
		if notAnID != nil { // It was stored before its kind became a family.
			id = name
		}
		page.Items = append(page.Items, FamilyObject{Name: name, ID: id, Executable: string(e.Executable)})
	}
	return page, err
}

// justBefore returns a text that sorts before a name in a family, and after every earlier one. Such a
// name ends in ASCII, and has nothing as high as a tilde after its slash.
func justBefore(name string) string {
	text := []byte(fold.Case(name))
	text[len(text)-1]--
	return string(text) + "~"
}

// wayToFamily returns the way to any executable that hosts it.
func (f *Fleet) wayToFamily(kind string) (way, error) {
	all, _ := f.Snapshot()
	for _, e := range all {
		if e.hosts(kind) {
			return f.wayTo(e.Name)
		}
	}
	return way{}, fmt.Errorf("no executable that is up hosts a family named %s", kind)
}

func (e Executable) hosts(kind string) bool {
	isWanted := func(family object.FamilyStatus) bool { return strings.EqualFold(family.Name, kind) }
	return e.State == Up && slices.ContainsFunc(e.Status.Families, isWanted)
}

// Pending asks a durable object for its alarms and its outbox, which wakes it. The executable may be
// empty for an object of a family.
func (f *Fleet) Pending(ctx context.Context, executable, name string) (checkpoint.Pending, error) {
	to, err := f.shadowOf(executable, name)
	if err != nil {
		return checkpoint.Pending{}, err
	}
	return askRoutinely(ctx, f, to, checkpoint.AskPending, struct{}{})
}

func (f *Fleet) shadowOf(executable, name string) (*object.Shadow, error) {
	if executable != "" {
		w, err := f.wayTo(executable)
		if err != nil {
			return nil, err
		}
		return w.shadow(name), nil
	}
	w, err := f.wayToFamily(storednames.FamilyOf(name))
	if err != nil {
		return nil, err
	}
	return w.conn.Shadow(name), nil
}
