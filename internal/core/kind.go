package core

import (
	"reflect"

	"github.com/bondkqml/bond/internal/core/envelope"
)

// This file is all that the core knows of kinds. Package object has the declarations, and finds the
// handler for a request.

// A Kind says how its objects behave.
type Kind struct{ declaration Declaration }

// A Declaration is a kind as package object keeps it.
type Declaration interface {
	// ClassOf works the kind out for one type of state, which is a pointer to a struct.
	ClassOf(state reflect.Type) (*Class, error)
}

// NewKind returns the kind that d declares.
func NewKind(d Declaration) *Kind { return &Kind{d} }

// Declaration returns what NewKind was given.
func (k *Kind) Declaration() Declaration { return k.declaration }

// A Class is a kind worked out for one type of state. It is only read.
type Class struct {
	Kind         string // This is the kind's name.
	Unlisted     bool   // Directories are not told of its objects.
	OwnGoroutine bool
	HasHandlers  bool
	HasDefault   bool // A handler takes what no operation claims, and may keep the request.

	Interceptors []Interceptor

	// Router is nil, or sees each message first and reports whether it has dealt with it.
	Router func(*Request) (taken bool)

	Behavior Behavior
}

// A Behavior handles the requests of one class.
type Behavior interface {
	// Dispatch gives a request to whatever claims it. An error is sent as the answer.
	Dispatch(r *Request) error

	// The rest do not touch the object's state.

	// OperationOf returns the operation that Dispatch would find, or else what the message claims.
	OperationOf(o *Object, env envelope.Envelope) (subprotocol, operation string, isDeclared bool)
	// RightNeeded returns what Dispatch would have to permit.
	RightNeeded(r *Request) (subprotocol, operation string)
	// SecretNames returns the names of its secret fields, at any depth.
	SecretNames() []string
	// IsPublicField reports whether a property is a field of the state that is not secret.
	IsPublicField(property string) bool
}

// Additions are what one object has beyond its class: added properties, and subscribers. Only the
// object's own jobs use them.
type Additions interface {
	// AnnounceChanges tells subscribers of the properties that the last job changed.
	AnnounceChanges()

	// HoldState reports whether they have state of their own, which passivation would lose.
	HoldState() bool
}
