package mutex

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/tuplespace"
	"github.com/bondkqml/bond/roles"
)

// ErrTaken says that something in conflict is locked, or is requested with a better claim.
const ErrTaken object.Code = "taken"

// Config describes one node's part in a mutex over resources of type R, which travel as
// [kqml.Marshal] writes them. All nodes must agree on Name, Conflict and who votes.
//
// By default every node that has the mutex votes. That, and a Cover, need the resolver
// [roles.Server], whose [roles.ServerConfig] must have a Dir or a Fleet so that it is safe
// to restart. A Fleet here works with any resolver.
type Config[R any] struct {
	// Name names the voter's role, a dimension and the tuplespace. Empty means mutex.
	Name string

	// Conflict reports whether two resources exclude each other, whichever nodes want them.
	// Nil means that they do if they are written alike. It must be quick.
	Conflict func(a, b R) bool

	// Fleet, if not empty, names all the nodes that may lock, this one too. Each votes on every request.
	Fleet []string

	// Cover, if not nil, narrows the vote to Zone. It returns the node's location in the
	// dimension Name, given all that it has requested or locked, such as a circle around them.
	// Two nodes must be in each other's Zone whenever they have resources that conflict.
	Cover func(resources []R) any
	Zone  roles.Zone

	// Recovered holds what the node had locked before it was restarted. For those locks to
	// hold throughout, call New before the node sets, deploys or starts anything else. They do
	// not outlast [roles.Node.Close], which takes the node and its locks away for good.
	Recovered []R

	// Space is where requests and locks are kept, and may serve several mutexes. Nil means a new one.
	Space *tuplespace.Space

	// BackOff is about how long Lock waits to try again after a denial. Zero means 50 ms.
	// It waits longer after an attempt that got no answer: see [Mutex.Lock].
	BackOff time.Duration

	// OnVote, if not nil, is told of each vote on this node's requests.
	OnVote func(voter string, allowed bool)
}

// A Mutex is one node's requester and voter. Its methods are safe for concurrent use.
//
// All its state is in a tuplespace, which others may read and watch:
//
//	(requested :mutex doors :node v1 :attempt 7 :priority 2 :resources (R ...))
//	(locked :mutex doors :id 8 :resource R)
type Mutex[R any] struct {
	config Config[R]
	node   *roles.Node
	role   roles.Role[request, kqml.Symbol]
	// serial numbers the attempts and the locks. The tuplespace's updates guard it.
	serial int64
	pacer  pacer

	allRequested, allLocked kqml.Pattern
}

// New has the node vote from now on, for as long as it lasts.
func New[R any](node *roles.Node, config Config[R]) (_ *Mutex[R], err error) {
	config.Name = cmp.Or(config.Name, "mutex")
	config.BackOff = cmp.Or(config.BackOff, 50*time.Millisecond)
	if config.Zone, err = config.electorate(node.Name()); err != nil {
		return nil, err
	}
	if config.Space == nil {
		if config.Space, err = tuplespace.Host(node.Executable(), config.Name, tuplespace.Limits{}); err != nil {
			return nil, err
		}
	}
	m := &Mutex[R]{config: config, node: node, role: roles.NewRole[request, kqml.Symbol](config.Name)}
	m.pacer.usual = config.BackOff
	m.allRequested = m.template("requested")
	m.allLocked = m.template("locked")
	recovered, err := encode(config.Recovered)
	if err != nil {
		return nil, err
	}
	if err := m.update(func(c *claims[R]) error { return c.lock(recovered) }); err != nil {
		return nil, err
	}
	if err := m.role.Serve(node, m.vote); err != nil {
		return nil, err
	}
	return m, nil
}

// plainName matches what an expression takes for one dimension.
var plainName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*(-[A-Za-z][A-Za-z0-9]*)*$`)

func (c *Config[R]) electorate(self string) (roles.Zone, error) {
	c.Fleet = slices.Clone(c.Fleet)
	for i, name := range c.Fleet {
		c.Fleet[i] = fold.Case(name)
	}
	switch {
	case !plainName.MatchString(c.Name):
		return c.Zone, fault.Errorf(object.ErrBadArgument, "%.80q cannot name a mutex: use words of ASCII letters and digits, with hyphens between", c.Name)
	case c.BackOff < 0:
		return c.Zone, fault.Errorf(object.ErrBadArgument, "a mutex's back-off must not be negative")
	case c.Cover != nil && len(c.Fleet) > 0:
		return c.Zone, fault.Errorf(object.ErrBadArgument, "a mutex has a fleet or a cover, not both")
	case len(c.Fleet) > 0 && !slices.Contains(c.Fleet, self):
		return c.Zone, fault.Errorf(object.ErrBadArgument, "%s is not in the fleet, so nobody would ask it about its locks", self)
	case c.Cover != nil:
		return c.Zone.Others(), nil
	case c.Zone.String() != roles.Zone{}.String():
		return c.Zone, fault.Errorf(object.ErrBadArgument, "a mutex with a zone needs a cover")
	case len(c.Fleet) > 0:
		fleet := c.Fleet
		return roles.Predicate(func(_ struct{}, peer struct{ Name string }) bool { return slices.Contains(fleet, peer.Name) }).Others(), nil
	}
	return roles.Where("peer." + c.Name + " == true").Others(), nil
}

// Unlock releases resources, which need not have been locked together. Nobody has to be
// told. If one is not locked here, none is released.
func (m *Mutex[R]) Unlock(resources ...R) error {
	written, err := encode(resources)
	if err != nil {
		return err
	}
	return m.update(func(c *claims[R]) error { return c.unlock(written) })
}

func encode[R any](resources []R) ([]kqml.Value, error) {
	written := make([]kqml.Value, len(resources))
	for i, r := range resources {
		var err error
		if written[i], err = kqml.Marshal(r); err != nil {
			return nil, fault.Errorf(object.ErrBadArgument, "a %T cannot be a resource: %v", r, err)
		}
	}
	return written, nil
}
