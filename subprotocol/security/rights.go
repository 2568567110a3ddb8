package security

import (
	"fmt"
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
)

// Rights names what one part of Bond needs of the executables that it talks to. Give
// them to the identity that plays the part, in a [Rule] at each of those executables.
type Rights string

// The sets of rights, each with where to give it.
const (
	DirectoryMember  Rights = "directory-member"  // Grant this at the central directory.
	CentralDirectory Rights = "central-directory" // Grant this at each member.
	DirectoryClient  Rights = "directory-client"  // Grant this wherever it lists or searches the directory.
	ClusterMember    Rights = "cluster-member"    // Grant this to the identity of NATS, at each member.
	MoveSource       Rights = "move-source"       // Grant this at each executable to which it moves objects.

	Dispatcher       Rights = "dispatcher"        // Grant this at every other dispatcher.
	Publisher        Rights = "publisher"         // Grant this at each dispatcher that it uses.
	Subscriber       Rights = "subscriber"        // Grant this at each dispatcher that it uses.
	AgventPublisher  Rights = "agvent-publisher"  // Grant this at each dispatcher that it uses.
	AgventSubscriber Rights = "agvent-subscriber" // Grant this at each dispatcher that it uses.

	RoleNode       Rights = "role-node"       // Grant this at every other node, and at the location server.
	LocationServer Rights = "location-server" // Grant this at every node.

	Monitor Rights = "monitor" // Grant this at each executable that it watches.
)

// allow makes a permission. With no operations, it covers the whole subprotocol.
func allow(object, subprotocol string, operations ...string) permission {
	return permission{objects: patterns{object}, subprotocols: patterns{subprotocol}, operations: orAnything(operations)}
}

// What more than one set includes.
var (
	attachToDispatcher = allow("dispatcher", "pubsub", "move-in", "move-out", "acknowledge", "end")
	rejoinDispatcher   = allow("dispatcher", "pubsub-recovery")
	publishEvents      = allow("dispatcher", "pubsub", "publish")
	subscribeToEvents  = allow("dispatcher", "pubsub", "subscribe", "unsubscribe")
	findObjects        = allow("resident", "local-directory", "find")
)

// permissionsOf spells the names out, since the parts that declare them may import this package.
// The tests run each part with its set alone.
var permissionsOf = map[Rights][]permission{
	DirectoryMember: {
		allow("directory.central", "directory-membership"),
		allow("directory.central", "directory"),
	},
	CentralDirectory: {findObjects, allow("directory", "providing")},
	DirectoryClient:  {allow("directory", "directory")},
	ClusterMember: {
		findObjects,
		allow("directory", "providing", "offer", "stored"),
		allow("directory.cluster", "clustering"),
	},
	MoveSource: {allow("resident.arrivals", "moving")},

	Dispatcher: {
		allow("dispatcher.peers", "dispatching"),
		allow("agvents.peers", "agvent-travel"),
	},
	Publisher:  {attachToDispatcher, rejoinDispatcher, publishEvents},
	Subscriber: {attachToDispatcher, rejoinDispatcher, subscribeToEvents},
	AgventPublisher: {
		attachToDispatcher, rejoinDispatcher, publishEvents,
		allow("agvents", "agvents", "attend", "types", "advertise", "unadvertise", "learn", "launch"),
	},
	AgventSubscriber: {
		attachToDispatcher, rejoinDispatcher, subscribeToEvents,
		allow("agvents", "agvents", "attend", "types", "behavior", "resume"),
	},

	RoleNode: {
		allow("roles", "roles"),
		allow("roles", "zones", "hello", "carry"),
		allow("locations", "locations", "place", "watch", "unwatch"),
	},
	LocationServer: {allow("roles", "zones", "placed", "members")},

	Monitor: {
		allow("resident", "monitoring"),
		allow("directory", "directory", "executables", "clashes", "list"),
		allow("*", "durable", "pending"),
		allow("dispatcher", "pubsub-monitoring"),
		allow("agvents", "agvent-monitoring"),
		allow("roles", "roles-monitoring"),
		allow("locations", "locations-monitoring"),
		allow("view-registry", "view-monitoring"),
	},
}

func (r Rights) permissions() ([]permission, error) {
	permissions, known := permissionsOf[Rights(fold.Case(r))]
	if !known {
		return nil, fmt.Errorf("there are no rights named %q; these are: %v", r, slices.Sorted(maps.Keys(permissionsOf)))
	}
	return permissions, nil
}

// rightsCovering names the sets that include an operation, in order.
func rightsCovering(object, subprotocol, operation string) (names []string) {
	for rights, permissions := range permissionsOf {
		if slices.ContainsFunc(permissions, func(p permission) bool { return p.covers(object, subprotocol, operation) }) {
			names = append(names, string(rights))
		}
	}
	slices.Sort(names)
	return names
}
