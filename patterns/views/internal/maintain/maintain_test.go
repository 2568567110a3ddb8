package maintain_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/views/internal/maintain"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

type policy struct {
	start    func() maintain.Algorithm
	complete bool
}

var policies = map[string]policy{
	"strobe": {maintain.Strobe, false}, "c-strobe": {maintain.CStrobe, true}, "sweep": {maintain.Sweep, true}, "nested-sweep": {maintain.NestedSweep, false},
	"nested-sweep-of-3": {func() maintain.Algorithm { return maintain.NestedSweepOf(3) }, false},
}

// A term is a.x RELATION b.y. The test evaluates it by itself, with nested loops.
type term struct {
	a, x, b, y int
	unequal    bool
}

// A message is on its way from a source: an update, or else an answer.
type message struct {
	update maintain.Update
	query  int64 // 0 for an update
	rows   []*relation.Row
}

type source struct {
	table   relation.Table
	queries []maintain.Query
	stream  []message
}

// A world is sources and a maintainer, with every step chosen by a seed.
type world struct {
	*testing.T
	*rand.Rand
	seed    uint64
	terms   []term
	sources []*source
	m       *maintain.Maintainer
	policy  policy

	log       []maintain.Update // not yet committed
	committed [][]*relation.Row // the tables after the updates that are
	told      map[string]bool   // the view, going by the commits' changes
	asked     int
	largest   int // the most steps that a transaction takes
}

// newWorld joins one to five sources in a chain, a tree or a graph with cycles.
func newWorld(t *testing.T, seed uint64) *world {
	w := &world{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), seed: seed, told: map[string]bool{}}
	w.largest = []int{1, 3, 8}[w.IntN(3)]
	n, shape := 1+int(seed%5), w.IntN(3)
	var items, tables, conditions []string
	var schemas []relation.Schema
	for i := range n {
		items, tables = append(items, fmt.Sprintf("t%d.c0 AS a%[1]d, t%[1]d.c1 AS b%[1]d", i)), append(tables, fmt.Sprint("t", i))
		schemas = append(schemas, relation.Schema{Columns: []relation.Column{{Name: "c0"}, {Name: "c1"}}})
		if i > 0 && shape == 0 {
			w.terms = append(w.terms, term{i - 1, 1, i, 0, false})
		} else if i > 0 {
			w.terms = append(w.terms, term{w.IntN(i), w.IntN(2), i, w.IntN(2), false})
		}
		s := new(source)
		for range w.IntN(5) {
			s.table.Insert(w.cells())
		}
		w.sources, w.committed = append(w.sources, s), append(w.committed, s.table.Rows())
	}
	for range shape {
		w.terms = append(w.terms, term{w.IntN(n), 0, w.IntN(n), 1, w.IntN(2) == 0})
	}
	for _, x := range w.terms {
		conditions = append(conditions, fmt.Sprintf("t%d.c%d %s t%d.c%d", x.a, x.x, map[bool]string{false: "=", true: "<>"}[x.unequal], x.b, x.y))
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(items, ", "), strings.Join(tables, ", "), strings.Join(append(conditions, "true"), " AND "))
	w.m = is.Must(maintain.New(is.Must(is.Must(relation.Parse(query)).Bind(schemas)), w.committed, 1<<30, w))
	for _, tuple := range w.m.Tuples() {
		w.told[tuple.Identity()] = true
	}
	w.check()
	return w
}

func (w *world) cells() kqml.Value {
	values := strings.Fields("0 0 0 1 1 1 2 nil")
	return kqml.List(kqml.Word(values[w.IntN(8)]), kqml.Word(values[w.IntN(8)]))
}

func (w *world) Ask(q maintain.Query) {
	w.sources[q.Source].queries, w.asked = append(w.sources[q.Source].queries, q), w.asked+1
}

func (w *world) Committed(c maintain.Commit) {
	if c.Updates < 1 || w.policy.complete && c.Updates != 1 {
		w.Fatalf("seed %d: a commit covers %d updates", w.seed, c.Updates)
	}
	for _, u := range w.log[:c.Updates] {
		kept := slices.DeleteFunc(w.committed[u.Source], func(r *relation.Row) bool { return slices.Contains(u.Deleted, r) })
		w.committed[u.Source] = append(kept, u.Inserted...)
	}
	w.log = w.log[c.Updates:]
	for i, tuple := range slices.Concat(c.Removed, c.Added) {
		if removes := i < len(c.Removed); w.told[tuple.Identity()] != removes {
			w.Fatalf("seed %d: the view is inconsistent: a commit adds what is there, or removes what is not", w.seed)
		} else {
			w.told[tuple.Identity()] = true
			if removes {
				delete(w.told, tuple.Identity())
			}
		}
	}
	w.check()
}

