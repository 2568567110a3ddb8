package warehouse

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/kqml"
)

const (
	handling = 200 * time.Millisecond // to load or unload

	// A vehicle's priority goes up by so much with a transport, a load, or a lock timeout.
	priorityStep = 10
)

// A driver moves its vehicle, and only ever over ground that the vehicle has locked.
// Without a transport it cruises, so as to block no road.
type driver struct {
	*vehicle
	random *rand.Rand

	projected int  // hulls so far
	ground    Hull // where it last stood
	task      Task
	job       transport
	stops     []int // the job's that are not yet on a locked route
}

// A leg is the way from one stop to the next. It has a hull for each segment, and one to stand on.
type leg struct {
	route []int
	hulls []Hull
}

func (l leg) end() int { return l.route[len(l.route)-1] }

func (d *driver) run(ctx context.Context, start int) error {
	// A vehicle wins its footprint before it is placed.
	first, err := d.ask([]int{start}, 0)
	for locked := false; !locked && err == nil; {
		if locked, err = d.answer(ctx); !locked && err == nil {
			first, err = d.ask(first.route, 0)
		}
	}
	if err != nil {
		return err
	}
	d.ground = first.hulls[0]
	if err := errors.Join(d.move(ctx, start, start, 0), d.becomeIdle()); err != nil {
		return err
	}
	next, err := d.ask(d.plan(start), 0)
	for err == nil {
		next, err = d.advance(ctx, next)
	}
	return err
}

// advance drives a leg that has been asked for, or another, and asks for the next meanwhile.
func (d *driver) advance(ctx context.Context, current leg) (next leg, err error) {
	for waits := 1; ; waits++ {
		if locked, err := d.answer(ctx); err != nil {
			return next, err
		} else if locked {
			break
		}
		if current, err = d.ask(d.layout.wander(current.route[0], 1, d.size, d.random), waits); err != nil {
			return next, err
		}
	}
	if tuple, ok := d.space.TryTake(anyTransport); ok && kqml.Unmarshal(tuple, &d.job) == nil {
		d.stops = []int{d.job.Pickup, d.job.Drop}
		d.task = Fetching
	}
	atStop := len(d.stops) > 0 && d.stops[0] == current.end()
	if atStop {
		d.stops = d.stops[1:]
	}
	if next, err = d.ask(d.plan(current.end()), 0); err != nil {
		return next, err
	}
	if err := d.drive(ctx, current); err != nil || !atStop {
		return next, err
	}
	return next, d.handleLoad(ctx, current.end())
}

// plan returns the way to the next place where the vehicle may stop.
func (d *driver) plan(from int) []int {
	if len(d.stops) == 0 || d.stops[0] == from {
		return d.layout.wander(from, 1, d.size, d.random)
	}
	route := d.layout.route(from, d.stops[0])
	return route[:2+slices.IndexFunc(route[1:], func(w int) bool { return d.layout[w].isStopFor(d.size) })]
}

func (d *driver) ask(route []int, waits int) (leg, error) {
	l := leg{route: route}
	for _, polygon := range d.layout.project(route, d.size) {
		d.projected++
		l.hulls = append(l.hulls, Hull{d.name, fmt.Sprint("h", d.projected), polygon})
	}
	urgency := [...]int{0, 2, 1}[len(d.stops)] // cruising, loaded, fetching
	return l, d.space.Put(wanted{l.hulls, priorityStep * (urgency + waits)})
}

func (d *driver) answer(ctx context.Context) (locked bool, err error) {
	o, err := take[outcome](ctx, d.space, anyOutcome)
	return o.Locked, err
}

// drive releases each hull when the vehicle is wholly within the next.
func (d *driver) drive(ctx context.Context, l leg) error {
	for i, hull := range l.hulls {
		d.log.release(d.ground)
		if err := d.hulls.Unlock(d.ground); err != nil {
			return err
		}
		d.ground = hull
		if i == len(l.route)-1 {
			break
		}
		from, to := l.route[i], l.route[i+1]
		if err := d.move(ctx, from, to, d.timeFor(d.layout[from].At.distance(d.layout[to].At))); err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) move(ctx context.Context, from, to int, takes time.Duration) error {
	m := motion{From: from, To: to, Since: time.Now(), Takes: takes, Task: d.task, Goal: d.job.Pickup}
	if d.task == Carrying {
		m.Goal = d.job.Drop
	}
	if err := replace(d.space, anyMotion, m); err != nil {
		return err
	}
	return blocking.Sleep(ctx, takes)
}

func (d *driver) handleLoad(ctx context.Context, at int) error {
	if d.task == Fetching {
		d.task = Carrying
	} else {
		d.task = Cruising
	}
	if err := d.move(ctx, at, at, handling); err != nil || d.task == Carrying {
		return err
	}
	return errors.Join(replace(d.space, anyDelivered, delivered{d.job.ID}), d.becomeIdle())
}

func (d *driver) becomeIdle() error {
	return errors.Join(d.node.Set("status", "idle"), d.space.Put(idle{}))
}
