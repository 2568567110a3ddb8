package roles

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	nameDimension    = "name" // Every node has this dimension.
	maxLocationBytes = 64 << 10
	maxDimensions    = 256
)

// A record is all that others know of a node.
type record struct {
	address
	// Version follows the clock, so that it also grows across a restart.
	Version int64 `kqml:",omitempty"`
	// Locations has the form (:dimension location ...).
	Locations kqml.Value `kqml:",omitempty"`
	Gone      bool       `kqml:",omitempty"` // The node has closed, or been forgotten.
}

// isByAClock is false for a version so high that later ones could overflow.
func isByAClock(version int64) bool { return version < time.Now().AddDate(1000, 0, 0).UnixMicro() }

func (r record) place() *rule.Place {
	items := []kqml.Value{kqml.Word(":" + nameDimension), kqml.Word(fold.Case(r.Node))}
	return rule.NewPlace(kqml.List(slices.AppendSeq(items, r.Locations.Items())...))
}

func listLocations(locations map[string]kqml.Value) kqml.Value {
	items := make([]kqml.Value, 0, 2*len(locations))
	for _, dimension := range slices.Sorted(maps.Keys(locations)) {
		items = append(items, kqml.Word(":"+dimension), locations[dimension])
	}
	return kqml.List(items...)
}

// Set gives the node a location in a dimension such as "position" or "status". The
// location is anything that [kqml.Marshal] takes. Zones follow the change, but Set
// does not wait for them.
func (n *Node) Set(dimension string, location any) error {
	v, err := kqml.Marshal(location)
	if err != nil {
		return fault.Errorf(object.ErrBadArgument, "cannot set %.80s: %v", dimension, err)
	}
	if err := checkDepth(v); err != nil {
		return err
	}
	return n.move(fold.Case(dimension), v)
}

// Unset takes the node out of a dimension, and so out of every zone that mentions it.
func (n *Node) Unset(dimension string) error { return n.move(fold.Case(dimension), kqml.Value{}) }

func (n *Node) move(dimension string, to kqml.Value) error {
	if !fields.IsName(dimension) {
		return fault.Errorf(object.ErrBadArgument, "%.80q cannot be a dimension: %s", dimension, fields.NameRule)
	}
	if dimension == nameDimension {
		return fault.Errorf(object.ErrBadArgument, "the dimension %s holds the node's name, and cannot be set", dimension)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.usable(); err != nil || n.locations[dimension] == to {
		return err
	}
	locations := maps.Clone(n.locations)
	locations[dimension] = to
	if to.IsZero() {
		delete(locations, dimension)
	}
	list := listLocations(locations)
	if size := len(list.String()); size > maxLocationBytes {
		return fault.Errorf(object.ErrLimit, "locations of %d bytes are too large: the limit is %d", size, maxLocationBytes)
	}
	n.locations = locations
	n.renew(list)
	n.resolver.moved(dimension)
	for s := range n.sessions {
		s.considerSelf()
	}
	return nil
}

func (n *Node) renew(locations kqml.Value) {
	n.own.Locations = locations
	n.own.Version = max(n.own.Version+1, time.Now().UnixMicro())
	n.place = n.own.place()
}

func (n *Node) dimensions() []string {
	return append(slices.Sorted(maps.Keys(n.locations)), nameDimension)
}

// Flush waits until the location server or the dispatcher has the node's locations as
// they are now. In an ad hoc network, it waits until it knows which links lead to nodes.
func (n *Node) Flush(ctx context.Context) error {
	ctx, cancel := n.bounded(ctx)
	defer cancel()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.flush(ctx)
}

func (n *Node) flush(ctx context.Context) error {
	version := n.own.Version
	n.resolver.moved()
	if err := n.await(ctx, func() bool { return n.resolver.has(version) }); err != nil {
		return fmt.Errorf("%s has not taken the locations of %s%s: %w", n.resolver, n.name, n.resolver.failureDetail(), err)
	}
	return nil
}