// check compares the view with one computed from scratch.
func (w *world) check() {
	want := w.compute(nil)
	got := w.m.Tuples()
	if len(got) != len(want) || len(w.told) != len(want) || slices.ContainsFunc(got, func(t relation.Tuple) bool { return !w.told[t.Identity()] }) ||
		slices.ContainsFunc(want, func(identity string) bool { return !w.told[identity] }) {
		w.Fatalf("seed %d: the view is inconsistent: it has %d tuples, and should have %d", w.seed, len(got), len(want))
	}
}

func (w *world) compute(t relation.Tuple) (identities []string) {
	for _, x := range w.terms {
		if max(x.a, x.b) == len(t)-1 {
			if a, b := t[x.a].Cells[x.x], t[x.b].Cells[x.y]; a.Is("nil") || b.Is("nil") || (a != b) != x.unequal {
				return nil
			}
		}
	}
	if len(t) == len(w.sources) {
		return []string{t.Identity()}
	}
	for _, row := range w.committed[len(t)] {
		identities = append(identities, w.compute(append(t, row))...)
	}
	return identities
}

func (w *world) use(p policy) {
	w.policy = p
	is.OK(w, w.m.Switch(p.start()))
}

// update makes a transaction that deletes some rows and inserts others, perhaps with the same cells.
func (w *world) update(i int) {
	s, u := w.sources[i], maintain.Update{Source: i}
	inserts := 0
	for range 1 + w.IntN(w.largest) {
		if rows := s.table.Rows(); len(rows) > 0 && w.IntN(8) < len(rows)+inserts {
			u.Deleted = append(u.Deleted, s.table.Delete(kqml.List(rows[w.IntN(len(rows))].Cells...)))
		} else {
			inserts++
		}
	}
	for range inserts {
		u.Inserted = append(u.Inserted, s.table.Insert(w.cells()))
	}
	s.stream = append(s.stream, message{update: u})
}

func (w *world) answer(s *source) {
	if len(s.queries) > 0 {
		q := s.queries[0]
		rows := s.table.Find(q.Columns, q.Keys)
		if w.IntN(10) == 0 {
			rows = s.table.Rows()
		}
		s.queries, s.stream = s.queries[1:], append(s.stream, message{query: q.ID, rows: rows})
	}
}

func (w *world) deliver(i int) {
	s := w.sources[i]
	if len(s.stream) == 0 {
		return
	}
	next := s.stream[0]
	s.stream = s.stream[1:]
	if next.query != 0 {
		is.OK(w, w.m.Answer(next.query, next.rows))
		return
	}
	w.log = append(w.log, next.update)
	is.OK(w, w.m.Update(next.update))
}

// run makes so many updates, and goes on until all is quiet.
func (w *world) run(updates int, between func()) {
	haste := 1 + w.IntN(12)
	for updates > 0 || slices.ContainsFunc(w.sources, func(s *source) bool { return len(s.queries)+len(s.stream) > 0 }) {
		switch i := w.IntN(len(w.sources)); {
		case updates > 0 && w.IntN(haste) == 0:
			w.update(i)
			updates--
		case w.IntN(3) == 0:
			w.answer(w.sources[i])
		default:
			w.deliver(i)
		}
		between()
	}
	if len(w.log) > 0 || w.m.Pending() > 0 || w.m.PendingRows() != 0 {
		w.Fatalf("seed %d: %d updates were never committed", w.seed, len(w.log))
	}
}

func seeds() uint64 {
	if is.Racing {
		return 100
	}
	return is.Scaled[uint64](250, 1500)
}

func TestEachPolicyKeepsItsConsistency(t *testing.T) {
	for name, p := range policies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range seeds() {
				w := newWorld(t, seed)
				w.use(p)
				w.run(40, func() {})
			}
		})
	}
}

