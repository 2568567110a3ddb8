package warehouse

import (
	"math"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

// A Snapshot is the warehouse as someone sees it who looks into each vehicle's tuplespace.
type Snapshot struct {
	Totals   Totals `json:"totals"`
	Votes    []Vote `json:"votes"`
	Vehicles []View `json:"vehicles"`
}

// A View is one vehicle, at one moment.
type View struct {
	Name        string    `json:"name"`
	Body        Polygon   `json:"body"` // empty until it is placed
	Task        Task      `json:"task"`
	Destination *Point    `json:"destination"` // the pickup or the drop; nil while it cruises
	Requested   []Polygon `json:"requested"`
	Locked      []Polygon `json:"locked"`
	Zone        Circle    `json:"zone"`
}

// Totals returns the counts so far.
func (w *Warehouse) Totals() Totals {
	totals, _ := w.log.since(math.MaxInt64)
	return totals
}

// Snapshot includes the votes that have come since there were so many.
func (w *Warehouse) Snapshot(votesSeen int64) (s Snapshot, err error) {
	s.Totals, s.Votes = w.log.since(votesSeen)
	s.Vehicles = make([]View, len(w.vehicles))
	for i, v := range w.vehicles {
		if s.Vehicles[i], err = v.view(); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (v *vehicle) view() (View, error) {
	var tuples []kqml.Value
	var now time.Time
	_ = v.space.Update(func(tx *tuplespace.Tx) error {
		now = time.Now()
		for _, template := range []kqml.Pattern{anyMotion, anyTransport, anyWanted, anyRequested, anyLocked} {
			tuples = append(tuples, tx.All(template)...)
		}
		return nil
	})
	view := View{Name: v.name}
	var all []Hull
	for _, tuple := range tuples {
		var t struct {
			motion
			transport
			wanted
			Resources []Hull // of the attempt in progress
			Resource  *Hull
		}
		if err := kqml.Unmarshal(tuple, &t); err != nil {
			return view, err
		}
		for _, h := range t.Hulls {
			view.Requested = append(view.Requested, h.Polygon)
		}
		all = append(all, t.Resources...)
		switch {
		case t.Resource != nil:
			view.Locked = append(view.Locked, t.Resource.Polygon)
			all = append(all, *t.Resource)
		case anyMotion.Match(tuple):
			view.Body = v.body(t.motion, now)
			view.setTask(t.Task, v.layout[t.Goal].At)
		case anyTransport.Match(tuple): // The driver has yet to take it.
			view.setTask(Fetching, v.layout[t.Pickup].At)
		}
	}
	if len(all) > 0 {
		view.Zone = circleAround(all)
	}
	return view, nil
}

func (view *View) setTask(task Task, goal Point) {
	view.Task = task
	if task != Cruising {
		view.Destination = &goal
	}
}

func (v *vehicle) body(m motion, now time.Time) Polygon {
	from, to := v.layout[m.From], v.layout[m.To]
	if m.From == m.To {
		return v.size.standing(to.At, to.onStreet)
	}
	part := min(1, float64(now.Sub(m.Since))/float64(m.Takes))
	at := from.At.plus(part*(to.At[0]-from.At[0]), part*(to.At[1]-from.At[1]))
	return v.size.standing(at, v.layout.isNorthSouth(m.From, m.To))
}
