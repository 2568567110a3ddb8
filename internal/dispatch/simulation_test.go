//go:build !race

// Each simulation is one goroutine, so the race detector would only slow it down.

package dispatch_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/is"
	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

var seeds = flag.Uint64("seeds", 0, "how many simulations to run; 2 by default, or 4 with $BOND_THOROUGH")

// TestSimulation runs 20 dispatchers and 100 clients. With an odd seed no event
// may be lost. With an even one the limits are tight, and each loss must be counted
// in a gap notice.
func TestSimulation(t *testing.T) {
	for seed := uint64(1); seed <= cmp.Or(*seeds, is.Scaled[uint64](2, 4)); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := newSimulation(t, seed)
			s.play()
			s.checkNothingIsMissing()
			s.checkTrees()
			s.checkQuiet(t)
			t.Logf("%+v", s.tally)
			if got := s.tally; min(got.Moves, got.Drops, got.Crashes, got.Partitions, got.Owed, got.Answers) == 0 || s.tight != (got.Lost > 0) {
				t.Error("the run did not do what it is for")
			}
		})
	}
}

const (
	dispatchers = 20
	clients     = 100
	types       = 12
	// mending is how long after its last fault the network counts as whole.
	mending = 4 * time.Second
)

type simulation struct {
	*world
	t       *testing.T
	tight   bool
	roamers []*roamer
	facts   []*fact
	filters []string

	busy     bool
	troubles int           // crashes and partitions that are not over
	wholeAt  time.Duration // when the network counts as whole, if there are none
	tally    struct{ Events, Answers, Delivered, Owed, Lost, Moves, Drops, Crashes, Partitions int }
}

// A fact is what the checks know of an event. Its past, by publisher, is worked out
// from what its publisher had seen, and owes nothing to the dispatchers' clocks.
type fact struct {
	event     kqml.Value
	publisher int
	past      [clients]int32 // with itself
	whole     bool           // the network was, when it was made
}

type roamer struct {
	*client
	number    int
	past      [clients]int32 // of all that it has got or published
	heard     [clients]int32 // of all that it has got
	has       map[int]bool
	interests []*interest
}

// An interest is a subscription, which is owed each event from a certain one on.
type interest struct {
	filter   *rule.Filter
	from     int  // -1 until it is in force
	doubtful bool // it was made when some dispatchers could not hear of it
	ended    bool
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{t: t, tight: seed%2 == 0}
	var limits dispatch.Limits
	if s.tight {
		limits = dispatch.Limits{Backlog: 100 << 10, Log: 30 << 10, Hold: 2 * time.Second}
	}
	s.world = newWorld(seed, dispatchers, limits)
	for i, m := range s.machines[1:] { // a random tree, and some cycles
		m.neighbors = []string{s.machines[s.IntN(i+1)].name, s.machines[s.IntN(i+1)].name}[:1+s.IntN(2)]
	}
	for i := range types {
		s.filters = append(s.filters, fmt.Sprintf("(t%d . *)", i), fmt.Sprintf("rule r onEvent t%d, t%d where price > %d", i, (i+1)%types, 30+5*i))
	}
	for i := range clients {
		r := &roamer{client: &client{world: s.world, name: fmt.Sprint("c", i)}, number: i, has: map[int]bool{}}
		r.onEvent = func(event kqml.Value) { s.receive(r, event) }
		s.roamers = append(s.roamers, r)
	}
	return s
}

func (s *simulation) play() {
	for _, m := range s.machines {
		m.start()
	}
	s.run(time.Second)
	for _, r := range s.roamers {
		r.moveIn(s.anyMachine())
		for range s.IntN(4) {
			s.subscribe(r)
		}
	}
	s.run(time.Second)
	s.busy = true
	for _, r := range s.roamers {
		s.act(r)
	}
	for i, splitAt := 0, s.IntN(8); i < 8; i++ {
		if s.run(s.upTo(time.Second)); i == splitAt {
			s.split()
		}
		[]func(){s.crash, s.crash, s.cut}[s.IntN(3)]()
	}
	s.crash()
	for s.troubles > 0 || s.now < s.wholeAt+time.Second {
		s.run(time.Second)
	}
	s.busy = false
	for range 15 {
		for _, r := range s.roamers {
			if r.visit == nil {
				r.moveIn(s.anyMachine())
			}
		}
		s.run(time.Second)
	}
}

