package roles

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
)

// tables resolves zones from what nodes publish, one dimension at a time. A locationFeed does the
// publishing and subscribing.
type tables struct {
	node *Node
	feed *locationFeed

	wanted map[string]*table
	rows   map[string]*row

	refresh *alarm          // refresh publishes everything again, so that a lost event is made good.
	sweep   *alarm          // sweep drops the rows that have not been heard since a gap.
	had     map[string]bool // had has every dimension that the node has been in.
}

// A table is a dimension that sessions here have mentioned.
type table struct {
	filled bool
	settle *alarm
}

// A row is all that the tables hold of one node.
type row struct {
	placement
	stale     bool
	versions  map[string]int64
	locations map[string]kqml.Value
}

func newTables(n *Node, url string) (resolver, error) {
	t := &tables{node: n, wanted: map[string]*table{}, rows: map[string]*row{}, had: map[string]bool{}}
	t.refresh = n.newAlarm(t.publishAll)
	t.sweep = n.newAlarm(t.dropStale)
	t.feed = startLocationFeed(t, url)
	t.moved(nameDimension)
	t.refresh.in(n.pace.timeout())
	return t, nil
}

func (t *tables) String() string {
	return "the dispatcher at " + cmp.Or(t.feed.url, t.node.name)
}

func (t *tables) failureDetail() string {
	if t.feed.err == nil {
		return ""
	}
	return ": " + t.feed.err.Error()
}

func (t *tables) has(version int64) bool { return t.feed.published >= version }

func (t *tables) moved(dimensions ...string) {
	for _, dimension := range dimensions {
		t.had[dimension] = true
	}
	t.feed.publish(dimensions...)
	for s := range t.node.sessions {
		if slices.ContainsFunc(dimensions, func(d string) bool { return slices.Contains(s.zone.condition.self, d) }) {
			t.review(s)
		}
	}
}

func (t *tables) watch(s *session) {
	for _, dimension := range s.zone.dimensions() {
		if t.wanted[dimension] == nil {
			filling := new(table)
			filling.settle = t.node.newAlarm(func() { t.markFilled(filling) })
			t.wanted[dimension] = filling
			t.feed.call(dimension)
		}
	}
	t.review(s)
}

// called follows a roll call.
func (t *tables) called(dimension string) {
	t.wanted[dimension].settle.in(t.node.pace.slow())
	t.sweep.in(2 * t.node.pace.timeout())
}

func (t *tables) markFilled(filling *table) {
	filling.filled = true
	for s := range t.node.sessions {
		t.review(s)
	}
}

func (t *tables) review(s *session) {
	for _, r := range t.rows {
		t.consider(s, r)
	}
	if !slices.ContainsFunc(s.zone.dimensions(), func(d string) bool { return !t.wanted[d].filled }) {
		s.resolve(false)
	}
}

func (t *tables) consider(s *session, r *row) {
	s.consider(r.address, nil, s.zone.holds(t.node.place, r.place))
}

func (t *tables) onLocation(e nodeLocation) {
	name := fold.Case(e.Node)
	dimension := fold.Case(e.Dimension)
	r := t.rows[name]
	switch {
	case name == t.node.name || t.wanted[dimension] == nil || len(e.At.String()) > maxLocationBytes:
		return
	case r == nil && len(t.rows) >= maxNodes:
		return
	case r == nil:
		r = &row{versions: map[string]int64{}, locations: map[string]kqml.Value{}}
		t.rows[name] = r
	case e.Version != 0 && e.Version < r.versions[dimension]:
		return
	}
	r.stale = false
	if e.Version != 0 && e.Version == r.versions[dimension] {
		return
	}
	r.address = e.address
	r.versions[dimension] = e.Version
	r.locations[dimension] = e.At.Clone()
	if e.At.IsZero() {
		delete(r.locations, dimension)
	}
	if len(r.locations) == 0 {
		t.onGone(name)
		return
	}
	r.Locations = listLocations(r.locations)
	r.place = r.record.place()
	for s := range t.node.sessions {
		t.consider(s, r)
	}
}

func (t *tables) onGone(name string) {
	if t.rows[name] == nil {
		return
	}
	delete(t.rows, name)
	for s := range t.node.sessions {
		s.exclude(name)
	}
}

// onGap makes up for events that were lost.
func (t *tables) onGap() {
	t.publishAll()
	for dimension, filling := range t.wanted {
		filling.filled = false
		filling.settle.stop()
		t.feed.call(dimension)
	}
	for _, r := range t.rows {
		r.stale = true
	}
	t.sweep.stop()
}

func (t *tables) publishAll() {
	t.feed.publish(slices.Collect(maps.Keys(t.had))...)
	t.refresh.in(t.node.pace.timeout())
}

func (t *tables) dropStale() {
	for name, r := range t.rows {
		if r.stale {
			t.onGone(name)
		}
	}
}

func (t *tables) unwatch(*session) {}

func (t *tables) forget(ctx context.Context, node string) error {
	t.node.mu.Lock()
	client := t.feed.client
	t.node.mu.Unlock()
	return client.Publish(ctx, nodeGone{kqml.Symbol(node)})
}

func (t *tables) stop() {
	t.refresh.stop()
	t.sweep.stop()
	for _, filling := range t.wanted {
		filling.settle.stop()
	}
}
