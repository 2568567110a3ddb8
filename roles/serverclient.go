package roles

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/monitorwire/roleview"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Changes that come this close together are placed as one.
const placeDelay = time.Millisecond

// A serverClient resolves zones by asking a location server.
type serverClient struct {
	node       *Node
	url        string
	connection *object.Connection // This is nil if the server is in this executable.
	link       *core.Link

	// Until begun is set, the server keeps what an earlier run of the node has placed.
	begun      bool
	run        int64
	firstEpoch int64
	placed     int64 // This is the version of the record that the server has.
	alarm      *alarm
	retry      backOff
	roundTrip  roundTrip

	watches   map[string]*clientWatch
	bySession map[*session]*clientWatch
}

type clientWatch struct {
	id      string
	session *session
	since   int64 // An answer counts only if the server has this version of the record.
	epoch   int64
	heard   int64
	lacking bool // It has had no answer, or has missed one.
	alarm   *alarm
	retry   backOff
	table   map[string]*placement // table has the candidates, if the zone is a Go predicate.
}

func newServerClient(n *Node, url string) (_ resolver, err error) {
	c := &serverClient{
		node:      n,
		url:       url,
		run:       1 + rand.Int64N(1<<50),
		watches:   map[string]*clientWatch{},
		bySession: map[*session]*clientWatch{},
	}
	c.alarm = n.newAlarm(c.place)
	if url == "" {
		return c, nil
	}
	c.connection, err = inside.Maintain(n.exe, url, c.onLink)
	return c, err
}

// onLink starts afresh, for the server may have done so too.
func (c *serverClient) onLink(link *core.Link) {
	n := c.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed != nil {
		return
	}
	c.link = link
	n.relay = link
	c.placed = 0
	c.retry.reset()
	if c.begun {
		c.place()
	}
	for _, w := range c.watches {
		c.ask(w)
	}
}

func (c *serverClient) String() string {
	return "the location server at " + cmp.Or(c.url, c.node.name)
}

func (c *serverClient) failureDetail() string {
	switch {
	case c.url == "" && c.server() == nil:
		return ": this executable hosts none"
	case c.url == "":
		return c.node.explain(c.node.name)
	case c.link == nil || c.link.Context().Err() != nil:
		return ": there is no link to it"
	}
	return c.node.explain(fold.Case(c.link.Peer()))
}

// server returns nil while there is no way to it.
func (c *serverClient) server() *object.Shadow {
	if c.url == "" {
		return c.node.exe.Local(roleview.ServerObject)
	}
	if c.link == nil {
		return nil
	}
	return inside.ShadowOn(c.link, roleview.ServerObject)
}

func (c *serverClient) isServer(from route) bool {
	name, _, _ := strings.Cut(from.shadow.Name(), "@")
	return from.link == c.link && name == roleview.ServerObject
}

func tellServer[A any](c *serverClient, notice object.Notice[A], args A) {
	if to := c.server(); to != nil {
		_ = notice.TrySend(c.node.ctx, to, args)
	}
}

func (c *serverClient) moved(...string) {
	c.begun = true
	if c.has(c.node.own.Version) {
		return
	}
	c.retry.reset()
	c.alarm.within(placeDelay)
	for _, w := range c.watches {
		for _, p := range w.table {
			w.consider(p)
		}
	}
}

func (c *serverClient) placing() placing {
	return placing{record: c.node.own, Epoch: c.firstEpoch, Run: c.run}
}

func (c *serverClient) place() {
	tellServer(c, tellPlace, c.placing())
	c.alarm.in(c.retry.next(c.node.pace, c.roundTrip))
}

func (c *serverClient) has(version int64) bool { return c.placed >= version }

func (c *serverClient) onPlaced(from route, r receipt) {
	if c.isServer(from) {
		c.note(r)
	}
}

func (c *serverClient) note(r receipt) {
	n := c.node
	c.firstEpoch = cmp.Or(c.firstEpoch, r.Epoch)
	// The record is that of an earlier run of this node, whose clock may have been ahead.
	if r.Run != c.run {
		if r.Placed >= n.own.Version && isByAClock(r.Placed) {
			n.own.Version = r.Placed + 1
			c.alarm.within(placeDelay)
		}
		return
	}
	c.placed = max(c.placed, r.Placed)
	if c.placed == n.own.Version {
		c.alarm.stop()
	}
	n.changed.Raise()
}

