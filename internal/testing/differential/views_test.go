package differential_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views"
)

// A watched view is one whose every version is kept, to be checked once the writing is over.
type watched struct {
	name    string
	query   query
	shadow  *object.Shadow
	changes *object.Slot[views.Change]
	first   sighting   // what it held when the subscription began
	seen    []sighting // later reads and snapshots
}

// A sighting is a view at one version.
type sighting struct {
	version int64
	rows    []kqml.Value
	synced  *states // if it was taken after a sync, the states that it must reflect
}

// states has the number of a state for each table of a query.
type states [3]int

func (s states) precedes(later states) bool {
	return s[0] <= later[0] && s[1] <= later[1] && s[2] <= later[2]
}

func (q query) presentStates() states {
	var present states
	for i, t := range q.tables {
		present[i] = t.state
	}
	return present
}

// checkViews has a view under each policy, and one that is made to switch. Some of them load
// while the tables change.
func (tr *trial) checkViews() {
	for _, t := range tr.tables {
		poll := pick(tr, 2*time.Millisecond, 10*time.Millisecond, 50*time.Millisecond)
		tr.note("-- The source %s polls every %v.", t.name, poll)
		is.OK(tr, is.Err(views.HostSource(tr.server, views.SourceConfig{Name: t.name, URL: tr.url, Poll: poll})))
	}
	switching := tr.watch("")
	all := []*watched{switching}
	var late []views.Policy
	for _, policy := range []views.Policy{views.Strobe, views.CStrobe, views.Sweep, views.NestedSweep} {
		if tr.oneIn(4) {
			late = append(late, policy)
		} else {
			all = append(all, tr.watch(policy))
		}
	}
	tr.sync(all...)

	for i := range tr.between(5, 10) {
		tr.transact()
		if i < len(late) {
			all = append(all, tr.watch(late[i]))
		}
		switch tr.random.IntN(8) {
		case 0:
			tr.sync(pick(tr, all...))
		case 1:
			tr.snapshot(pick(tr, all...))
		case 2, 3:
			tr.revise(switching, tr.oneIn(2))
		case 4, 5:
			time.Sleep(time.Millisecond) // nothing depends on it: it lets a poll fall between two transactions
		}
	}
	tr.forceSwitch(switching)
	tr.sync(all...)

	// What follows has no need of the views and sources, whose polls would only take time.
	published := map[*watched][]sighting{}
	for _, w := range all {
		published[w] = tr.versions(w)
		tr.office.Object(w.name).Remove()
	}
	for _, t := range tr.tables {
		tr.server.Object(t.name).Remove()
	}
	for _, w := range all {
		tr.checkVersions(w, published[w])
	}
}

// watch hosts a view of a random query. With no policy, one is negotiated.
func (tr *trial) watch(policy views.Policy) *watched {
	w := &watched{name: cmp.Or(string(policy), "switching"), query: tr.drawQuery()}
	tr.note("-- The view %s is %s", w.name, w.query.text)
	view, err := views.Host(tr.office, views.Config{Name: w.name, Query: w.query.text, Policy: policy, Dwell: -1})
	is.OK(tr, err)
	w.shadow = view.Shadow()
	w.changes, err = views.Changed.Subscribe(tr.Context(), w.shadow)
	is.OK(tr, err)

	contents, err := views.Read.Call(tr.Context(), w.shadow, struct{}{})
	if !errors.Is(err, views.ErrStale) { // before it has loaded, it is at version 0
		is.OK(tr, err)
		w.first = sighting{version: contents.Version, rows: contents.Rows}
	}
	return w
}

// sync waits for the views side by side, and reads each.
func (tr *trial) sync(all ...*watched) {
	outcomes := make(chan error, len(all))
	for _, w := range all {
		tr.note("-- Sync %s.", w.name)
		go func() { outcomes <- is.Err(views.Sync.Call(tr.Context(), w.shadow, struct{}{})) }()
	}
	for range all {
		is.OK(tr, <-outcomes)
	}
	for _, w := range all {
		contents, err := views.Read.Call(tr.Context(), w.shadow, struct{}{})
		is.OK(tr, err)
		present := w.query.presentStates()
		w.seen = append(w.seen, sighting{version: contents.Version, rows: contents.Rows, synced: &present})
	}
}

func (tr *trial) snapshot(w *watched) {
	var s sighting
	for part, err := range views.Snapshot.All(tr.Context(), w.shadow, views.Staleness{}) {
		if errors.Is(err, views.ErrStale) && w.seen == nil { // it has yet to load
			return
		}
		is.OK(tr, err)
		s.version = part.Version
		s.rows = append(s.rows, part.Added...)
	}
	w.seen = append(w.seen, s)
}