func (s *simulation) anyMachine() *machine { return s.machines[s.IntN(dispatchers)] }

func (s *simulation) whole() bool { return s.troubles == 0 && s.now >= s.wholeAt }

// trouble has a fault last for a while.
func (s *simulation) trouble(longest time.Duration, end func()) {
	s.troubles++
	s.after(s.upTo(longest), func() {
		end()
		s.troubles, s.wholeAt = s.troubles-1, s.now+mending
	})
}

func (s *simulation) crash() {
	if m := s.anyMachine(); m.process != nil {
		s.tally.Crashes++
		m.crash()
		s.trouble(4*time.Second, m.start)
	}
}

func (s *simulation) cut() {
	for range 20 {
		s.anyMachine().sever(s.anyMachine().name, 300*time.Millisecond)
	}
	s.trouble(1, func() {})
}

func (s *simulation) split() {
	s.tally.Partitions++
	s.partition(slices.DeleteFunc(slices.Clone(s.machines), func(*machine) bool { return s.IntN(3) > 0 })...)
	s.trouble(6*time.Second, func() { s.partition() })
}

func (s *simulation) act(r *roamer) {
	if !s.busy {
		return
	}
	if r.refusal != nil && !errors.Is(r.refusal, object.ErrUnreachable) {
		s.t.Fatalf("%s was refused: %v", r.name, r.refusal)
	}
	switch dice := s.IntN(100); {
	case dice < 12 || r.visit == nil && dice < 50:
		s.tally.Moves++
		r.moveIn(s.anyMachine())
		if dice < 3 { // and again, before it can have been answered
			s.after(s.upTo(3*s.delay), func() { r.moveIn(s.anyMachine()) })
		}
	case dice < 17:
		s.tally.Drops++
		r.moveOut()
	case dice < 19:
		s.subscribe(r)
	case dice < 20 && len(r.interests) > 0:
		if in := r.interests[s.IntN(len(r.interests))]; !in.ended {
			in.ended = true
			r.wish(in.filter.String(), false, func() {})
		}
	case dice > 75:
		s.publish(r, 1+s.IntN(3))
	}
	s.after(s.upTo(time.Second), func() { s.act(r) })
}

func (s *simulation) subscribe(r *roamer) {
	text := s.filters[s.IntN(len(s.filters))]
	if slices.ContainsFunc(r.interests, func(in *interest) bool { return !in.ended && in.filter.String() == text }) {
		return
	}
	in := &interest{filter: is.Must(rule.Parse(text)), from: -1, doubtful: !s.whole()}
	r.interests = append(r.interests, in)
	r.wish(text, true, func() { in.from, in.doubtful = len(s.facts), in.doubtful || !s.whole() })
}

func (s *simulation) publish(r *roamer, count int) {
	var events []kqml.Value
	for kind := s.IntN(types); len(events) < count; kind = (kind + s.IntN(2)) % types {
		r.past[r.number]++
		event := kqml.MustParse(fmt.Sprintf("(t%d :id %d :price %d)", kind, len(s.facts), s.IntN(100)))
		events, s.facts = append(events, event), append(s.facts, &fact{event, r.number, r.past, s.whole()})
	}
	s.tally.Events += count
	if r.publish(events...); s.IntN(10) == 0 { // so that it cannot know whether they arrived
		s.after(s.upTo(2*s.delay), r.moveOut)
	}
}

