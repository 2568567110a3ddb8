package roles

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	nameDimension    = "name" // every node has it
	maxLocationBytes = 64 << 10
	maxDimensions    = 256
)

// A record is all that others know of a node.
type record struct {
	address
	Version   int64      `kqml:",omitempty"` // by the clock, so that it also grows across a restart
	Locations kqml.Value `kqml:",omitempty"` // (:dimension location ...)
	Gone      bool       `kqml:",omitempty"` // it has closed, or been forgotten
}

// isByAClock is false for a version so high that later ones could overflow.
func isByAClock(version int64) bool { return version < time.Now().AddDate(1000, 0, 0).UnixMicro() }

func (r record) place() *rule.Place {
	items := []kqml.Value{kqml.Word(":" + nameDimension), kqml.Word(fold(r.Node))}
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
		return object.ErrBadArgument.Errorf("cannot set %.80s: %v", dimension, err)
	} else if err := checkDepth(v); err != nil {
		return err
	}
	return n.move(fold(dimension), v)
}

// Unset takes the node out of a dimension, and so out of every zone that mentions it.
func (n *Node) Unset(dimension string) error { return n.move(fold(dimension), kqml.Value{}) }

func (n *Node) move(dimension string, to kqml.Value) error {
	if !fields.IsName(dimension) {
		return object.ErrBadArgument.Errorf("%.80q cannot be a dimension: %s", dimension, fields.NameRule)
	} else if dimension == nameDimension {
		return object.ErrBadArgument.Errorf("the dimension %s holds the node's name, and cannot be set", dimension)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.usable(); err != nil || n.locations[dimension] == to {
		return err
	}
	locations := maps.Clone(n.locations)
	if locations[dimension] = to; to.IsZero() {
		delete(locations, dimension)
	}
	list := listLocations(locations)
	if size := len(list.String()); size > maxLocationBytes {
		return object.ErrLimit.Errorf("locations of %d bytes are too large: the limit is %d", size, maxLocationBytes)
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
	n.own.Locations, n.own.Version = locations, max(n.own.Version+1, time.Now().UnixMicro())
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
		return fmt.Errorf("%s has not taken the locations of %s%s: %w", n.resolver, n.name, n.resolver.trouble(), err)
	}
	return nil
}
