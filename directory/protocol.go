package directory

import (
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// What anyone may ask the object named [Name].
var (
	searching = object.NewSubprotocol("directory")

	// Find answers with the entry for a name, or with the provider that the broker
	// chose. If there is none the error is [object.ErrSorry].
	Find = object.Ask[Query, Entry](searching, "find", object.Doc("Finds an object by name or by service."))

	// List answers with a page of the claimed names, or with the providers that
	// meet the constraints, in order of name.
	List = object.Ask[Listing, []Entry](searching, "list", object.Doc("Lists a page of the names, or of the providers of a service."))

	// Executables answers with the members of the directory.
	Executables = object.Ask[struct{}, []Member](searching, "executables", object.Doc("Lists the members."))
)

// A Query asks for a name, a service, or both.
type Query struct {
	Name        string       `kqml:",omitempty"`
	Constraints []kqml.Value `kqml:",omitempty"`
	// Fresh has the executables asked even if the name is claimed.
	Fresh bool `kqml:",omitempty"`
}

// A Listing asks for one page.
type Listing struct {
	Constraints []kqml.Value `kqml:",omitempty"`
	After       string       `kqml:",omitempty"` // the last [Entry.Address] of the page before
	Limit       int          `kqml:",omitempty"` // 10,000 at most, and by default
}

const maxPage = 10_000

// A Member is one run of an executable.
type Member struct {
	Executable  kqml.Symbol `json:"executable"`
	Incarnation string      `json:"incarnation"` // differs after a restart
	URLs        []string    `json:"urls" kqml:"urls"`
}

// An Entry says where an object or agent is.
type Entry struct {
	Name kqml.Symbol `json:"name"`
	Member
}

// Address returns the name in the form counter@alpha.
func (e Entry) Address() string { return string(e.Name + "@" + e.Executable) }

// What members tell the central directory. It knows them by their links.
var (
	membership = object.NewSubprotocol("directory-membership")
	join       = object.Achieve[Member, struct{}](membership, "join")
	// update also renews the lease. It answers with the names that others hold.
	update = object.Achieve[changes, []Entry](membership, "update")
)

type changes struct {
	Claim   []kqml.Symbol `kqml:",omitempty"`
	Release []kqml.Symbol `kqml:",omitempty"`
}

const (
	lease       = 10 * time.Second
	renewPeriod = 3 * time.Second
)

// What the broker asks each member.
var (
	providing = object.NewSubprotocol("providing")
	offer     = object.Ask[Query, []Offer](providing, "offer")
)
