// Package fleet watches a set of executables, as an ordinary client of their
// residents. bondmon's page, tables and metrics all draw on it.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/object"
)

const maxMembers = 1000

// The client's side of the monitoring subprotocol.
var (
	monitoring     = object.NewSubprotocol("monitoring")
	askObjects     = object.Ask[observe.ObjectQuery, observe.Page[observe.Object]](monitoring, "objects")
	askInspection  = object.Ask[observe.ObjectName, observe.Inspection](monitoring, "inspect")
	askLinks       = object.Ask[observe.Range, observe.Page[observe.Link]](monitoring, "links")
	askSlots       = object.Ask[observe.Range, observe.Page[observe.Slot]](monitoring, "slots")
	askOwed        = object.Ask[observe.Range, observe.Page[observe.Owed]](monitoring, "owed")
	askDeadLetters = object.Ask[struct{}, observe.DeadLetters](monitoring, "dead-letters")
)

// A Fleet polls executables until it is closed. Its methods are safe for
// concurrent use.
type Fleet struct {
	exe     *object.Executable
	monitor *object.Object

	mu      sync.Mutex // mu guards each member too.
	members []*member
	changed chan struct{}
}

// Watch starts on the executables at the given URLs, and on all that their
// directories, dispatchers and location servers list. They need not be up yet. The config says how to dial,
// and prepare adds to that.
func Watch(urls []string, config object.Config, prepare ...func(*object.Executable) error) (*Fleet, error) {
	config.Name = observe.MonitorPrefix + strings.ToLower(rand.Text()[:8])
	config.Logger = slog.New(slog.DiscardHandler)
	exe, err := object.Start(config)
	if err != nil {
		return nil, err
	}
	f := &Fleet{exe: exe, changed: make(chan struct{})}
	kind, err := object.NewKind(observe.Poller)
	if err == nil {
		f.monitor, err = exe.Add(observe.Poller, kind, nil)
	}
	for _, p := range prepare {
		err = cmp.Or(err, p(exe))
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, url := range urls {
		f.addMember(&member{given: url, view: Executable{Name: url, URL: url}})
	}
	return f, nil
}

// Close stops watching.
// Closing cannot fail, as there are no handlers to wait for.
func (f *Fleet) Close() { _ = f.exe.Close() }

func (f *Fleet) addMember(m *member) {
	m.fleet = f
	m.view.State = Connecting
	m.ctx, m.stop = context.WithCancel(f.monitor.Context())
	f.members = append(f.members, m)
	f.exe.Go(func(context.Context) { m.watch() })
}

// addDeadMember goes on watching for an executable that was last seen as view.
func (f *Fleet) addDeadMember(view Executable, listed []string) {
	view.URL = ""
	view.Slots = nil
	view.Owed = nil
	m := &member{view: view, listed: listed}
	f.addMember(m)
	m.view.State = Down
}

func (f *Fleet) removeMember(m *member) {
	m.stop()
	f.members = slices.DeleteFunc(f.members, func(other *member) bool { return other == m })
	f.announce()
}

func (f *Fleet) announce() {
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *Fleet) named(name string) *member {
	if i := slices.IndexFunc(f.members, func(m *member) bool { return strings.EqualFold(m.view.Name, name) }); i >= 0 {
		return f.members[i]
	}
	return nil
}

// learn takes in what a member lists.
func (f *Fleet) learn(from *member, listed []directory.Member) {
	fromCentral := slices.ContainsFunc(listed, func(l directory.Member) bool {
		return l.Central && strings.EqualFold(string(l.Executable), from.view.Name)
	})
	for _, l := range listed {
		m := f.named(string(l.Executable))
		if m == nil && len(f.members) < maxMembers {
			m = &member{view: Executable{Name: string(l.Executable)}}
			f.addMember(m)
		}
		if m != nil && m != from {
			m.listed = l.URLs
			m.listedBy = from
			m.listedAt = time.Now()
			if fromCentral {
				m.central = from
			}
		}
	}
}

// Forget drops an executable that is down, until a directory lists it again.
func (f *Fleet) Forget(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.named(name)
	if m == nil || !m.canBeRemoved() {
		return fmt.Errorf("%s is not a dead executable that a directory once listed, and lists no longer", name)
	}
	f.removeMember(m)
	return nil
}

// Snapshot returns the executables in order of name, and a channel that is closed
// when any of them has news. The caller must not change what they point to.
func (f *Fleet) Snapshot() ([]Executable, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := make([]Executable, len(f.members))
	for i, m := range f.members {
		all[i] = m.view
		all[i].Forgettable = m.canBeRemoved()
	}
	slices.SortFunc(all, func(a, b Executable) int { return cmp.Compare(fold.Case(a.Name), fold.Case(b.Name)) })
	return all, f.changed
}

// Settled returns a snapshot once each executable is down or has fresh rates.
func (f *Fleet) Settled(ctx context.Context) ([]Executable, error) {
	for {
		all, changed := f.Snapshot()
		if !slices.ContainsFunc(all, func(e Executable) bool { return e.State != Down && len(e.History) == 0 }) {
			return all, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// asRoutine returns a context that ends with ctx, and whose messages no monitor shows.
func (f *Fleet) asRoutine(ctx context.Context) (context.Context, context.CancelFunc) {
	routine, cancel := context.WithCancel(f.monitor.Context())
	stop := context.AfterFunc(ctx, cancel)
	return routine, func() {
		stop()
		cancel()
	}
}

func isRoutine(party string) bool { return observe.IsPoller(party) }
