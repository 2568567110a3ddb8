// Package roleview is what nodes and location servers show of themselves to a monitor.
package roleview

import (
	"time"

	"github.com/bondkqml/bond/object"
)

// These are the names of the objects that answer.
const (
	NodeObject   = "roles"
	ServerObject = "locations"
)

// MaxListed bounds each list in a [Node].
const MaxListed = 200

// A monitor asks these questions of them.
var (
	AskNode   = object.Ask[struct{}, Node](object.NewSubprotocol("roles-monitoring"), "overview")
	AskServer = object.Ask[struct{}, Server](object.NewSubprotocol("locations-monitoring"), "overview")
)

// A Node lists its oldest sessions and instances, and counts them all.
type Node struct {
	Resolver      string     `json:"resolver"`
	Locations     string     `json:"locations"`
	Roles         []string   `json:"roles"`
	Started       int64      `json:"started"` // This counts the sessions since the node began.
	SessionCount  int        `json:"session_count"`
	InstanceCount int        `json:"instance_count"`
	Sessions      []Session  `json:"sessions"`
	Instances     []Instance `json:"instances"`
}

// A Session is one that the node has started.
type Session struct {
	Role     string        `json:"role"`
	Zone     string        `json:"zone"`
	Age      time.Duration `json:"age_ns"`
	Complete bool          `json:"complete"`
	Size     int           `json:"size"`
	Members  []Member      `json:"members"`
}

// A Member is a node in a session's zone, or on its way out.
type Member struct {
	Node  string `json:"node"`
	State string `json:"state"` // State is entering, present, leaving, silent or refused.
	// Via has the nodes in between, in an ad hoc network.
	Via []string `json:"via" kqml:",omitempty"`
}

// An Instance is a participant on the node.
type Instance struct {
	Role      string        `json:"role"`
	Initiator string        `json:"initiator"`
	Age       time.Duration `json:"age_ns"`
}

// A Server is a location server. It lists the nodes that are executables.
type Server struct {
	Nodes []Address `json:"nodes"`
}

// An Address says where a node listens.
type Address struct {
	Node string   `json:"node"`
	URLs []string `json:"urls" kqml:"urls"`
}
