package dispatch_test

import (
	"container/heap"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// A world runs nodes on a made-up clock, network and disk, one step at a time. All
// that happens follows from its seed.
type world struct {
	*rand.Rand
	now    time.Duration
	agenda agenda
	limits dispatch.Limits
	delay  time.Duration // the longest, for a message or a commit
	asText bool          // messages go through KQML

	machines []*machine
	byName   map[string]*machine
	sent     func(from, to string, m dispatch.Message)
}

func newWorld(seed uint64, size int, limits dispatch.Limits) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), limits: limits, delay: 20 * time.Millisecond, byName: map[string]*machine{}}
	for i := range size {
		m := &machine{world: w, name: string(rune('a' + i)), disk: disk{}, seal: "original"}
		w.machines, w.byName[m.name] = append(w.machines, m), m
	}
	return w
}

type job struct {
	at    time.Duration
	order int
	do    func()
}

type agenda struct {
	jobs  []job
	added int
}

func (a *agenda) Len() int      { return len(a.jobs) }
func (a *agenda) Swap(i, j int) { a.jobs[i], a.jobs[j] = a.jobs[j], a.jobs[i] }
func (a *agenda) Push(any)      {}
func (a *agenda) Pop() any      { return nil }
func (a *agenda) Less(i, j int) bool {
	return a.jobs[i].at < a.jobs[j].at || a.jobs[i].at == a.jobs[j].at && a.jobs[i].order < a.jobs[j].order
}

func (w *world) after(d time.Duration, do func()) {
	a := &w.agenda
	a.added++
	a.jobs = append(a.jobs, job{w.now + d, a.added, do})
	heap.Push(a, nil)
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d))) }

func (w *world) run(d time.Duration) {
	end := w.now + d
	for a := &w.agenda; len(a.jobs) > 0 && a.jobs[0].at <= end; {
		next := a.jobs[0]
		heap.Pop(a)
		a.jobs, w.now = a.jobs[:len(a.jobs)-1], next.at
		next.do()
	}
	w.now = end
}

// A pipe keeps what it carries in order, until it is cut.
type pipe struct {
	last time.Duration
	cut  bool
}

func (w *world) through(p *pipe, do func()) {
	p.last = max(p.last, w.now+w.upTo(w.delay))
	w.after(p.last-w.now, func() {
		if !p.cut {
			do()
		}
	})
}

type disk map[string]map[string][]byte

func (d disk) Keys(bucket string) ([]string, error)   { return slices.Collect(maps.Keys(d[bucket])), nil }
func (d disk) Get(bucket, key string) ([]byte, error) { return d[bucket][key], nil }

func (d disk) apply(changes []store.Change) {
	for _, c := range changes {
		switch {
		case c.Value == nil:
			delete(d[c.Bucket], c.Key)
		case d[c.Bucket] == nil:
			d[c.Bucket] = map[string][]byte{c.Key: c.Value}
		default:
			d[c.Bucket][c.Key] = c.Value
		}
	}
}

type machine struct {
	*world
	name      string
	neighbors []string
	skew      time.Duration // of its clock
	disk      disk
	seal      string // that of its folder; a copy has none
	forgetful bool   // it will never start again, so its disk need not be written
	side      int    // of a partition
	*process         // nil while it is down
}

// A process is one run of a dispatcher, and its node's host.
type process struct {
	*dispatch.Node
	on       *machine
	channels map[string]*pipe // nil while there is none
	visits   []*visit
	effects  []func() // those that wait for the next commit
	dirty    bool
	began    time.Duration
	greeted  map[string]bool
	onStep   func() // if not nil, follows each step
}

func (m *machine) start() {
	p := &process{on: m, channels: map[string]*pipe{}, began: m.now, greeted: map[string]bool{}}
	m.process = p
	m.agenda.added++
	p.Node = is.Must(dispatch.New(dispatch.Config{
		Name: m.name, Epoch: fmt.Sprint(m.agenda.added), URLs: []string{m.name}, Limits: m.limits, Durable: !m.forgetful,
		Now:  func() time.Time { return time.Unix(1e9, 0).Add(m.now + m.skew) },
		Seal: "original", OldSeals: []string{m.seal},
	}, p, m.disk))
	for _, name := range m.neighbors {
		p.Neighbor(name, name)
	}
	var tick func()
	tick = func() {
		p.do(p.Tick)
		p.later(dispatch.TickPeriod, tick)
	}
	p.later(m.upTo(dispatch.TickPeriod), tick)
}

