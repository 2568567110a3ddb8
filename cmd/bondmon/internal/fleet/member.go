package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/internal/monitorwire/roleview"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	pollPeriod     = time.Second
	firstPause     = 550 * time.Millisecond // firstPause is just long enough for a resident to give fresh rates.
	pollTimeout    = 4 * time.Second
	pollsPerSearch = 2
)

// A member is one watched executable. Its own goroutine polls it.
type member struct {
	fleet *Fleet
	ctx   context.Context
	stop  context.CancelFunc
	given string // given is its URL, if the user named it.

	listed   []string // listed holds its URLs, as the directory gives them.
	listedBy *member  // listedBy is the member that listed it last.
	listedAt time.Time
	central  *member // This is the host of its central directory, if that has listed it.
	view     Executable
	way      way                // way is set while it is up.
	wayLost  context.CancelFunc // wayLost ends way.ctx.

	// These say which addresses preferDialling has tried, and when. Only the member's goroutine uses them.
	dialled   []string
	dialledAt time.Time

	operations operationWatch // Only the member's goroutine uses this.
}

// canBeRemoved reports whether it would stay away if it were dismissed.
func (m *member) canBeRemoved() bool {
	return m.view.State == Down && m.given == "" && !m.stillListed()
}

func (m *member) stillListed() bool { return time.Since(m.listedAt) < 2*pollsPerSearch*pollPeriod }

func (m *member) watch() {
	var w way
	defer w.close()
	for polls, failures := 0, 0; m.ctx.Err() == nil; polls++ {
		err := m.choose(&w, failures)
		if err == nil {
			m.preferDialling(&w)
			err = m.poll(w, polls%pollsPerSearch == 0)
		}
		pause := pollPeriod
		if err != nil {
			failures++
			if m.fail(err, failures) {
				continue
			}
		} else if polls == failures {
			pause = firstPause
		}
		select {
		case <-time.After(pause):
		case <-m.ctx.Done():
		}
	}
}

// fail reports whether there is a way that has never been tried.
func (m *member) fail(err error, failures int) (tryAnother bool) {
	m.fleet.mu.Lock()
	defer m.fleet.mu.Unlock()
	if m.view.State != Down && m.view.Error == "" {
		m.view.Error = err.Error() // The first cause says the most, so it is kept.
	}
	if m.view.State == Connecting && failures < len(m.routes()) {
		return true
	}
	if m.view.State == Up {
		m.wayLost()
	}
	m.view.State = Down
	m.view.Slots = nil
	m.view.Owed = nil
	m.way = way{}
	m.listedBy = nil // Asking through it for an executable that has left would fill its dead letters.
	m.fleet.announce()
	return false
}

func (m *member) poll(w way, search bool) error {
	f := m.fleet
	ctx, cancel := context.WithTimeout(m.ctx, pollTimeout)
	defer cancel()
	f.mu.Lock()
	before := m.view
	isCentralWatched := m.central != nil && m.central.view.State == Up && m.central.ctx.Err() == nil
	// A member would have to ask its central directory, and that would show as traffic.
	askDirectory := !isCentralWatched || !m.stillListed()
	f.mu.Unlock()
	view, err := survey(ctx, w.resident(), before)
	if err != nil {
		return err
	}
	if w.address != "" && !strings.EqualFold(view.Name, before.Name) {
		return m.handleOtherName(view.Name, w.url)
	}
	w.address = "@" + view.Name // A bare name may belong to another executable's object.
	view.Operations = m.operations.poll(ctx, w.resident(), view.continues(before))
	var listed []directory.Member
	search = search || before.State != Up
	// Sessions are brief, so they are asked for at each poll.
	if search || before.Roles != nil {
		if overview, ok := askIfThere(m.ctx, w, roleview.NodeObject, roleview.AskNode); ok {
			view.Roles = &overview
		}
	}
	if search || before.Views != nil {
		view.Views = surveyViews(m.ctx, w)
	}
	view.Dispatcher = before.Dispatcher
	view.Agvents = before.Agvents
	if search {
		if askDirectory {
			listed, _ = askIfThere(m.ctx, w, directory.Name, directory.Executables) // The central one may be down.
		}
		view.Dispatcher = nil
		view.Agvents = nil
		if overview, ok := askIfThere(m.ctx, w, dispatch.Name, dispatch.AskOverview); ok {
			view.Dispatcher = &overview
			listed = append(peersOf(overview), listed...)
			if overview, ok := askIfThere(m.ctx, w, agventview.Name, agventview.AskOverview); ok {
				view.Agvents = &overview
			}
		}
		server, _ := askIfThere(m.ctx, w, roleview.ServerObject, roleview.AskServer)
		listed = append(nodesOf(server), listed...)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if namesake := f.named(view.Name); namesake != nil && namesake != m && m.ctx.Err() == nil {
		startedApart := namesake.view.started().Sub(view.started()).Abs() > 50*time.Millisecond
		if namesake.given != "" && namesake.view.State == Up && startedApart {
			return errors.New("another executable that is being watched is also named " + view.Name)
		}
		f.removeMember(namesake)
	}
	if before.Name != view.Name && !before.Seen.IsZero() && leadsToAnyMember(w.url) {
		f.addDeadMember(before, m.listed) // The cluster's address has led to another, which replaces nobody.
	}
	view.URL = w.url
	newWay := before.URL != w.url || before.Name != view.Name
	if before.State == Up && newWay {
		m.wayLost()
	}
	if before.State != Up || newWay {
		w.ctx, m.wayLost = context.WithCancel(m.ctx)
		m.way = w
	}
	m.view = view
	f.learn(m, listed)
	f.announce()
	return nil
}

// handleOtherName is for another executable that answers at one of the member's addresses. If that
// is where the member last answered, the stranger replaces it, as after a restart with no name.
// Any other address may have meant another machine's loopback.
func (m *member) handleOtherName(name, url string) error {
	f := m.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if m.view.URL == url && m.given == "" && m.ctx.Err() == nil {
		if f.named(name) == nil {
			f.addMember(&member{listed: []string{url}, view: Executable{Name: name}})
		}
		f.removeMember(m)
	}
	return fmt.Errorf("%s answers at its address", name)
}

// askIfThere first looks for the object. Asking an executable that has none would
// fill its dead letters.
func askIfThere[R any](ctx context.Context, w way, name string, op object.Operation[struct{}, R]) (answer R, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, pollPeriod)
	defer cancel()
	_, err := askFind.Call(ctx, w.shadow(observe.Resident), findArgs{name})
	if err == nil {
		answer, err = op.Call(ctx, w.shadow(name), struct{}{})
	}
	return answer, err == nil
}

func peersOf(dispatcher dispatch.Overview) (peers []directory.Member) {
	for _, p := range dispatcher.Peers {
		if p.Up {
			peers = append(peers, directory.Member{Executable: kqml.Symbol(p.Name), URLs: p.URLs})
		}
	}
	return peers
}

func nodesOf(server roleview.Server) (nodes []directory.Member) {
	for _, n := range server.Nodes {
		nodes = append(nodes, directory.Member{Executable: kqml.Symbol(n.Node), URLs: n.URLs})
	}
	return nodes
}

type findArgs struct{ Name string }

var askFind = object.Ask[findArgs, kqml.Symbol](object.NewSubprotocol("local-directory"), "find")
