package roles

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	maxWatches     = 100_000
	maxParsedZones = 1000

	// Looking for expired watches takes a pass over them all, so it is done only this often.
	sweepInterval = time.Second
)

// A serverWatch is one session's zone, as a location server follows it.
type serverWatch struct {
	id      string
	owner   string
	to      *object.Shadow
	expires time.Time

	parsedZone
	index *distanceIndex // This is nil if the watch is tested against every node.

	// wanted has the dimensions to send to an owner that works out the zone itself.
	wanted []string
	inside map[string]bool
	number int64 // This is that of the last members message sent.
}

type parsedZone struct {
	zone  Zone
	bound *distanceBound // This is nil unless the zone is bounded by distance.
}

func (s *server) onWatch(ctx context.Context, m watching) error {
	from := routeBackTo(ctx, m.Node)
	if _, err := s.place(ctx, from, m.placing); err != nil {
		return err
	}
	w := s.watches[m.Watch]
	if w == nil {
		var err error
		if w, err = s.newWatch(m); err != nil {
			return err
		}
	} else if w.owner != fold.Case(m.Node) {
		return fault.Errorf(object.ErrNameTaken, "another node has a watch with that id")
	}
	lease := time.Duration(min(m.LeaseMS, maxTimeout.Milliseconds())) * time.Millisecond
	w.to = from.shadow
	w.expires = time.Now().Add(cmp.Or(lease, defaultTimeout))
	if w.number == 0 || m.Heard != w.number {
		s.sendAll(ctx, w)
	}
	return nil
}

func (s *server) newWatch(m watching) (*serverWatch, error) {
	if len(s.watches) >= maxWatches {
		s.sweep(time.Now())
	}
	if len(s.watches) >= maxWatches || len(m.Watch) > maxSessionID || len(m.Dimensions) > maxDimensions {
		return nil, fault.Errorf(object.ErrLimit, "the limits are %d watches, with ids of %d bytes and %d dimensions", maxWatches, maxSessionID, maxDimensions)
	}
	w := &serverWatch{id: m.Watch, owner: fold.Case(m.Node), inside: map[string]bool{}}
	for _, dimension := range m.Dimensions {
		w.wanted = append(w.wanted, fold.Case(dimension))
	}
	if m.Zone != "" {
		var err error
		if w.parsedZone, err = s.parseZone(m.Zone); err != nil {
			return nil, err
		}
	}
	s.watches[w.id] = w
	s.index.add(w)
	owner := s.nodes[w.owner]
	for name := range s.index.candidates(w) {
		if w.holds(owner, s.nodes[name]) {
			w.inside[name] = true
		}
	}
	return w, nil
}

func (s *server) parseZone(text string) (parsedZone, error) {
	if parsed, ok := s.zones[text]; ok {
		return parsed, nil
	}
	zone := Where(text)
	if err := zone.check(nil); err != nil {
		return parsedZone{}, err
	}
	if len(s.zones) >= maxParsedZones {
		clear(s.zones)
	}
	s.zones[text] = parsedZone{zone: zone, bound: boundOf(text)}
	return s.zones[text], nil
}

func (s *server) onUnwatch(_ context.Context, m unwatching) error {
	if w := s.watches[m.Watch]; w != nil {
		s.dropWatch(w)
	}
	return nil
}

func (s *server) dropWatch(w *serverWatch) {
	delete(s.watches, w.id)
	s.index.remove(w)
}

// sweep drops the watches whose leases have run out.
func (s *server) sweep(now time.Time) {
	s.swept = now
	for _, w := range s.watches {
		if now.After(w.expires) {
			s.dropWatch(w)
		}
	}
}

// holds reports whether p is in the zone. Either argument is nil for a node that is not placed.
func (w *serverWatch) holds(owner, p *placement) bool {
	if owner == nil || p == nil || p == owner {
		return false
	}
	return p.place.Has(w.wanted) && w.zone.holds(owner.place, p.place)
}

// excerpt returns what the owner needs of a record.
func (w *serverWatch) excerpt(p *placement) record {
	r := record{address: p.address}
	var items []kqml.Value
	for _, dimension := range w.wanted {
		if dimension != nameDimension {
			items = append(items, kqml.Word(":"+dimension), p.Locations.Get(dimension))
		}
	}
	if items != nil {
		r.Locations = kqml.List(items...)
	}
	return r
}

// follow tells the watches of a change to one node, which was as old says.
func (s *server) follow(ctx context.Context, name string, old *placement) {
	now := time.Now()
	if now.Sub(s.swept) >= sweepInterval {
		s.sweep(now)
	}
	p := s.nodes[name]
	for w := range s.index.move(name, old) {
		owner := s.nodes[w.owner]
		var m members
		switch {
		case now.After(w.expires):
			s.dropWatch(w)
		case w.owner == name:
			for other := range s.index.candidates(w) {
				q := s.nodes[other]
				w.update(&m, other, q, w.holds(owner, q))
			}
		case w.inside[name] && old != nil && w.holds(owner, p):
			was := w.excerpt(old)
			is := w.excerpt(p)
			sameAddress := was.Receiver == is.Receiver && slices.Equal(was.URLs, is.URLs)
			if was.Locations != is.Locations || !sameAddress {
				m.Inside = append(m.Inside, is)
			}
		default:
			w.update(&m, name, p, w.holds(owner, p))
		}
		if m.Inside != nil || m.Outside != nil {
			m.After = w.number
			s.send(ctx, w, m)
		}
	}
}

func (w *serverWatch) update(m *members, name string, p *placement, inside bool) {
	switch {
	case inside == w.inside[name]:
	case inside:
		w.inside[name] = true
		m.Inside = append(m.Inside, w.excerpt(p))
	default:
		delete(w.inside, name)
		m.Outside = append(m.Outside, kqml.Symbol(name))
	}
}

func (s *server) sendAll(ctx context.Context, w *serverWatch) {
	var m members
	for name := range w.inside {
		m.Inside = append(m.Inside, w.excerpt(s.nodes[name]))
	}
	s.send(ctx, w, m)
}

// refresh tells every watch whether the server is partial.
func (s *server) refresh(ctx context.Context) {
	for _, w := range s.watches {
		s.send(ctx, w, members{After: w.number})
	}
}

func (s *server) send(ctx context.Context, w *serverWatch, m members) {
	s.number++
	w.number = s.number
	m.Watch = w.id
	m.Number = s.number
	m.receipt = s.receipt(w.owner)
	m.Forgetful = s.wouldForget(w.owner)
	m.Partial = m.Forgetful || s.partial()
	// If this is lost, the owner's next renewal shows what it lacks.
	_ = tellMembers.notice.TrySend(ctx, w.to, m)
}
