package views

import (
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
	"github.com/bondkqml/bond/patterns/negotiate"
)

// ErrStale says that a view has lost touch with a source, or has yet to load.
const ErrStale object.Code = "stale"

var (
	viewing         = object.NewSubprotocol("view", object.Doc("A join of tables that keeps itself up to date."))
	qualityProtocol = object.NewSubprotocol("view-quality", object.Doc("What a view or a source wants of the maintenance policy."))
)

// What anyone may ask a view. A row is (:column value ...), which [kqml.Unmarshal] reads.
var (
	// Read gives the whole view, if that fits in a message.
	Read = object.Ask[struct{}, Contents](viewing, "read", object.Doc("Gives all the rows, and says if they are stale."))

	// Rows streams a view of any size, as it was at one moment.
	Rows = patterns.NewStream[Staleness, kqml.Value](viewing, "rows", object.Doc("Gives the rows one by one."))

	// Snapshot streams it in large parts, as the [Change] from nothing to its present version.
	Snapshot = patterns.NewStream[Staleness, Change](viewing, "snapshot", object.Doc("Gives the rows in large parts, with their version."))

	// Changed follows each commit that changes a row, and each time that the view goes stale or reloads.
	Changed = object.Emits[Change](viewing, "changed", object.Doc("Rows have come or gone, or the view has gone stale or reloaded."))

	// Sync is answered once the view reflects every change that its tables had when it was asked.
	Sync = object.Achieve[struct{}, Status](viewing, "sync", object.Doc("Waits for the view to catch up with its tables."))

	// AskStatus says how far behind the view is.
	AskStatus = object.Ask[struct{}, Status](viewing, "status", object.Doc("Gives the policy, the lag and the load."))

	// AskHistory gives the last two minutes, and the latest agreements.
	AskHistory = object.Ask[struct{}, History](viewing, "history", object.Doc("Gives the lag and the cost over time, and the latest agreements."))

	// Revise replaces what a view or a source wants of the policy.
	Revise = object.Achieve[negotiate.Quality, negotiate.Quality](qualityProtocol, "revise", object.Doc("Replaces its conditions, which may lead to another policy."))
)

// Contents is a view at one moment.
type Contents struct {
	Version int64    // Version is that of the last [Change] that it includes.
	Stale   string   `kqml:",omitempty"` // Stale says why the view is stale, if it is.
	Columns []string // Columns are named as in the query.
	Rows    []kqml.Value
}

// Staleness says whether stale rows will do. If not, asking for them gives [ErrStale].
type Staleness struct {
	Stale bool `kqml:",omitempty" doc:"Stale rows will do."`
}

// A Change takes a view from one version to the next. The view had each removed row.
type Change struct {
	Version int64
	More    bool         `kqml:",omitempty"` // More says that further parts of this version follow.
	Stale   string       `kqml:",omitempty"` // Stale says why the view is stale from now on, if it is.
	Removed []kqml.Value `kqml:",omitempty"`
	Added   []kqml.Value `kqml:",omitempty"`
}

// Status describes a view. Its counters run from its start.
type Status struct {
	Stale string `json:"stale" kqml:",omitempty"` // Stale says why the view is stale, if it is.

	// Pending counts the updates that have arrived and are not yet reflected. Lag is the age of
	// the oldest, or the time since the view went stale.
	Pending int           `json:"pending"`
	Lag     time.Duration `json:"lag_ns"`

	Policy     Policy `json:"policy" kqml:",omitempty"` // Policy is empty until the first is agreed.
	Negotiated bool   `json:"negotiated"`
	Load       Load   `json:"load"` // Load is as measured.
	Cost       Cost   `json:"cost"` // Cost is that of one update, by the model.

	Version  int64 `json:"version"`
	Rows     int   `json:"rows"`
	Updates  int64 `json:"updates"`
	Queries  int64 `json:"queries"`
	Switches int64 `json:"switches"`
	Loads    int64 `json:"loads"`
}

// History is what a view has been through lately.
type History struct {
	Query      string                `json:"query"`
	Points     []Point               `json:"points"` // Points has one for each second, oldest first.
	Agreements []negotiate.Agreement `json:"agreements"`
}

// A Point is one second.
type Point struct {
	At       time.Time     `json:"at"`
	Policy   Policy        `json:"policy" kqml:",omitempty"` // Policy is the one in use at its end.
	Lag      time.Duration `json:"lag_ns" kqml:",omitempty"` // Lag is the longest within it.
	Updates  int           `json:"updates" kqml:",omitempty"`
	Messages int           `json:"messages" kqml:",omitempty"` // Messages counts updates, queries and answers.
	Cost     Cost          `json:"cost"`
}
