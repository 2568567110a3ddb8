//go:build !race

// Each simulation is one goroutine, so the race detector would only slow it down.

package dispatch_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

var seeds = flag.Uint64("seeds", 0, "how many simulations to run; 2 by default, or 4 with $BOND_THOROUGH")

// TestSimulation runs 20 dispatchers and 100 clients. With an even seed the limits are tight, and
// each loss must be in a gap notice. With an odd one an event may be lost only in the ways that
// [simulation.mayLose] lists, and that too must be in a gap notice.
func TestSimulation(t *testing.T) {
	// A simulation holds little and allocates much.
	before := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(before) })
	for seed := uint64(1); seed <= cmp.Or(*seeds, is.Scaled[uint64](2, 4)); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := newSimulation(t, seed)
			s.play()
			s.checkNothingIsMissing()
			s.checkTrees()
			s.checkQuiet(t)
			t.Logf("%+v", s.tally)
			got := s.tally
			if min(got.Moves, got.Drops, got.Crashes, got.Partitions, got.Restores, got.CutStarts, got.Twins, got.Owed, got.Answers) == 0 || s.tight && got.Lost == 0 {
				t.Error("the run did not do what it is for")
			}
		})
	}
}

const (
	dispatchers = 20
	clients     = 100
	types       = 12
	// publishers has room for the clients whose past a restore has cut off, each of which counts as a new one.
	publishers = 2 * clients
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

	busy         bool
	troubles     int           // crashes and partitions that are not over
	wholeAt      time.Duration // when the network counts as whole, if there are none
	victims      []*machine    // the one that is restored, and then those that crash
	newcomer     *machine      // it starts during the partition
	blindRestore bool          // a restored dispatcher could not meet all the others
	publishers   int
	givenUp      map[string]*roamer // the clients that have gone on under a new name
	tally        struct {
		Events, Answers, Delivered, Owed, Lost, Unknown                           int
		Moves, Drops, Crashes, Partitions, Restores, RolledBack, CutStarts, Twins int
	}
}

// A fact is what the checks know of an event. Its past, by publisher, is worked out
// from what its publisher had seen, and owes nothing to the dispatchers' clocks.
type fact struct {
	event     kqml.Value
	publisher int
	past      past       // with itself
	by        []*process // those that were given it
	gone      bool       // it went with a forgotten run or a twin
	void      bool       // its publisher was told that it may not have been accepted
}

// A past is the number of an event for each publisher.
type past [publishers]int16

type roamer struct {
	*client
	number    int
	past      past // of all that it has got or published
	heard     past // of all that it has got
	has       map[int]bool
	interests []*interest

	excused    int // it has had an unknown gap since the events below this were made
	rolledBack bool
}

// An interest is a subscription, which is owed each event from a certain one on.
type interest struct {
	filter *rule.Filter
	from   int  // -1 until it is in force
	inCut  bool // it was made when some dispatchers could not hear of it
	ended  bool
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{t: t, tight: seed%2 == 0, publishers: clients, givenUp: map[string]*roamer{}}
	var limits dispatch.Limits
	if s.tight {
		limits = dispatch.Limits{Backlog: 100 << 10, Log: 30 << 10, Hold: 2 * time.Second}
	}
	s.world = newWorld(seed, dispatchers, limits)
	for i, m := range s.machines[1:] { // a random tree, and some cycles
		m.neighbors = []string{s.machines[s.IntN(i+1)].name, s.machines[s.IntN(i+1)].name}[:1+s.IntN(2)]
	}
	s.newcomer = s.machines[dispatchers-1]
	for range 5 {
		i := s.IntN(dispatchers - 1)
		if len(s.victims) > 0 && s.machines[i] == s.victims[0] {
			i = (i + 1) % (dispatchers - 1)
		}
		s.victims = append(s.victims, s.machines[i])
	}
	for _, m := range s.machines {
		m.forgetful = !slices.Contains(s.victims, m)
		m.skew = s.upTo(time.Second)
	}
	for i := range types {
		s.filters = append(s.filters, fmt.Sprintf("(t%d . *)", i), fmt.Sprintf("rule r onEvent t%d, t%d where price > %d", i, (i+1)%types, 30+5*i))
	}
	for i := range clients {
		r := &roamer{client: &client{world: s.world, name: fmt.Sprint("c", i)}, number: i, has: map[int]bool{}}
		r.onEvent = func(event kqml.Value) { s.receive(r, event) }
		r.onUnknown = func() { r.excused = len(s.facts) }
		r.onAccepted = s.noteAccepted
		r.onRestored = func(w dispatch.Welcome, doubtful []kqml.Value) { s.noteRestored(r, w, doubtful) }
		s.roamers = append(s.roamers, r)
	}
	return s
}