func TestSwitchesAtRandomMomentsKeepConsistency(t *testing.T) {
	t.Parallel()
	all := []policy{policies["strobe"], policies["c-strobe"], policies["sweep"], policies["nested-sweep"], policies["nested-sweep-of-3"]}
	for seed := range 2 * seeds() {
		w := newWorld(t, seed)
		w.use(all[seed/5%5])
		switches := 10 // each discards work, so they must end
		w.run(40, func() {
			if switches > 0 && w.IntN(40) == 0 {
				switches--
				w.use(all[w.IntN(len(all))])
			}
		})
	}
}

func TestTheCheckFailsForSweepWithoutItsCompensation(t *testing.T) {
	t.Parallel()
	output := is.Mutated(t, "sweep.go", "s.compensate(m, v)", "v.rows", "-run", "TestEachPolicyKeepsItsConsistency/^sweep$")
	is.Mentions(t, output, "FAIL", "the view is inconsistent")
}

// chain is four sources with one row each, all of which join.
func chain(t *testing.T, most int) *world {
	w := &world{T: t, Rand: rand.New(rand.NewPCG(1, 0)), terms: []term{{0, 0, 1, 0, false}, {1, 0, 2, 0, false}, {2, 0, 3, 0, false}}, told: map[string]bool{}}
	for range 4 {
		s := new(source)
		w.sources, w.committed = append(w.sources, s), append(w.committed, []*relation.Row{s.table.Insert(kqml.MustParse("(1)"))})
	}
	schemas := slices.Repeat([]relation.Schema{{Columns: []relation.Column{{Name: "k"}}}}, 4)
	view := is.Must(is.Must(relation.Parse("SELECT a.k FROM a JOIN b ON a.k = b.k JOIN c ON b.k = c.k JOIN d ON c.k = d.k")).Bind(schemas))
	w.m = is.Must(maintain.New(view, w.committed, most, w))
	w.told[w.m.Tuples()[0].Identity()] = true
	return w
}

func TestQueriesForABurst(t *testing.T) {
	for name, want := range map[string][2]int{"strobe": {30, 0}, "c-strobe": {30, 0}, "sweep": {30, 30}, "nested-sweep": {6, 6}} {
		w, one := chain(t, 100), kqml.MustParse("(1)")
		w.use(policies[name])
		var got [2]int
		for i, change := range []func(kqml.Value) *relation.Row{w.sources[1].table.Insert, w.sources[1].table.Delete} {
			for range 10 {
				u := maintain.Update{Source: 1, Inserted: []*relation.Row{change(one)}}
				if i == 1 {
					u.Deleted, u.Inserted = u.Inserted, nil
				}
				w.send(u)
			}
			w.run(0, func() {})
			got[i], w.asked = w.asked, 0
		}
		is.Equal(t, fmt.Sprint(name, got), fmt.Sprint(name, want))
	}
}

// send has an update arrive at once.
func (w *world) send(u maintain.Update) {
	w.sources[u.Source].stream = append(w.sources[u.Source].stream, message{update: u})
	w.deliver(u.Source)
}

func TestATransactionCostsTheQueriesOfOneRow(t *testing.T) {
	for _, p := range policies {
		w, one := chain(t, 10), kqml.MustParse("(1)")
		w.use(p)
		table := &w.sources[1].table
		for range 2 { // The second time, the limit has room only for each half of the change.
			u := maintain.Update{Source: 1}
			for table.Len() > 0 {
				u.Deleted = append(u.Deleted, table.Delete(one))
			}
			for range 10 {
				u.Inserted = append(u.Inserted, table.Insert(one))
			}
			w.asked = 0
			w.send(u)
			w.run(0, func() {})
			is.Equal(t, w.asked, 3)
			is.Equal(t, w.m.Len(), 10)
		}
	}
}

func TestAViewThatGrowsTooLargeStaysAsItWas(t *testing.T) {
	for _, p := range policies {
		w := chain(t, 1)
		w.use(p)
		err := w.m.Update(maintain.Update{Inserted: []*relation.Row{w.sources[0].table.Insert(kqml.MustParse("(1)"))}})
		for _, s := range w.sources[1:] {
			is.OK(t, err)
			err = w.m.Answer(s.queries[0].ID, s.table.Rows())
		}
		is.Failure(t, err, nil, "too many rows", "limit is 1")
		is.Equal(t, w.m.Len(), 1)
	}
}
