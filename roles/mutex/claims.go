package mutex

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

// A request is one attempt to lock. It is what voters receive.
type request struct {
	Node      kqml.Symbol
	Attempt   int64
	Priority  int
	Resources []kqml.Value
}

// outranks puts all requests in one order.
func (r request) outranks(other request) bool {
	order := cmp.Or(
		cmp.Compare(r.Priority, other.Priority),
		cmp.Compare(other.Node, r.Node),
		cmp.Compare(other.Attempt, r.Attempt),
	)
	return order > 0
}

// These are the tuples that a mutex keeps in its space.
type (
	requested struct {
		Mutex kqml.Symbol
		request
	}
	locked struct {
		Mutex    kqml.Symbol
		ID       int64
		Resource kqml.Value
	}
)

// template matches the mutex's own tuples, for others may share its space.
func (m *Mutex[R]) template(kind string, params ...any) kqml.Pattern {
	name, _ := kqml.Marshal(kqml.Symbol(m.config.Name))
	return kqml.MustPattern(fmt.Sprintf("(%s &key :mutex %s %s)", kind, name, fmt.Sprint(params...)))
}

// claims are what a node has requested and locked, during one update of its tuplespace.
type claims[R any] struct {
	mutex    *Mutex[R]
	tx       *tuplespace.Tx
	requests []requested
	locks    []locked
	changed  bool
	decoded  map[kqml.Value]R
}

// update is the one atomic step in which claims are judged and changed. The node's cover
// changes in that step too, so covers reach the location server in the order of claims.
func (m *Mutex[R]) update(f func(*claims[R]) error) error {
	return m.config.Space.Update(func(tx *tuplespace.Tx) error {
		c := &claims[R]{mutex: m, tx: tx, decoded: map[kqml.Value]R{}}
		if err := cmp.Or(readAll(tx, m.allRequested, &c.requests), readAll(tx, m.allLocked, &c.locks)); err != nil {
			return fmt.Errorf("the tuplespace holds a tuple that is no claim: %w", err)
		}
		if err := f(c); err != nil || !c.changed {
			return err
		}
		return c.cover()
	})
}

func readAll[T any](tx *tuplespace.Tx, template kqml.Pattern, into *[]T) error {
	return kqml.Unmarshal(kqml.List(tx.All(template)...), into)
}

func (c *claims[R]) cover() error {
	config := &c.mutex.config
	node := c.mutex.node
	if config.Cover == nil {
		return node.Set(config.Name, true)
	}
	var all []kqml.Value
	for _, l := range c.locks {
		all = append(all, l.Resource)
	}
	for _, r := range c.requests {
		all = append(all, r.Resources...)
	}
	resources, err := c.decode(all)
	if err != nil {
		return err
	}
	if len(all) == 0 {
		return node.Unset(config.Name)
	}
	return node.Set(config.Name, config.Cover(resources))
}

func (c *claims[R]) decode(written []kqml.Value) (resources []R, err error) {
	for _, v := range written {
		r, known := c.decoded[v]
		if !known {
			if err := kqml.Unmarshal(v, &r); err != nil {
				return nil, fault.Errorf(object.ErrBadArgument, "%.80s is not a resource: %v", v, err)
			}
			c.decoded[v] = r
		}
		resources = append(resources, r)
	}
	return resources, nil
}

// conflict takes a resource that cannot be read to conflict with everything.
func (c *claims[R]) conflict(some []kqml.Value, others ...kqml.Value) bool {
	if c.mutex.config.Conflict == nil {
		return slices.ContainsFunc(some, func(v kqml.Value) bool { return slices.Contains(others, v) })
	}
	as, errA := c.decode(some)
	bs, errB := c.decode(others)
	return errA != nil || errB != nil || slices.ContainsFunc(as, func(a R) bool {
		return slices.ContainsFunc(bs, func(b R) bool { return c.mutex.config.Conflict(a, b) })
	})
}

// yieldTo reports whether a request may go ahead. If so, it ends those here that are in its way.
func (c *claims[R]) yieldTo(r request) bool {
	if slices.ContainsFunc(c.locks, func(l locked) bool { return c.conflict(r.Resources, l.Resource) }) {
		return false
	}
	rivals := slices.DeleteFunc(slices.Clone(c.requests), func(own requested) bool { return !c.conflict(r.Resources, own.Resources...) })
	if slices.ContainsFunc(rivals, func(own requested) bool { return own.outranks(r) }) {
		return false
	}
	for _, own := range rivals {
		c.withdraw(own.Attempt)
	}
	return true
}

func (c *claims[R]) request(r request) error {
	tuple := requested{kqml.Symbol(c.mutex.config.Name), r}
	c.requests = append(c.requests, tuple)
	c.changed = true
	return c.tx.Put(tuple)
}

// withdraw reports whether the attempt was still live.
func (c *claims[R]) withdraw(attempt int64) bool {
	_, live := c.tx.Take(c.mutex.template("requested", ":attempt ", attempt))
	c.requests = slices.DeleteFunc(c.requests, func(r requested) bool { return r.Attempt == attempt })
	c.changed = c.changed || live
	return live
}

func (c *claims[R]) lock(resources []kqml.Value) error {
	c.changed = true
	for _, resource := range resources {
		c.mutex.serial++
		c.locks = append(c.locks, locked{Mutex: kqml.Symbol(c.mutex.config.Name), ID: c.mutex.serial, Resource: resource})
		if err := c.tx.Put(c.locks[len(c.locks)-1]); err != nil {
			return err
		}
	}
	return nil
}

func (c *claims[R]) unlock(resources []kqml.Value) error {
	for _, resource := range resources {
		i := slices.IndexFunc(c.locks, func(l locked) bool { return l.Resource == resource })
		if i < 0 {
			return fault.Errorf(object.ErrBadArgument, "%.80s is not locked here", resource)
		}
		c.tx.Take(c.mutex.template("locked", ":id ", c.locks[i].ID))
		c.locks = slices.Delete(c.locks, i, i+1)
		c.changed = true
	}
	return nil
}
