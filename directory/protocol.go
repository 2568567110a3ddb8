package directory

import (
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Anyone may ask these of the object named [Name].
var (
	searching = object.NewSubprotocol("directory")

	// Find answers with the entry for a name, or with the provider that the broker
	// chose. If there is none the error is [object.ErrSorry]. An object of a family that
	// does not exist yet is given an owner.
	Find = object.Ask[Query, Entry](searching, "find", object.Doc("Finds an object by name or by service."))

	// List answers with a page of the claimed names, or with the providers that
	// meet the constraints, or with the objects of a family, in order of name.
	List = object.Ask[Listing, []Entry](searching, "list", object.Doc("Lists a page of the names, of the providers of a service, or of a family."))

	// Executables answers with the members of the directory.
	Executables = object.Ask[struct{}, []Member](searching, "executables", object.Doc("Lists the members."))
)

// A Query asks for a name, a service, or both.
type Query struct {
	Name        string       `kqml:",omitempty"`
	Constraints []kqml.Value `kqml:",omitempty"`
	// Fresh has the executables asked even if the name is claimed.
	Fresh bool `kqml:",omitempty"`
	// Existing finds an object of a family only if it exists already.
	Existing bool `kqml:",omitempty"`
}

// A Listing asks for one page.
type Listing struct {
	Constraints []kqml.Value `kqml:",omitempty"`
	After       string       `kqml:",omitempty"` // After is the last [Entry.Address] of the page before.
	Limit       int          `kqml:",omitempty"` // Limit is 10,000 at most, and by default.

	// Kind names a family. Its objects are listed, passive ones too. It cannot go with
	// Constraints, and Limit is then 1,000 at most, and by default.
	Kind string `kqml:",omitempty"`
}

const (
	maxPage = 10_000

	// maxFamilyPage is smaller, so that a page of the longest names fits in a message on NATS.
	maxFamilyPage = 1000
)

// A Member is one run of an executable.
type Member struct {
	Executable  kqml.Symbol `json:"executable"`
	Incarnation string      `json:"incarnation"` // It differs after a restart.
	URLs        []string    `json:"urls" kqml:"urls"`

	// Central marks the host of the central directory, in the answer to [Executables].
	Central bool `json:"central,omitempty" kqml:",omitempty"`
}

// An Entry says where an object or agent is.
type Entry struct {
	Name kqml.Symbol `json:"name"`
	Member
}

// Address returns the name in the form counter@alpha. For an object in JetStream that no
// executable holds, it is the name alone.
func (e Entry) Address() string {
	if e.Executable == "" {
		return string(e.Name)
	}
	return string(e.Name + "@" + e.Executable)
}

// Members send these to the central directory, which knows them by their links.
var (
	membership = object.NewSubprotocol("directory-membership")
	join       = object.Achieve[Member, struct{}](membership, "join")
	// update also renews the lease. It answers with the names that others hold.
	update = object.Achieve[changes, []Entry](membership, "update")
	// reportStore answers once the report is on disk, if the central directory has one.
	reportStore = object.Achieve[storeReport, storeNews](membership, "report")
	// reserve takes a name for an object that the member is about to store.
	reserve = object.Achieve[reservation, struct{}](membership, "reserve")
)

type changes struct {
	Claim   []kqml.Symbol `kqml:",omitempty"`
	Release []kqml.Symbol `kqml:",omitempty"`
}

// A storeReport says what a member's store has under some names. After joining, a member lists
// all its names, in a run of reports from First to Last.
type storeReport struct {
	Lasting bool `kqml:",omitempty"` // The member has a data directory.
	First   bool `kqml:",omitempty"`
	Last    bool `kqml:",omitempty"`

	// Families has those that the member hosts. It goes with First.
	Families []hostedFamily `kqml:",omitempty"`

	Held      []kqml.Symbol `kqml:",omitempty"`
	Gone      []kqml.Symbol `kqml:",omitempty"`
	Reserving []kqml.Symbol `kqml:",omitempty"` // These are to be left as they are.
	Arrived   []objectMove  `kqml:",omitempty"`
	Left      []objectMove  `kqml:",omitempty"`

	// These are what the member has been told, perhaps by an earlier run of the central directory.
	Behind []ownership   `kqml:",omitempty"`
	Stores []kqml.Symbol `kqml:",omitempty"`
}

type hostedFamily struct {
	Name    kqml.Symbol `kqml:",required"`
	Durable bool        `kqml:",omitempty"`
}

// An objectMove is the move of an object, with the executable at its other end.
type objectMove struct {
	Name       kqml.Symbol `kqml:",required"`
	Executable kqml.Symbol `kqml:",required"`
}

// An ownership says to whom a member must yield a name. With no Owner, it need not.
type ownership struct {
	Name  kqml.Symbol `kqml:",required"`
	Owner kqml.Symbol `kqml:",omitempty"`
}

type storeNews struct {
	Standings []ownership   `kqml:",omitempty"`
	Confirm   []kqml.Symbol `kqml:",omitempty"` // These names are to be reported again.
	Stores    *storeList    `kqml:",omitempty"` // This is sent only if it has changed.
	More      bool          `kqml:",omitempty"`
}

// A storeList has the executables that hold stored names.
type storeList struct {
	Executables []kqml.Symbol `kqml:",omitempty"`
}

type reservation struct {
	Name    kqml.Symbol `kqml:",required"`
	Lasting bool        `kqml:",omitempty"`
}

const maxName = names.MaxObjectLength

// check keeps out of the table whatever could not be a stored object or an executable.
func (r storeReport) check() error {
	names := slices.Concat(r.Held, r.Gone, r.Reserving, r.Stores)
	for _, c := range slices.Concat(r.Arrived, r.Left) {
		names = append(names, c.Name, c.Executable)
	}
	for _, s := range r.Behind {
		names = append(names, s.Owner)
	}
	for _, family := range r.Families {
		names = append(names, family.Name)
	}
	return checkNames(names...)
}

func checkNames(names ...kqml.Symbol) error {
	for _, name := range names {
		if !fields.IsName(string(name)) || len(name) > maxName {
			return fault.Errorf(object.ErrBadArgument, "%.80q is not a name: %s, %d at most", name, fields.NameRule, maxName)
		}
	}
	return nil
}

const (
	lease       = 10 * time.Second
	renewPeriod = 3 * time.Second

	// A member that cannot reach the central directory tries again after each rejoinPause. A
	// central directory that has just started waits joinGrace before it calls any name free.
	rejoinPause = 100 * time.Millisecond
	joinGrace   = 3 * rejoinPause

	reserveTimeout = 5 * time.Second
)

// The central directory asks these of each member.
var (
	providing = object.NewSubprotocol("providing")
	offer     = object.Ask[Query, []Offer](providing, "offer")
	// catchUp answers once the member has sent its changes and collected its news.
	catchUp = object.Achieve[struct{}, struct{}](providing, "catch-up")
	// place answers once the member has reserved the name of an object of a family, and serves it.
	place = object.Achieve[placement, struct{}](providing, "place")
	// listStored answers with a page of the names of a family's objects in the member's own store.
	listStored = object.Ask[familyPage, []kqml.Symbol](providing, "stored")
)

type placement struct {
	Name kqml.Symbol `kqml:",required"`
}

type familyPage struct {
	Kind  string `kqml:",required"`  // This is folded.
	After string `kqml:",omitempty"` // This is a folded name.
	Limit int    `kqml:",required"`
}
