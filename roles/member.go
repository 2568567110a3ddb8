package roles

import (
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
)

// A zoneMember is the initiator's end of a session with one node, from when that enters the
// zone until its participant is gone. The node's lock guards it.
type zoneMember struct {
	session *session
	name    string
	address address
	path    []kqml.Symbol
	inside  bool
	first   bool // It was in the zone at the start, so Complete waits for it.

	state    memberState
	channel  *channel // Each participant gets a new channel.
	entry    int64    // This is the participant's number in the session.
	route    route
	alarm    *alarm
	reported Kind  // This is the latest change that the application was told of.
	fault    error // This is why a participant inside the zone is being closed.
}

type memberState uint8

const (
	refused  memberState = iota // The node has no participant, and will be offered one.
	entering                    // The open is repeated until it is answered.
	present                     // The say is repeated until it is answered, and is also sent when idle.
	leaving                     // The close is repeated until it is answered.
	// The close is repeated slowly, so that the old participant goes before a new one comes.
	silent
)

func (s memberState) String() string {
	return [...]string{"refused", "entering", "present", "leaving", "silent"}[s]
}

func newZoneMember(s *session, name string) *zoneMember {
	t := &zoneMember{session: s, name: name, first: !s.resolved}
	t.alarm = s.node.newAlarm(t.onAlarm)
	s.zoneMembers[name] = t
	if t.first {
		s.unsettled++
	}
	return t
}

func (t *zoneMember) setInside(inside bool) {
	if inside == t.inside {
		return
	}
	t.inside = inside
	switch {
	case t.state == leaving:
	case inside:
		t.open()
	case t.state == present, t.state == entering && t.channel.sent:
		t.leave()
	default:
		t.reportLeft()
		t.drop()
	}
}

func (t *zoneMember) open() {
	s := t.session
	t.state = entering
	t.fault = nil
	t.channel = &channel{id: newID(), heardAt: time.Now()}
	s.entries++
	t.entry = s.entries
	s.node.zoneMembers[t.channel.id] = t
	for _, m := range s.greetings {
		t.channel.push(m)
	}
	t.repeat()
}

func (t *zoneMember) leave() {
	t.state = leaving
	t.channel.retry.reset()
	t.session.room.Raise()
	t.repeat()
}

// expel closes the participant of a node that is still in the zone.
func (t *zoneMember) expel(why error) {
	t.fault = why
	if t.state == present {
		t.leave()
	}
}

func (t *zoneMember) say(m kqml.Value) {
	t.channel.push(m)
	t.transmit(t.channel.pack(1))
	t.alarm.within(t.session.node.pace.quick())
}

// took notes that the application has taken a message, and sees that the participant hears of it.
func (t *zoneMember) took(c *channel, m kqml.Value) {
	urgent := c.take(m)
	if !(entry{t, c}).present() {
		return
	}
	if urgent {
		t.transmit(c.pack(0))
	}
	t.alarm.within(t.session.node.pace.quick() / 2)
}

// repeat sends all that awaits an answer.
func (t *zoneMember) repeat() {
	p := t.session.node.pace
	t.transmit(t.channel.packAll())
	pause := t.channel.retry.next(p, t.session.node.roundTrip)
	untilSilent := p.timeout() - time.Since(t.channel.heardAt)
	t.alarm.in(min(pause, untilSilent))
}

func (t *zoneMember) transmit(e envelope) {
	n := t.session.node
	if t.path != nil {
		t.route = route{path: t.path}
	} else if t.route.link == nil || t.route.link.Context().Err() != nil {
		t.route = n.routeTo(t.address)
	}
	var sent bool
	switch t.state {
	case entering:
		// With a shorter timeout than the initiator's, a participant that is cut off is gone first.
		participantTimeout := n.pace.timeout() * 3 / 4
		sent = tellOpen.send(n, t.route, opening{
			envelope:  e,
			Role:      kqml.Symbol(t.session.role),
			TimeoutMS: participantTimeout.Milliseconds(),
			Series:    t.session.series,
			Entry:     t.entry,
		})
	case present:
		sent = tellSay.send(n, t.route, e)
	default:
		sent = tellClose.send(n, t.route, t.closing(e))
	}
	t.channel.sent = t.channel.sent || sent
}

