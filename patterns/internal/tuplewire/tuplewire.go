// Package tuplewire declares what a tuplespace answers, for it and for those who use one from afar.
package tuplewire

import (
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// The operations.
var (
	subprotocol = object.NewSubprotocol("tuplespace")

	Put     = object.Achieve[PutArgs, kqml.Symbol](subprotocol, "put", object.Doc("Adds a tuple."))
	Read    = object.Ask[FindArgs, kqml.Value](subprotocol, "read", object.Doc("Gives a match, and may wait for one."))
	Take    = object.Achieve[FindArgs, kqml.Value](subprotocol, "take", object.Doc("Removes a match, and may wait for one."))
	ReadAll = object.Ask[TemplateArgs, []kqml.Value](subprotocol, "read-all", object.Doc("Gives every match."))
	Replace = object.Achieve[ReplaceArgs, kqml.Value](subprotocol, "replace", object.Doc("Swaps a match for a tuple, in one step."))
	Watch   = object.StreamAll[TemplateArgs, kqml.Value](subprotocol, "watch", object.Doc("Tells each match that comes, and untells each that goes."))
)

type (
	// PutArgs are those of Put.
	PutArgs struct {
		Tuple kqml.Value `kqml:",required"`
	}
	// TemplateArgs are those of ReadAll and Watch.
	TemplateArgs struct {
		Template kqml.Pattern `kqml:",required"`
	}
	// FindArgs are those of Read and Take.
	FindArgs struct {
		Template kqml.Pattern `kqml:",required"`
		Wait     time.Duration
	}
	// ReplaceArgs are those of Replace.
	ReplaceArgs struct {
		Template kqml.Pattern `kqml:",required"`
		Tuple    kqml.Value   `kqml:",required"`
	}
)
