package roles

import (
	"context"
	"fmt"
)

// A Resolver is a way to find the nodes in a zone. The zero Resolver is [AdHoc].
type Resolver struct {
	url string
	new func(n *Node, url string) (resolver, error)
}

// Server asks the location server at url, or with an empty one in the node's own
// executable. See [HostLocations]. It is the one resolver whose zones are exact.
func Server(url string) Resolver { return Resolver{url, newServerClient} }

// Tables keeps a table for each dimension that the node's zones mention, fed through the
// publish/subscribe dispatcher at url, or with an empty one in the node's own executable.
// The first session to use a dimension waits a tenth of the timeout for its table to
// fill. Later ones ask nobody.
func Tables(url string) Resolver { return Resolver{url, newTables} }

// AdHoc needs no server, and dials nobody. A node's neighbours are the nodes that its
// executable has links with. Each session keeps a shortest-path tree over such links,
// which also carries its messages. See [Zone.Within].
func AdHoc() Resolver { return Resolver{} }

func (r Resolver) start(n *Node) (resolver, error) {
	if r.new == nil {
		return newAdHoc(n), nil
	}
	return r.new(n, r.url)
}

// A resolver tells each session which other nodes are in its zone, through consider
// and resolve. Its methods, apart from forget, run with the node's lock.
type resolver interface {
	fmt.Stringer
	watch(s *session)
	// unwatch says that the session takes no more members. It may be said twice.
	unwatch(s *session)

	// moved follows a change to the node's own record. Without dimensions, it only says
	// that the node is ready to be known.
	moved(dimensions ...string)
	// has reports whether others can know of that version of the record.
	has(version int64) bool
	// failureDetail returns what to add to an error about the resolver's silence.
	failureDetail() string

	forget(ctx context.Context, node string) error
	stop()
}