func (t *zoneMember) closing(e envelope) closing {
	code := ErrLeft
	switch {
	case t.fault != nil:
		return closingFor(e, t.fault)
	case t.state == silent:
		code = ErrSilent
	case t.session.err != nil:
		code = ErrEnded
	}
	return closing{envelope: e, Code: kqml.Symbol(code)}
}

func (t *zoneMember) onAlarm() {
	n := t.session.node
	switch {
	case t.state == refused:
		t.open()
	case t.state == silent:
		t.route = route{} // Another link may do better.
		t.transmit(envelope{Session: t.channel.id})
		t.alarm.in(n.pace.slow())
	case time.Since(t.channel.heardAt) < n.pace.timeout():
		t.repeat()
	default:
		if t.inside || t.reported == Entered {
			_, _, host := t.address.receiver()
			t.report(Silent, fault.Errorf(ErrSilent, "%s has not been heard for %v%s", t.name, n.pace.timeout(), n.explain(host)))
		}
		if !t.inside {
			t.drop()
			return
		}
		t.state = silent
		t.fault = nil
		t.alarm.in(n.pace.slow())
	}
}

func (n *Node) onAnswer(from route, m envelope) {
	t := n.zoneMembers[m.Session]
	if t == nil {
		tellClose.send(n, from, closing{envelope: envelope{Session: m.Session}, Code: kqml.Symbol(ErrEnded)})
		return
	}
	if t.state == entering {
		t.state = present
		if t.name != n.name {
			n.roundTrip.note(t.channel.heardAt)
		}
		t.report(Entered, nil)
	}
	c := t.channel
	heardAt := t.channel.heardAt
	progress := t.hear(m)
	switch {
	case t.state != present:
		c.heardAt = heardAt // Only a closed message counts as a sign of life now.
	case len(m.Messages) > 0 && m.After < c.taken:
		// The participant has not heard that its messages were taken.
		t.alarm.within(n.pace.quick() / 2)
	case len(c.unacknowledged) == 0 && c.reported == c.taken:
		t.alarm.in(n.pace.idle())
	case progress:
		t.alarm.in(n.pace.quick())
	}
}

func (t *zoneMember) hear(m envelope) (progress bool) {
	fresh, progress := t.channel.unpack(m)
	if progress {
		t.session.room.Raise()
	}
	if t.reported == Entered && t.fault == nil {
		for _, v := range fresh {
			t.session.report(event{entry: entry{t, t.channel}, kind: Said, message: v})
		}
	}
	return progress
}

func (n *Node) onClosed(_ route, m closing) {
	t := n.zoneMembers[m.Session]
	if t == nil {
		return
	}
	if t.state == entering && len(m.Messages) > 0 {
		t.report(Entered, nil) // The participant came, spoke and went.
	}
	t.hear(m.envelope)
	delete(n.zoneMembers, m.Session)
	why := m.reason(t.name + " has closed its participant")
	pause := n.pace.idle()
	switch {
	case t.state == silent:
		pause = 0
	case t.fault != nil:
		t.report(Refused, t.fault)
	case t.state == leaving:
		pause = 0
		t.reportLeft()
	case errors.Is(why, ErrSilent):
		t.report(Silent, why)
	default:
		t.report(Refused, why)
	}
	t.state = refused
	if t.inside {
		t.alarm.in(pause)
	} else {
		t.drop()
	}
}

func (t *zoneMember) report(kind Kind, err error) {
	if kind != t.reported {
		t.reported = kind
		t.session.report(event{entry: entry{t, t.channel}, kind: kind, err: err})
	}
	t.settle()
}

// reportLeft keeps quiet about a node that the application has never heard of.
func (t *zoneMember) reportLeft() {
	if t.reported != 0 {
		t.report(Left, nil)
	}
}

// settle stops the node from holding up the session's Complete.
func (t *zoneMember) settle() {
	if s := t.session; t.first {
		t.first = false
		s.unsettled--
		s.checkComplete()
	}
}

func (t *zoneMember) drop() {
	s := t.session
	t.state = refused
	t.alarm.stop()
	delete(s.node.zoneMembers, t.channel.id)
	delete(s.zoneMembers, t.name)
	t.settle()
	s.checkDone()
}
