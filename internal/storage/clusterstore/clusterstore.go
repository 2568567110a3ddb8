// Package clusterstore says what a cluster keeps for its members: their names and their stored
// objects. Package cluster provides both, and packages directory and checkpoint use them.
package clusterstore

import (
	"context"

	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Name is that of the object which each member of a cluster has. Its state is a [*Store].
const Name = "directory.cluster"

// A Store is one member's way to what its cluster keeps.
type Store struct {
	Names Registry `kqml:"-"`
	// Objects is a [store.SharedNotes] and a [store.SharedWakes] too.
	Objects store.Shared `kqml:"-"`
}

// Of returns the store of the cluster that exe has joined, or nil if it has joined none.
func Of(exe *object.Executable) *Store {
	o := exe.Object(Name)
	if o == nil {
		return nil
	}
	s, _ := o.State().(*Store)
	return s
}

// A Registry holds the claims to names, in place of a central directory.
type Registry interface {
	storednames.Directory

	// NameChanged says that the executable has gained or lost a name.
	NameChanged(name string, present bool)

	// Sync returns once the changes so far have been registered, those of the store too.
	Sync(ctx context.Context) error

	// Find says who serves a name. The error is [object.ErrUnreachable] if the owner is down. The
	// object of a family is made if nobody has it, and the claim has its true name.
	Find(ctx context.Context, q Query) (Claim, error)

	// Claims, Members and Clashes list them all, in any order.
	Claims(ctx context.Context) ([]Claim, error)
	Members(ctx context.Context) ([]Member, error)
	Clashes(ctx context.Context) ([]Clash, error)

	// Stored returns the first limit objects of a family whose records are in JetStream, and whose
	// folded names are greater than after, in that order. A short page is the last. The Member is zero
	// unless the object's last holder is still in the cluster. Each call lists the keys of all records.
	Stored(ctx context.Context, kind, after string, limit int) ([]Claim, error)

	// StoredAway is like Stored, for the names that are kept for the data directories of executables
	// that are down. The Member has only an Executable. Each call reads all the stored names.
	StoredAway(ctx context.Context, kind, after string, limit int) ([]Claim, error)

	// Release frees the stored names of an executable, and counts them. The access list has been
	// checked.
	Release(ctx context.Context, executable string) (int, error)

	// Ask puts a question to an object of a member, without a link.
	Ask(ctx context.Context, executable kqml.Symbol, receiver string, question kqml.Message) (kqml.Message, error)
}

// A Query asks who serves a name.
type Query struct {
	Name     string
	Fresh    bool // The executables are asked even if the name is claimed.
	Existing bool // No object of a family is made.
}

// A Member is one run of an executable.
type Member struct {
	Executable  kqml.Symbol
	Incarnation string
	URL         string
}

// A Claim says which member serves a name.
type Claim struct {
	Name   kqml.Symbol
	Member Member
}

// A Clash is a name under which several executables have stored an object. It converts to a
// directory.Clash, which documents the fields.
type Clash struct {
	Name   kqml.Symbol
	Owner  kqml.Symbol
	Others []kqml.Symbol
}