func (p *process) alive() bool { return p.on.process == p }

func (p *process) later(d time.Duration, do func()) {
	p.on.after(d, func() {
		if p.alive() {
			do()
		}
	})
}

// do runs a step, whose effects wait for a commit that a crash may forestall.
func (p *process) do(step func()) {
	if !p.alive() {
		return
	}
	step()
	if p.onStep != nil {
		p.onStep()
	}
	if p.dirty || len(p.effects) == 0 && (p.on.forgetful || !p.Changed()) {
		return
	}
	p.dirty = true
	p.later(p.on.upTo(p.on.delay/2), func() {
		p.on.seal = "original"
		if !p.on.forgetful {
			p.on.disk.apply(p.Changes())
		}
		effects := p.effects
		p.effects, p.dirty = nil, false
		for _, effect := range effects {
			effect()
		}
	})
}

func (p *process) effect(do func()) { p.effects = append(p.effects, do) }

func (p *process) Meet(name string, _ []string) {
	if _, known := p.channels[name]; !known {
		p.channels[name] = nil
		p.dial(name, p.on.delay)
	}
}

func (p *process) Forget(name string) { delete(p.channels, name) }

func (p *process) dial(name string, within time.Duration) {
	p.later(p.on.upTo(within), func() {
		if c, wanted := p.channels[name]; c != nil || !wanted {
			return
		}
		if other := p.on.byName[name]; other.process == nil || other.side != p.on.side {
			p.do(func() { p.Down(name) })
			p.dial(name, time.Second)
		} else {
			p.channels[name] = &pipe{}
			p.do(func() { p.Up(name) })
		}
	})
}

func (p *process) Send(to string, m dispatch.Message) {
	w, c, other := p.on.world, p.channels[to], p.on.byName[to].process
	if w.asText {
		text := is.Must(kqml.Marshal(m))
		m = dispatch.Message{}
		is.Must(0, kqml.Unmarshal(text, &m))
	}
	p.effect(func() {
		if w.sent != nil {
			w.sent(p.on.name, to, m)
		}
		w.through(c, func() { other.receive(p.on.name, m) })
	})
}

func (p *process) receive(from string, m dispatch.Message) {
	if m.Greeting != nil {
		p.greeted[from] = true
	}
	p.do(func() { p.Receive(from, m) })
}

// sever loses what is on its way to a peer. The sender notices within the given time.
func (m *machine) sever(to string, within time.Duration) {
	if p := m.process; p != nil && p.channels[to] != nil && !p.channels[to].cut {
		p.channels[to].cut = true
		p.later(m.upTo(within), func() {
			p.channels[to] = nil
			p.do(func() { p.Down(to) })
			p.dial(to, 100*time.Millisecond)
		})
	}
}

func (m *machine) crash() {
	for _, other := range m.machines {
		other.sever(m.name, 50*time.Millisecond)
		m.sever(other.name, 1)
	}
	for _, v := range m.visits {
		v.drop()
	}
	m.process = nil
}

// backUp returns a copy of the disk.
func (m *machine) backUp() disk {
	backup := disk{}
	for bucket, records := range m.disk {
		backup[bucket] = maps.Clone(records)
	}
	return backup
}

// restore puts a backup in the place of the disk.
func (m *machine) restore(backup disk) {
	m.disk = backup
	m.seal = ""
}

// partition parts the given machines from the rest. With none, it heals.
func (w *world) partition(apart ...*machine) {
	for _, m := range w.machines {
		m.side = min(slices.Index(apart, m)+1, 1)
	}
	for _, from := range w.machines {
		for _, to := range w.machines {
			if from.side != to.side {
				from.sever(to.name, 3*time.Second)
			}
		}
	}
}
