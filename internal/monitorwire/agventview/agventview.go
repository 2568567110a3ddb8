// Package agventview is what an agvent server tells those who watch it. It stands apart so
// that monitors need not link Starlark.
package agventview

import (
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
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
	Types []dispatch.Type `json:"types"`
	// The latest comes last.
	Withdrawn     []dispatch.WithdrawnType `json:"withdrawn" kqml:",omitempty"`
	Subscriptions []dispatch.Subscription  `json:"subscriptions"`
	Subscribed    int                      `json:"subscribed"` // This counts the rows in the whole table.
	// Unlisted counts the server's own clients that the table has no room for.
	Unlisted int                    `json:"unlisted"`
	Routes   []dispatch.Route       `json:"routes"`
	Waiting  []dispatch.WaitingList `json:"waiting"`
	Journeys []Journey              `json:"journeys"` // The latest comes last.
}

// A Journey is what one agvent and its clones have done at one server.
type Journey struct {
	ID    string    `json:"id"`
	Type  string    `json:"type"`
	At    time.Time `json:"at"`
	Steps []Step    `json:"steps"` // Only the first few are listed.
}

// A Step is a clone in one place.
type Step struct {
	Path    []string `json:"path"` // The path ends with that place.
	Did     Action   `json:"did"`
	Reports int      `json:"reports" kqml:",omitempty"`
	Failure string   `json:"failure" kqml:",omitempty"`
}

// An Action is what a clone did.
type Action string

// The first two happen at a server, and the last at a subscriber. A clone that has joined a
// subscriber's backlog without a dialogue has its [dispatch.Fate] there as its action.
const (
	Passed Action = "passed"
	Ran    Action = "ran"
	Talked Action = "talked"
)
