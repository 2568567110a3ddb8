// Package storednames connects an executable's store to its directory, so that the name of a
// stored object stays its own while the object is passive or the executable is down.
//
// Package checkpoint has the [Store], and package directory has the [Directory]. The executable
// introduces them once it has both, whichever came first.
//
// The store is the authority on what it holds. It only says that a name has changed, and the
// directory then reads the name's [State] when it is ready to pass that on. Whenever the
// directory joins, it reads all the names, a page at a time, and gives up any that it has on
// record for this executable and does not meet. A crash between reserving a name and writing the
// object, or between destroying the object and releasing the name, is thus mended at the next
// start.
package storednames

import "context"

// A State says what a store has under a name.
type State uint8

const (
	// Absent means that the store has nothing, so the directory should release the name.
	Absent State = iota

	// Held means that the store has the object, or is writing it under a granted reservation.
	// An object whose record is damaged, or whose move is undecided, is still held.
	Held

	// Reserving means that [Directory.Reserve] has yet to return. The directory should leave the
	// name as it is. [Directory.Changed] follows, whatever the outcome.
	Reserving

	// Moved means that the object has gone to the executable [Name].MovedTo. If the directory
	// has this executable on record for the name, the other one takes its place.
	Moved
)

// A Name is one name in a store.
type Name struct {
	Name    string // as the object spells it, if that is known
	State   State
	MovedTo string
}

// A Store is what a directory sees of an executable's store. Its methods are safe for concurrent
// use. Those that return an error wait for the disk.
type Store interface {
	// ReportTo is called once, by the executable.
	ReportTo(d Directory)

	// Lasting reports whether the objects are in a data directory. If not, they are in memory or
	// in JetStream, and Page lists nothing.
	Lasting() bool

	// Page returns about limit names, none of them Absent. Start with an empty cursor, and go on
	// with next until that is empty. A name that changes meanwhile may be missed or repeated, but
	// [Directory.Changed] is called for it.
	Page(cursor string, limit int) (names []Name, next string, err error)

	// Lookup returns the state of one name.
	Lookup(name string) (Name, error)

	// Yielded returns what SetYielded has recorded.
	Yielded() (owners map[string]string, err error)

	// SetYielded records, by lower-case name, the executables that own names which this store
	// holds too. An empty owner deletes the record. It lets the loser of a clash keep to
	// name@executable after a restart, before it has heard from the directory. A store that is
	// not lasting records nothing.
	SetYielded(owners map[string]string) error
}

// A Directory is what a store sees of its executable's directory. Its methods are safe for
// concurrent use.
type Directory interface {
	// Attach is called once, by the executable, after [Store.ReportTo]. It must not wait for the
	// network. The directory reads the store's names in the background.
	Attach(s Store)

	// Reserve takes a name for an object that is about to be created, and returns once no other
	// executable can take it. The error is object.ErrNameTaken if another has the name, and
	// object.ErrUnreachable if that cannot be told. Reserving a name that this executable has
	// already succeeds. Stores that are not lasting reserve too, but their names end with the
	// executable. Ensure and arrivals do not reserve.
	//
	// A report that was read before the call must not undo the reservation.
	Reserve(ctx context.Context, name string) error

	// Changed says that a name's state may have changed, on disk if the store is lasting. If the
	// object has just arrived by a move, from names the executable that it left, whose place this
	// one takes. Changed must not block.
	Changed(name, from string)

	// Flush returns when the changes so far have been passed on, when ctx ends, or at once if the
	// directory is out of reach. It follows a destroy or a move.
	Flush(ctx context.Context)
}
