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

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/object"
)

const (
	// A monitor's executable is named for bondmon, and its routine questions come
	// from one object, so that monitors can leave each other out of the picture.
	namePrefix = "bondmon-"
	routine    = "monitor"

	maxMembers = 1000
)

// The client's side of the monitoring subprotocol.
var (
	monitoring     = object.NewSubprotocol("monitoring")
	askObjects     = object.Ask[observe.ObjectQuery, observe.Page[observe.Object]](monitoring, "objects")
	askInspection  = object.Ask[observe.ObjectName, observe.Inspection](monitoring, "inspect")
	askLinks       = object.Ask[observe.Range, observe.Page[observe.Link]](monitoring, "links")
	askSlots       = object.Ask[observe.Range, observe.Page[observe.Slot]](monitoring, "slots")
	askDeadLetters = object.Ask[struct{}, observe.DeadLetters](monitoring, "dead-letters")
)

// A Fleet polls executables until it is closed. Its methods are safe for
// concurrent use.
type Fleet struct {
	exe     *object.Executable
	monitor *object.Object

	mu      sync.Mutex // guards each member too
	members []*member
	changed chan struct{}
}

// Watch starts on the executables at the given URLs, and on all that their
// directories, dispatchers and location servers list. They need not be up yet. The config says how to dial,
// and prepare adds to that.
func Watch(urls []string, config object.Config, prepare ...func(*object.Executable) error) (*Fleet, error) {
	config.Name, config.Logger = namePrefix+strings.ToLower(rand.Text()[:8]), slog.New(slog.DiscardHandler)
	exe, err := object.Start(config)
	if err != nil {
		return nil, err
	}
	f := &Fleet{exe: exe, changed: make(chan struct{})}
	kind, err := object.NewKind(routine)
	if err == nil {
		f.monitor, err = exe.Add(routine, kind, nil)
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
		f.enlist(&member{given: url, view: Executable{Name: url, URL: url}})
	}
	return f, nil
}

// Close stops watching.
func (f *Fleet) Close() { _ = f.exe.Close() } // it has no handlers to wait for

func (f *Fleet) enlist(m *member) {
	m.fleet, m.view.State = f, Connecting
	m.ctx, m.stop = context.WithCancel(f.monitor.Context())
	f.members = append(f.members, m)
	f.exe.Go(func(context.Context) { m.watch() })
}

func (f *Fleet) dismiss(m *member) {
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
	for _, l := range listed {
		m := f.named(string(l.Executable))
		if m == nil && len(f.members) < maxMembers {
			m = &member{view: Executable{Name: string(l.Executable)}}
			f.enlist(m)
		}
		if m != nil && m != from {
			m.listed, m.informant = l.URLs, from
		}
	}
}

// Forget drops an executable that is down, until a directory lists it again.
func (f *Fleet) Forget(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.named(name)
	if m == nil || m.view.State != Down || m.given != "" {
		return fmt.Errorf("%s is not a dead executable that the directory listed", name)
	}
	f.dismiss(m)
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
	}
	slices.SortFunc(all, func(a, b Executable) int { return cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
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
	return routine, func() { stop(); cancel() }
}

func isRoutine(party string) bool { return strings.HasPrefix(party, routine+"@"+namePrefix) }