func (c *serverClient) watch(s *session) {
	w := &clientWatch{id: newID(), session: s, since: c.node.own.Version, lacking: true}
	if condition := s.zone.condition; condition.eval != nil && !condition.expression {
		w.table = map[string]*placement{}
	}
	w.alarm = c.node.newAlarm(func() { c.ask(w) })
	c.watches[w.id] = w
	c.bySession[s] = w
	c.begun = true
	c.ask(w)
}

func (c *serverClient) ask(w *clientWatch) {
	n := c.node
	m := watching{placing: c.placing(), Watch: w.id, Heard: w.heard, LeaseMS: n.pace.timeout().Milliseconds()}
	if w.table == nil {
		m.Zone = w.session.zone.condition.text
	} else {
		for _, dimension := range w.session.zone.dimensions() {
			m.Dimensions = append(m.Dimensions, kqml.Symbol(dimension))
		}
	}
	tellServer(c, tellWatch, m)
	if !w.lacking {
		w.alarm.in(n.pace.idle())
		return
	}
	pause := w.retry.next(n.pace, c.roundTrip)
	w.alarm.in(pause)
	if !c.has(n.own.Version) {
		c.alarm.in(pause) // The watch has done the placing.
	}
}

func (c *serverClient) onMembers(from route, m members) {
	if !c.isServer(from) {
		return
	}
	c.note(m.receipt)
	w := c.watches[m.Watch]
	switch {
	case w == nil:
		tellServer(c, tellUnwatch, unwatching{m.Watch})
	case m.Run != c.run || m.Placed < w.since:
	// The server worked this out from an older record of the node.
	case m.Epoch == w.epoch && m.Number <= w.heard:
		// This has been heard already.
	case m.After != 0 && m.After != w.heard:
		if !w.lacking {
			w.lacking = true
			w.retry.reset()
			c.ask(w)
		}
	default:
		if w.heard == 0 {
			c.roundTrip.note(w.session.began)
		}
		if w.lacking {
			w.alarm.in(c.node.pace.idle())
		}
		w.epoch = m.Epoch
		w.heard = m.Number
		w.lacking = false
		w.apply(m)
	}
}

func (w *clientWatch) apply(m members) {
	s := w.session
	if m.After == 0 {
		listed := map[string]bool{s.node.name: true}
		for _, r := range m.Inside {
			listed[fold.Case(r.Node)] = true
		}
		clear(w.table)
		for name := range s.zoneMembers {
			if !listed[name] {
				s.exclude(name)
			}
		}
	}
	for _, name := range m.Outside {
		delete(w.table, fold.Case(name))
		s.exclude(fold.Case(name))
	}
	for _, r := range m.Inside {
		if w.table == nil {
			s.consider(r.address, nil, true)
		} else {
			w.table[fold.Case(r.Node)] = &placement{record: r, place: r.place()}
			w.consider(w.table[fold.Case(r.Node)])
		}
	}
	s.forgetful = m.Forgetful
	s.resolve(!m.Partial)
}

func (w *clientWatch) consider(p *placement) {
	s := w.session
	s.consider(p.address, nil, s.zone.holds(s.node.place, p.place))
}

func (c *serverClient) unwatch(s *session) {
	w := c.bySession[s]
	if w == nil {
		return
	}
	if w.heard == 0 {
		c.roundTrip.noteUnanswered(s.began)
	}
	w.alarm.stop()
	delete(c.watches, w.id)
	delete(c.bySession, s)
	tellServer(c, tellUnwatch, unwatching{w.id})
}

func (c *serverClient) forget(ctx context.Context, node string) error {
	to := c.node.exe.Local(roleview.ServerObject)
	if c.connection != nil {
		to = c.connection.Shadow(roleview.ServerObject)
	} else if to == nil {
		return fault.Errorf(object.ErrUnknownReceiver, "%s hosts no location server", c.node.name)
	}
	if _, err := askForget.Call(ctx, to, forgetting{kqml.Symbol(node)}); err != nil {
		return fmt.Errorf("cannot forget %.80s: %w", node, err)
	}
	return nil
}

func (c *serverClient) stop() {
	c.alarm.stop()
	if c.connection != nil {
		c.connection.Close()
	}
}