func (s *simulation) play() {
	for _, m := range s.machines[:dispatchers-1] {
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
	s.after(s.upTo(4*time.Second), s.twin)
	s.backUpAndRestore(s.victims[0])
	for i, splitAt := 0, s.IntN(8); i < 8; i++ {
		s.run(s.upTo(time.Second))
		if i == splitAt {
			s.split()
		}
		[]func(){s.crash, s.crash, s.cut}[s.IntN(3)]()
	}
	s.crash()
	for _, m := range s.victims[1:] {
		m.forgetful = m.process != nil
	}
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
	if m := s.victims[1+s.IntN(len(s.victims)-1)]; m.process != nil {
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

// split also has a new dispatcher start on one side, and has some subscriptions made that nobody
// has made before.
func (s *simulation) split() {
	s.tally.Partitions++
	s.partition(slices.DeleteFunc(slices.Clone(s.machines), func(*machine) bool { return s.IntN(3) > 0 })...)
	s.tally.CutStarts++
	s.newcomer.start()
	for _, name := range s.newcomer.neighbors {
		s.newcomer.Seek(name)
		s.newcomer.Neighbor(name, name)
	}
	for range 6 {
		r, filter := s.roamers[s.IntN(clients)], fmt.Sprintf("rule r onEvent t%d where price > %d", s.IntN(types), 20+s.IntN(3))
		s.after(s.upTo(2*time.Second), func() { s.subscribeTo(r, filter) })
	}
	s.trouble(6*time.Second, func() { s.partition() })
}

// backUpAndRestore stops a dispatcher for a backup, lets it run on, and then puts the backup back.
func (s *simulation) backUpAndRestore(m *machine) {
	var backup disk
	var forgotten *process
	s.inTurn(
		func() {
			m.crash()
			backup = m.backUp()
		},
		func() {
			m.start()
			forgotten = m.process
		},
		func() {},
		func() {
			m.crash()
			m.restore(backup)
			for _, f := range s.facts {
				f.gone = f.gone || slices.Contains(f.by, forgotten)
			}
		},
		func() {
			s.tally.Restores++
			m.start()
			m.forgetful = true
			p := m.process
			p.onStep = func() {
				if p.Settled() || s.now-p.began >= dispatch.StartTimeout {
					s.blindRestore = len(p.greeted) < dispatchers-1
					p.onStep = nil
				}
			}
		})
}

// inTurn has one trouble take some steps.
func (s *simulation) inTurn(steps ...func()) {
	if len(steps) > 0 {
		s.trouble(1500*time.Millisecond, func() {
			steps[0]()
			s.inTurn(steps[1:]...)
		})
	}
}

// twin starts a second dispatcher under a live one's name. It accepts events while it is cut off,
// and then introduces itself to a third.
func (s *simulation) twin() {
	elder, witness := s.anyMachine(), s.anyMachine()
	if elder.process == nil || witness.process == nil || slices.Contains(s.victims, witness) || elder == witness {
		s.trouble(time.Millisecond, s.twin)
		return
	}
	s.tally.Twins++
	identity := elder.Identity()
	twin := &machine{world: s.world, name: elder.name, forgetful: true, side: -1, skew: elder.skew + 1}
	twin.start()
	r := &roamer{client: &client{world: s.world, name: "at-twin"}, number: s.newPublisher()}
	r.moveIn(twin)
	first := len(s.facts)
	s.publish(r, 3)
	for _, f := range s.facts[first:] {
		f.gone = true
	}
	s.inTurn(func() {}, func() {
		if !identity.Precedes(twin.Identity()) {
			s.t.Error("the twin has taken the name")
		}
		for _, f := range s.facts[first : first+3] {
			f.void = twin.Identity().Accepted == 0
		}
		witness.do(func() { witness.TurnAway(twin.Identity()) })
		twin.process = nil
	})
}

func (s *simulation) newPublisher() int {
	s.publishers++
	return s.publishers - 1
}

func (s *simulation) factOf(event kqml.Value) (int, *fact) {
	id, _ := event.Get("id").Int()
	return int(id), s.facts[id]
}

func (s *simulation) noteAccepted(by *process, events []kqml.Value) {
	for _, event := range events {
		_, f := s.factOf(event)
		f.by = append(f.by, by)
	}
}

func (s *simulation) noteRestored(r *roamer, w dispatch.Welcome, doubtful []kqml.Value) {
	if w.Client != r.ticket.Client {
		s.givenUp[r.ticket.Client] = r
	}
	s.tally.RolledBack++
	r.rolledBack = true
	for _, event := range doubtful {
		_, f := s.factOf(event)
		f.void = true
	}
	if !s.blindRestore {
		return
	}
	// What it publishes from here on need not follow what it had received and published before.
	r.number = s.newPublisher()
	r.past = past{}
	for _, event := range r.outbox {
		_, f := s.factOf(event)
		r.past[r.number]++
		f.publisher, f.past = r.number, r.past
	}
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

func (s *simulation) subscribe(r *roamer) { s.subscribeTo(r, s.filters[s.IntN(len(s.filters))]) }

func (s *simulation) subscribeTo(r *roamer, text string) {
	if slices.ContainsFunc(r.interests, func(in *interest) bool { return !in.ended && in.filter.String() == text }) {
		return
	}
	in := &interest{filter: parsed(text), from: -1, inCut: !s.whole()}
	r.interests = append(r.interests, in)
	r.wish(text, true, func() {
		in.from = len(s.facts)
		in.inCut = in.inCut || !s.whole()
	})
}

func (s *simulation) publish(r *roamer, count int) {
	var events []kqml.Value
	for kind := s.IntN(types); len(events) < count; kind = (kind + s.IntN(2)) % types {
		r.past[r.number]++
		event := kqml.MustParse(fmt.Sprintf("(t%d :id %d :price %d)", kind, len(s.facts), s.IntN(100)))
		events, s.facts = append(events, event), append(s.facts, &fact{event: event, publisher: r.number, past: r.past})
	}
	s.tally.Events += count
	r.publish(events...)
	if s.IntN(10) == 0 { // so that it cannot know whether they arrived
		s.after(s.upTo(2*s.delay), r.moveOut)
	}
}

func (s *simulation) receive(r *roamer, event kqml.Value) {
	id, f := s.factOf(event)
	switch {
	case r.has[id]:
		s.t.Fatalf("duplicate: %s got %s twice", r.name, event)
	case f.past[f.publisher] <= r.heard[f.publisher]:
		s.t.Fatalf("out of order: %s got %s after an event that follows from it", r.name, event)
	case !slices.ContainsFunc(r.interests, func(in *interest) bool { return in.filter.Match(event) }):
		s.t.Fatalf("unwanted: %s got %s", r.name, event)
	}
	r.has[id] = true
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
		s.checkGaps(r)
	}
}

func (s *simulation) checkGaps(r *roamer) {
	var missing, uncounted []kqml.Value
	for id, f := range s.facts {
		owes := func(in *interest) bool { return !in.ended && id >= in.from && in.filter.Match(f.event) }
		at := slices.IndexFunc(r.interests, owes)
		if at < 0 {
			continue
		}
		s.tally.Owed++
		if r.has[id] {
			continue
		}
		missing = append(missing, f.event)
		if f.void {
			continue
		}
		if !s.mayLose(r, r.interests[at], f) {
			s.t.Errorf("lost: %s lacks %s, which was kept", r.name, f.event)
		}
		// An unknown gap stands only for what cannot be counted.
		byRestored := slices.ContainsFunc(f.by, func(p *process) bool { return p.on == s.victims[0] })
		uncountable := f.gone || r.rolledBack || s.tight && (s.isLate(r.interests[at], f) || byRestored)
		if id >= r.excused || !uncountable {
			uncounted = append(uncounted, f.event)
		}
	}
	s.tally.Lost += int(r.lost)
	s.tally.Unknown += r.unknown
	// With one subscription from the start, a gap counts nothing that was not lost.
	exact := len(r.interests) == 1 && r.interests[0].from == 0 && !r.interests[0].ended && !r.rolledBack
	if lost := int(r.lost); len(uncounted) > lost || exact && lost > len(missing) {
		s.t.Errorf("lost: %s was told of %d lost events, and lacks %d to %d: %.300s", r.name, lost, len(uncounted), len(missing), fmt.Sprint(uncounted))
	}
}

// mayLose reports whether there is a reason for a client not to get an event. One that is late
// becomes a gap if the client has had an event that follows it.
func (s *simulation) mayLose(r *roamer, in *interest, f *fact) bool {
	return s.tight || f.gone || r.rolledBack || s.isLate(in, f)
}

// isLate reports whether an event may have been accepted where a subscription was not yet known.
func (s *simulation) isLate(in *interest, f *fact) bool {
	return in.inCut || slices.Contains(f.by, s.newcomer.process)
}

// filtersOf returns those of a session that a client has given up. A view lists only four, so
// beyond them it takes the client's own in whose trees the dispatcher is a member.
func (s *simulation) filtersOf(r *roamer, view dispatch.ClientView, at *machine) []string {
	if len(view.Filters) < 4 {
		return view.Filters
	}
	filters := view.Filters
	for _, m := range s.machines {
		for _, tree := range m.Overview().Trees {
			isOwn := slices.ContainsFunc(r.interests, func(in *interest) bool { return in.filter.String() == tree.Filter })
			if isOwn && slices.ContainsFunc(tree.Tree, func(b dispatch.Branch) bool { return b.Name == at.name && b.Member }) {
				filters = append(filters, tree.Filter)
			}
		}
	}
	return filters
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
	for _, m := range s.machines { // a session that its client has given up for lost stays until it expires
		for _, view := range m.Overview().Waiting {
			if r := s.givenUp[view.Client]; r != nil {
				for _, filter := range s.filtersOf(r, view, m) {
					members[filter] = append(members[filter], m.name)
				}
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
