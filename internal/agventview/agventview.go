// Package agventview is what an agvent server tells those who watch it. It stands apart so
// that monitors need not link Starlark.
package agventview

import (
	"time"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/object"
)

// Name is that of the object that a server's clients talk to.
const Name = "agvents"

// AskOverview is how monitors ask it.
var AskOverview = object.Ask[struct{}, Overview](object.NewSubprotocol("agvent-monitoring"), "overview",
	object.Doc("Gives the knowledge base, the waiting lists and the latest journeys."))

// MaxListed bounds each list in an Overview.
const MaxListed = 200

// An Overview describes a server.
type Overview struct {
	Types         []dispatch.Type         `json:"types"`
	Subscriptions []dispatch.Subscription `json:"subscriptions"`
	Subscribed    int                     `json:"subscribed"` // rows in the whole table
	Unlisted      int                     `json:"unlisted"`   // its own clients that the table has no room for
	Routes        []dispatch.Route        `json:"routes"`
	Waiting       []dispatch.WaitingList  `json:"waiting"`
	Journeys      []Journey               `json:"journeys"` // the latest last
}

// A Journey is what one agvent and its clones have done at one server.
type Journey struct {
	ID    string    `json:"id"`
	Type  string    `json:"type"`
	At    time.Time `json:"at"`
	Steps []Step    `json:"steps"` // the first few
}

// A Step is a clone in one place.
type Step struct {
	Path    []string `json:"path"` // it ends with that place
	Did     Deed     `json:"did"`
	Reports int      `json:"reports" kqml:",omitempty"`
	Failure string   `json:"failure" kqml:",omitempty"`
}

// A Deed is what a clone did.
type Deed string

// The first two happen at a server, and the others at a subscriber.
const (
	Passed    Deed = "passed"
	Ran       Deed = "ran"
	Delivered Deed = "delivered"
	Talked    Deed = "talked"
)