func (s *simulation) receive(r *roamer, event kqml.Value) {
	id, _ := event.Get("id").Int()
	f := s.facts[id]
	switch {
	case r.has[int(id)]:
		s.t.Fatalf("duplicate: %s got %s twice", r.name, event)
	case f.past[f.publisher] <= r.heard[f.publisher]:
		s.t.Fatalf("out of order: %s got %s after an event that follows from it", r.name, event)
	case !slices.ContainsFunc(r.interests, func(in *interest) bool { return in.filter.Match(event) }):
		s.t.Fatalf("unwanted: %s got %s", r.name, event)
	}
	r.has[int(id)] = true
	for i, n := range f.past {
		r.past[i], r.heard[i] = max(r.past[i], n), max(r.heard[i], n)
	}
	s.tally.Delivered++
	switch dice := s.IntN(200); {
	case !s.busy:
	case dice < 3: // an answer races its question to everyone else
		s.tally.Answers++
		s.publish(r, 1)
	case dice < 4:
		r.moveOut()
	}
}

func (s *simulation) checkNothingIsMissing() {
	for _, r := range s.roamers {
		if !r.present() || len(r.outbox) > 0 || len(r.wishes) > 0 {
			s.t.Fatalf("%s is stuck, with %d events and %d wishes: %v", r.name, len(r.outbox), len(r.wishes), r.refusal)
		}
		var missing []kqml.Value
		for id, f := range s.facts {
			if slices.ContainsFunc(r.interests, func(in *interest) bool { return s.owes(in, id) }) {
				if s.tally.Owed++; !r.has[id] {
					missing = append(missing, f.event)
				}
			}
		}
		s.tally.Lost += int(r.lost)
		// With one sure subscription from the start, a gap's count is exact.
		exact := len(r.interests) == 1 && r.interests[0].from == 0 && !r.interests[0].doubtful && !r.interests[0].ended
		if lost := int(r.lost); len(missing) > lost || exact && len(missing) != lost {
			s.t.Errorf("lost: %s was told of %d lost events, and lacks %d: %.300s", r.name, lost, len(missing), fmt.Sprint(missing))
		}
	}
}

func (s *simulation) owes(in *interest, id int) bool {
	if in.doubtful && id >= in.from && s.facts[id].whole {
		in.from, in.doubtful = id, false
	}
	return !in.ended && !in.doubtful && id >= in.from && in.filter.Match(s.facts[id].event)
}

// checkTrees finds each group with one leader and the right members, and then has
// an event for it reach them by the tree alone.
func (s *simulation) checkTrees() {
	members := map[string][]string{}
	for _, r := range s.roamers {
		for _, in := range r.interests {
			if !in.ended {
				members[in.filter.String()] = append(members[in.filter.String()], r.visit.to.on.name)
			}
		}
	}
	trees := map[string]dispatch.Tree{}
	for _, m := range s.machines {
		for _, view := range m.Overview().Trees {
			var in []string
			for _, b := range view.Tree {
				if b.Member {
					in = append(in, b.Name)
				}
			}
			if want := slices.Compact(slices.Sorted(slices.Values(members[view.Filter]))); trees[view.Filter] != nil || !slices.Equal(slices.Sorted(slices.Values(in)), want) {
				s.t.Fatalf("%s has the trees %v and %v, and the members %v", view.Filter, trees[view.Filter], view.Tree, want)
			}
			trees[view.Filter] = view.Tree
		}
	}
	is.Equal(s.t, len(trees), len(members))

	r, carried := s.roamers[0], 0
	s.sent = func(_, _ string, m dispatch.Message) {
		if m.Carry != nil {
			carried++
		}
	}
	tree := trees["(t0 . *)"]
	for _, other := range s.roamers {
		other.onEvent = nil
	}
	r.publish(kqml.MustParse("(t0 :price 0)"))
	s.run(time.Second)
	want := len(tree)
	if slices.ContainsFunc(tree, func(b dispatch.Branch) bool { return b.Name == r.visit.to.on.name }) {
		want--
	}
	is.Equal(s.t, carried, want)
}
