package database

import (
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
)

// The ways in which a database fails. Only after ErrUndecided may anything have changed, and after the
// asker's own [object.ErrTimeout] or [object.ErrUnreachable].
const (
	ErrConstraint   object.Code = "constraint"   // The change would break a key or a check.
	ErrConflict     object.Code = "conflict"     // The row has another version by now.
	ErrOverdue      object.Code = "overdue"      // The work passed Config.Timeout or Config.Idle, and was given up.
	ErrDisconnected object.Code = "disconnected" // The database server is out of reach.
	ErrUndecided    object.Code = "undecided"    // The server was lost during a commit, and cannot say how that ended.
)

var subprotocol = object.NewSubprotocol("database", object.Doc(
	"Rows and objects, each (TABLE :column value ...). In a query a value may be a ?variable, or a test such as (< 10)."))

var (
	insert = object.Achieve[kqml.Value, kqml.Value](subprotocol, kqml.Insert, object.Performative(),
		object.Doc("Stores a row, or all or none of a list of rows. Answers with what was stored."))
	deleteOne = object.Achieve[kqml.Value, int64](subprotocol, kqml.DeleteOne, object.Performative(),
		object.Doc("Deletes the first match. Answers with 1, or 0."))
	deleteAll = object.Achieve[kqml.Value, int64](subprotocol, kqml.DeleteAll, object.Performative(),
		object.Doc("Deletes every match. Answers with their number."))
	askIf = object.Ask[kqml.Value, bool](subprotocol, kqml.AskIf, object.Performative(),
		object.Doc("Says whether anything matches."))
	askOne = object.Ask[kqml.Value, kqml.Value](subprotocol, kqml.AskOne, object.Performative(),
		object.Doc("Answers with the first match, or with sorry."))
	askAll = object.Ask[kqml.Value, []kqml.Value](subprotocol, kqml.AskAll, object.Performative(),
		object.Doc("Answers with every match, in one message."))
	streamAll = patterns.NewStream[kqml.Value, kqml.Value](subprotocol, kqml.StreamAll, object.Performative(),
		object.Doc("Answers with each match in a message of its own."))
	update = object.Achieve[updateArgs, updated](subprotocol, "update", object.Doc("Changes every match, and raises its version."))
)

type updateArgs struct {
	Where   kqml.Value `kqml:",required" doc:"A query, such as (part :id 7)."`
	Set     kqml.Value `kqml:",required" doc:"The new values, such as (:price 3)."`
	Version kqml.Value `kqml:",omitempty" doc:"An integer. If given, there must be one match, and it must have this version."`
}

type updated struct {
	Count   int64
	Version int64 `kqml:",omitempty"` // Version is the row's new version, if the update named the old one.
}
