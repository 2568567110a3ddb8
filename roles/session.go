package roles

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// maxChanges bounds the waiting events other than messages, which their windows bound.
const maxChanges = 1 << 17

// A session is what a [Session] is without its types. The node's lock guards it.
type session struct {
	node      *Node
	role      string
	series    string
	entries   int64
	zone      Zone
	greetings []kqml.Value
	began     time.Time
	unhook    func() bool // This detaches it from the context that it was started with.
	deadline  *alarm      // This is the resolver's deadline.
	done      chan struct{}

	zoneMembers map[string]*zoneMember
	resolved    bool
	exact       bool
	forgetful   bool      // The location server would not remember this node.
	surveyed    time.Time // This is when its ad hoc tree last awaited no report.
	// unsettled counts the nodes of the first membership that are not yet accounted for.
	unsettled int
	complete  bool
	retained  bool
	err       error // This is why it has ended.

	events  []event
	changes int
	// known has the participants, as the application has been told of them.
	known map[string]entry
	news  blocking.Signal
	room  blocking.Signal
}

// An entry is one participant: a zone member, for as long as it has that channel.
type entry struct {
	zoneMember *zoneMember
	channel    *channel
}

func (e entry) present() bool {
	return e.zoneMember.channel == e.channel && e.zoneMember.state == present
}

type event struct {
	entry
	kind    Kind
	message kqml.Value
	err     error
}

func (n *Node) start(ctx context.Context, role string, zone Zone, greetings []kqml.Value) (*session, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.usable(); err != nil {
		return nil, err
	}
	if len(n.sessions) >= maxSessions {
		return nil, fault.Errorf(object.ErrLimit, "%s has too many sessions: the limit is %d", n.name, maxSessions)
	}
	s := &session{
		node:        n,
		role:        role,
		series:      newID(),
		zone:        zone,
		greetings:   greetings,
		began:       time.Now(),
		done:        make(chan struct{}),
		zoneMembers: map[string]*zoneMember{},
		known:       map[string]entry{},
	}
	n.sessions[s] = struct{}{}
	n.started++
	s.unhook = context.AfterFunc(ctx, func() { s.close(ctx.Err()) })
	s.deadline = n.newAlarm(func() {
		s.end(fault.Errorf(object.ErrUnreachable, "%s has not resolved the zone within %v%s", n.resolver, n.pace.timeout(), n.resolver.failureDetail()))
	})
	s.considerSelf()
	n.resolver.watch(s)
	if !s.resolved {
		s.deadline.in(n.pace.timeout())
	}
	return s, nil
}

func (s *session) considerSelf() {
	if n := s.node; !s.zone.others {
		s.consider(n.own.address, nil, s.zone.holds(n.place, n.place))
	}
}

// consider takes note of where a node is reached, by what path if there is one, and whether
// it is in the zone.
func (s *session) consider(a address, path []kqml.Symbol, inside bool) {
	name := fold.Case(a.Node)
	t := s.zoneMembers[name]
	if t == nil {
		if !inside || s.err != nil || s.retained {
			return
		}
		t = newZoneMember(s, name)
	}
	if t.path != nil && !slices.Equal(path, t.path) {
		t.alarm.within(0) // The old path may have lost something.
	}
	t.path = path
	if inside {
		t.address = a
	}
	if !s.retained {
		t.setInside(inside && s.err == nil)
	}
}

// lose is like exclude, for a node that may only be out of reach.
func (s *session) lose(name string) {
	if t := s.zoneMembers[name]; t != nil && !s.retained && t.reported != Entered {
		t.reported = 0
	}
	s.exclude(name)
}

func (s *session) exclude(name string) {
	if t := s.zoneMembers[name]; t != nil && !s.retained {
		t.setInside(false)
	}
}

// resolve says that every node in the zone has been considered.
func (s *session) resolve(exact bool) {
	if !s.resolved {
		s.deadline.stop()
	}
	s.resolved = true
	s.exact = exact
	s.checkComplete()
}

func (s *session) checkComplete() {
	if s.resolved && s.unsettled == 0 && !s.complete {
		s.complete = true
		s.report(event{kind: Complete})
	}
}

func (s *session) retain(nodes []string) {
	s.retained = true
	for name, t := range s.zoneMembers {
		if !slices.ContainsFunc(nodes, func(node string) bool { return strings.EqualFold(node, name) }) {
			t.setInside(false)
		}
	}
	s.resolve(s.exact)
	s.node.resolver.unwatch(s)
}

func (s *session) report(e event) {
	if s.err != nil {
		return
	}
	s.events = append(s.events, e)
	s.news.Raise()
	if e.kind == Said {
		return
	}
	s.room.Raise()
	s.changes++
	// The session is ended from an alarm, since the caller is at work on a zone member.
	if s.changes >= maxChanges {
		s.deadline.callback = func() {
			s.end(fault.Errorf(object.ErrLimit, "the initiator has fallen behind: the limit is %d events", maxChanges))
		}
		s.deadline.in(0)
	}
}

func (s *session) next(ctx context.Context) (event, error) {
	n := s.node
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(s.events) == 0 {
		if s.err != nil {
			return event{}, s.err
		}
		if err := n.wait(ctx, &s.news); err != nil {
			return event{}, err
		}
	}
	e := s.events[0]
	s.events[0] = event{}
	s.events = s.events[1:]
	switch e.kind {
	case Said:
		e.zoneMember.took(e.channel, e.message)
		return e, nil
	case Entered:
		s.known[e.zoneMember.name] = e.entry
	case Left, Silent, Refused:
		delete(s.known, e.zoneMember.name)
	}
	s.changes--
	return e, nil
}

// reject ends a participant whose message made no sense, and drops its later ones.
func (s *session) reject(bad event, why error) {
	s.node.mu.Lock()
	defer s.node.mu.Unlock()
	s.events = slices.DeleteFunc(s.events, func(e event) bool { return e.kind == Said && e.channel == bad.channel })
	if bad.zoneMember.channel == bad.channel {
		bad.zoneMember.expel(why)
	}
}

func (s *session) send(ctx context.Context, m kqml.Value, addressees func() ([]entry, error)) error {
	n := s.node
	n.mu.Lock()
	defer n.mu.Unlock()
	var to []entry
	err := n.awaitRoom(ctx, &s.room, func() (full bool, err error) {
		if s.err != nil {
			return false, s.err
		}
		to, err = addressees()
		return slices.ContainsFunc(to, func(e entry) bool { return e.present() && e.channel.full() }), err
	})
	if err != nil {
		return err
	}
	for _, e := range to {
		if e.present() {
			e.zoneMember.say(m)
		}
	}
	return nil
}

func (s *session) close(why error) {
	s.node.mu.Lock()
	defer s.node.mu.Unlock()
	s.end(why)
}

func (s *session) end(why error) {
	if s.err != nil {
		return
	}
	s.err = why
	s.events = nil
	clear(s.known)
	s.unhook()
	s.deadline.stop()
	s.news.Raise()
	s.room.Raise()
	for _, t := range s.zoneMembers {
		t.setInside(false)
	}
	s.checkDone()
	s.node.resolver.unwatch(s)
}

func (s *session) checkDone() {
	n := s.node
	if _, live := n.sessions[s]; live && s.err != nil && len(s.zoneMembers) == 0 {
		delete(n.sessions, s)
		n.changed.Raise()
		close(s.done)
	}
}