// revise rules out two of the policies, and draws which of the others is preferred.
func (tr *trial) revise(w *watched, complete bool) {
	quality := negotiate.Quality{AtMost: negotiate.Figures{"complete": 0}}
	if complete {
		quality = negotiate.Quality{AtLeast: negotiate.Figures{"complete": 1}}
	}
	weights := negotiate.Figures{pick(tr, "messages", "server", "client"): 1}
	if tr.oneIn(2) {
		quality.Minimize = weights
	} else {
		quality.Maximize = weights
	}
	is.OK(tr, is.Err(views.Revise.Call(tr.Context(), w.shadow, quality)))
}

// forceSwitch makes sure that each seed has a switch, with a transaction under way.
func (tr *trial) forceSwitch(w *watched) {
	status := func() views.Status {
		s, err := views.AskStatus.Call(tr.Context(), w.shadow, struct{}{})
		is.OK(tr, err)
		return s
	}
	before := status()
	tr.transact()
	tr.revise(w, before.Policy == views.Strobe || before.Policy == views.NestedSweep)
	tr.transact()
	is.Eventually(tr, "the policy has switched", func() bool { return status().Switches > before.Switches })
}

// answers has the database run the query on every combination of the states of its tables.
func (tr *trial) answers(q query) map[states]string {
	var columns []column
	for _, t := range q.tables {
		columns = append(columns, column{sql: t.name + ".state"})
	}
	rowsIn := map[states][]string{}
	for _, row := range tr.ask(tr.oracle, append(columns, q.selected...), q.from) {
		var s states
		for i := range q.tables {
			number, _ := row[i].Int()
			s[i] = int(number)
		}
		rowsIn[s] = append(rowsIn[s], spellRow(q.selected, row[len(q.tables):]))
	}

	answers := map[states]string{}
	present := q.presentStates()
	for a := range present[0] + 1 {
		for b := range present[1] + 1 {
			for c := range present[2] + 1 {
				s := states{a, b, c}
				answers[s] = unordered(rowsIn[s])
			}
		}
	}
	return answers
}

// checkVersions wants each version to be the database's answer for some states of the tables, and
// those states never to go back. Each read and snapshot must be the version that it claims to be.
func (tr *trial) checkVersions(w *watched, published []sighting) {
	answers := tr.answers(w.query)
	spelled := func(s sighting) string { return unordered(spellRows(w.query.selected, cellsOf(s.rows))) }
	possible := []states{{}} // those that the last version may have reflected

	for _, version := range published {
		got := spelled(version)
		for _, s := range w.seen {
			if s.version != version.version {
				continue
			}
			if spelled(s) != got {
				tr.Fatalf("%s was read at version %d\n      as %s\nbut sent %s", w.name, s.version, spelled(s), got)
			}
			if s.synced != nil && got != answers[*s.synced] {
				tr.Fatalf("after a sync in the states %v, %s is wrong\n got %s\nwant %s", *s.synced, w.name, got, answers[*s.synced])
			}
		}

		var next []states
		for s, answer := range answers {
			if answer == got && slices.ContainsFunc(possible, func(earlier states) bool { return earlier.precedes(s) }) {
				next = append(next, s)
			}
		}
		if next == nil {
			tr.Fatalf("version %d of %s reflects no states that its tables had, from %v on\n got %s\nwant one of\n%s",
				version.version, w.name, possible, got, describe(answers))
		}
		possible = next
	}
}

func describe(answers map[states]string) string {
	var lines []string
	for s, answer := range answers {
		lines = append(lines, fmt.Sprint(s, " ", answer))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// versions rebuilds the view from its changes as a subscriber would, up to the last that was read.
func (tr *trial) versions(w *watched) []sighting {
	ctx, cancel := context.WithTimeout(tr.Context(), time.Minute)
	defer cancel()
	var all []sighting
	if w.first.version > 0 {
		all = append(all, w.first)
	}
	version := w.first.version
	rows := slices.Clone(w.first.rows)
	for version < w.seen[len(w.seen)-1].version {
		change, err := w.changes.Next(ctx)
		is.OK(tr, err)
		switch {
		case change.Version <= w.first.version:
			continue
		case change.Version != version+1:
			tr.Fatalf("version %d of %s follows %d", change.Version, w.name, version)
		case change.Stale != "":
			tr.Fatalf("%s went stale: %s", w.name, change.Stale)
		}
		for _, row := range change.Removed {
			at := slices.Index(rows, row)
			if at < 0 {
				tr.Fatalf("version %d of %s removes %s, which it did not have", change.Version, w.name, row)
			}
			rows = slices.Delete(rows, at, at+1)
		}
		rows = append(rows, change.Added...)
		if !change.More {
			version = change.Version
			all = append(all, sighting{version: version, rows: slices.Clone(rows)})
		}
	}
	if all == nil {
		tr.Fatalf("%s has published no version", w.name)
	}
	return all
}
