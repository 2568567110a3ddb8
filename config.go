package bond

import (
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/directory/facilitator"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/patterns/views"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/database"
	"github.com/bondkqml/bond/subprotocol/gateway"
	"github.com/bondkqml/bond/subprotocol/mcphost"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/subprotocol/security"
	"github.com/bondkqml/bond/subprotocol/wrapper"
)

// Config describes a server. With no Name, it is named for its identity, or
// else for its data directory, or as a dispatcher for its port, so that it keeps its
// name across restarts.
type Config struct {
	object.Config

	// The Dir of Directory is by default that of Store.
	Directory   directory.Config
	Facilitator facilitator.Config
	Store       checkpoint.Config

	// Cluster, if it has a URL, puts the server on NATS. That then carries its links, keeps the
	// directory and the events, and joins the facilitators' patterns.
	Cluster ClusterConfig

	// Dispatcher, if not nil, makes it one. Its Dir, MaxBytes and Advertise are by
	// default those of Store and Directory.
	Dispatcher *pubsub.Config

	// Agvents bounds the behaviour that a dispatcher runs.
	Agvents agvent.Limits

	// Locations, if not nil, makes it a location server for role sessions. Its Dir is by
	// default that of Store.
	Locations *roles.ServerConfig

	// Databases and Wrappers each become an object. A database with no URL is a SQLite file in
	// the store's Dir. The program must import the drivers, as package database says.
	Databases []database.Config
	Wrappers  []wrapper.Config

	// MCPServers each become an object, whose operations are their tools.
	MCPServers []mcphost.Config

	// HTTP, if not empty, is the address at which Gateway's objects are served over HTTP and MCP. See
	// [gateway.Listener]. The executable's TLS, Insecure and Origins count for it too.
	HTTP    string
	Gateway gateway.Config

	// Sources and Views each become an object too.
	Sources []views.SourceConfig
	Views   []views.Config

	// Scheduler, if not nil, makes it one. Its Dir is by default that of Store.
	Scheduler *scheduling.Config

	// Trust, if not nil, turns trust on.
	Trust *security.Config

	// Creatable names the kinds of the store that others may create, destroy,
	// copy, and move here or away.
	Creatable []string

	// Objects are made unless the store has them already.
	Objects []Object

	// Join holds the URLs of other facilitators, at which to offer the objects
	// that are there once Setup has run.
	Join []string

	// Setup, if not nil, adds objects before any client is let in.
	Setup func(*Server) error

	mainArgument
}

// An Object is one that a server hosts in its store.
type Object struct {
	Name, Kind string

	// State is its first state, in any form that [checkpoint.Store.Add] takes.
	State any

	// Start says that it is an agent, and is to be started.
	Start bool
}

// ClusterConfig says how a server takes part in a cluster.
type ClusterConfig struct {
	cluster.Config

	// Store keeps the store's objects in JetStream and not in its Dir, so that another server can
	// take them over.
	Store bool

	// OwnEvents leaves events to the dispatchers of package pubsub, which agvents need. Without it
	// every server is a dispatcher, and only the Limits of Config.Dispatcher count.
	OwnEvents bool
}
