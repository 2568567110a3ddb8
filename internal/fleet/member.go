package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/agventview"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/internal/roleview"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	pollPeriod     = time.Second
	firstPause     = 550 * time.Millisecond // just enough for a resident to give fresh rates
	pollPatience   = 4 * time.Second
	pollsPerSearch = 2
)

// A member is one watched executable. Its own goroutine polls it.
type member struct {
	fleet *Fleet
	ctx   context.Context
	stop  context.CancelFunc
	given string // the URL, if the user named it

	listed    []string // its URLs, by the directory
	informant *member  // which listed it last
	view      Executable
	way       way                // while it is up
	wayLost   context.CancelFunc // ends way.ctx
}

// A way reaches an executable's objects.
type way struct {
	ctx     context.Context // ends when the executable goes down
	conn    *object.Connection
	url     string // empty if conn is another member's
	address string // the @name to add to its objects' names, if that is known
}

func (w way) shadow(name string) *object.Shadow { return w.conn.Shadow(name + w.address) }

func (m *member) watch() {
	var w way
	defer w.close()
	for polls, failures := 0, 0; m.ctx.Err() == nil; polls++ {
		err := m.choose(&w, failures)
		if err == nil {
			err = m.poll(w, polls%pollsPerSearch == 0)
		}
		pause := pollPeriod
		if err != nil {
			if failures++; m.fail(err, failures) {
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

func (w *way) close() {
	if w.url != "" && w.conn != nil {
		w.conn.Close()
	}
}

// routes lists the ways to try in turn. "" stands for going through the
// informant, which serves for an executable that cannot be dialled from here.
func (m *member) routes() []string {
	switch {
	case m.given != "":
		return append([]string{m.given}, m.listed...)
	case m.informant != nil || len(m.listed) == 0:
		return append(slices.Clone(m.listed), "")
	}
	return m.listed
}

// choose keeps w while it works, and otherwise makes it the next way to try.
func (m *member) choose(w *way, failures int) (err error) {
	m.fleet.mu.Lock()
	defer m.fleet.mu.Unlock()
	if m.view.State == Up {
		return nil
	}
	w.close()
	routes := m.routes()
	if *w = (way{url: routes[failures%len(routes)]}); m.given == "" || w.url != m.given {
		w.address = "@" + m.view.Name
	}
	switch {
	case w.url != "":
		w.conn, err = m.fleet.exe.Maintain(w.url, nil)
	case m.informant != nil && m.informant.way.conn != nil:
		w.conn = m.informant.way.conn
	default:
		err = errNoWay
	}
	return err
}

var errNoWay = errors.New("it has no address, and no executable that is up lists it")

// fail reports whether there is a way that has never been tried.
func (m *member) fail(err error, failures int) (tryAnother bool) {
	m.fleet.mu.Lock()
	defer m.fleet.mu.Unlock()
	if m.view.State != Down && m.view.Error == "" {
		m.view.Error = err.Error() // the first cause is the telling one
	}
	if m.view.State == Connecting && failures < len(m.routes()) {
		return true
	}
	if m.view.State == Up {
		m.wayLost()
	}
	m.view.State, m.view.Slots, m.way = Down, nil, way{}
	m.informant = nil // asking through it for one that has left would fill its dead letters
	m.fleet.announce()
	return false
}

func (m *member) poll(w way, search bool) error {
	f := m.fleet
	ctx, cancel := context.WithTimeout(m.ctx, pollPatience)
	defer cancel()
	f.mu.Lock()
	before := m.view
	f.mu.Unlock()
	view, err := survey(ctx, w.shadow(observe.Resident), before)
	if err != nil {
		return err
	}
	var listed []directory.Member
	search = search || before.State != Up
	if search || before.Roles != nil { // sessions are brief, so they are asked for at each poll
		if overview, ok := askIfThere(m.ctx, w, roleview.NodeObject, roleview.AskNode); ok {
			view.Roles = &overview
		}
	}
	if search || before.Views != nil {
		view.Views = surveyViews(m.ctx, w)
	}
	if view.Dispatcher, view.Agvents = before.Dispatcher, before.Agvents; search {
		listed, _ = askIfThere(m.ctx, w, directory.Name, directory.Executables) // the central one may be down
		view.Dispatcher, view.Agvents = nil, nil
		if overview, ok := askIfThere(m.ctx, w, dispatch.Name, dispatch.AskOverview); ok {
			view.Dispatcher, listed = &overview, append(peersOf(overview), listed...)
			if overview, ok := askIfThere(m.ctx, w, agventview.Name, agventview.AskOverview); ok {
				view.Agvents = &overview
			}
		}
		server, _ := askIfThere(m.ctx, w, roleview.ServerObject, roleview.AskServer)
		listed = append(nodesOf(server), listed...)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if twin := f.named(view.Name); twin != nil && twin != m && m.ctx.Err() == nil {
		if twin.given != "" && twin.view.State == Up && twin.view.started().Sub(view.started()).Abs() > 50*time.Millisecond {
			return errors.New("another executable that is being watched is also named " + view.Name)
		}
		f.dismiss(twin)
	}
	if view.URL = w.url; before.State != Up {
		w.ctx, m.wayLost = context.WithCancel(m.ctx)
		m.way = w
	}
	m.view = view
	f.learn(m, listed)
	f.announce()
	return nil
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
