package roles

import (
	"cmp"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A seat is the initiator's end of a session with one node, from when that enters the
// zone until its participant is gone. The node's lock guards it.
type seat struct {
	session *session
	name    string
	address address
	path    []kqml.Symbol
	inside  bool
	first   bool // it holds up Complete

	state    seatState
	channel  *channel // a new one for each participant
	entry    int64    // its number in the session
	way      way
	alarm    *alarm
	reported Kind  // the latest change
	fault    error // why a participant inside the zone is being closed
}

type seatState uint8

const (
	refused  seatState = iota // it has no participant, and will be offered one
	entering                  // open is repeated until it is answered
	present                   // say is, and is sent anyway when idle
	leaving                   // close is
	silent                    // close is, slowly: the old participant goes before a new one comes
)

func (s seatState) String() string {
	return [...]string{"refused", "entering", "present", "leaving", "silent"}[s]
}

func newSeat(s *session, name string) *seat {
	t := &seat{session: s, name: name, first: !s.resolved}
	t.alarm = s.node.newAlarm(t.onAlarm)
	if s.seats[name] = t; t.first {
		s.unsettled++
	}
	return t
}

func (t *seat) setInside(inside bool) {
	if inside == t.inside {
		return
	}
	switch t.inside = inside; {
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

func (t *seat) open() {
	s := t.session
	t.state, t.fault, t.channel = entering, nil, &channel{id: newID(), heardAt: time.Now()}
	s.entries++
	s.node.seats[t.channel.id], t.entry = t, s.entries
	for _, m := range s.greetings {
		t.channel.push(m)
	}
	t.repeat()
}

func (t *seat) leave() {
	t.state, t.channel.retry = leaving, 0
	t.session.room.Raise()
	t.repeat()
}

func (t *seat) expel(why error) {
	if t.fault = why; t.state == present {
		t.leave()
	}
}

func (t *seat) say(m kqml.Value) {
	t.channel.push(m)
	t.transmit(t.channel.pack(1))
	t.alarm.within(t.session.node.pace.quick())
}

func (t *seat) took(c *channel, m kqml.Value) {
	if urgent := c.take(m); !(entry{t, c}).present() {
		return
	} else if urgent {
		t.transmit(c.pack(0))
	}
	t.alarm.within(t.session.node.pace.quick() / 2)
}

// repeat sends all that awaits an answer.
func (t *seat) repeat() {
	p := t.session.node.pace
	t.transmit(t.channel.packAll())
	t.alarm.in(min(t.channel.retry.next(p, t.session.node.lag), p.timeout()-time.Since(t.channel.heardAt)))
}

func (t *seat) transmit(e envelope) {
	n := t.session.node
	if t.path != nil {
		t.way = way{path: t.path}
	} else if t.way.link == nil || t.way.link.Context().Err() != nil {
		t.way = n.wayTo(t.address)
	}
	var sent bool
	switch t.state {
	case entering:
		// With less patience than the initiator, a participant that is cut off is gone first.
		patience := n.pace.timeout() * 3 / 4
		sent = tellOpen.send(n, t.way, opening{e, kqml.Symbol(t.session.role), patience.Milliseconds(), t.session.series, t.entry})
	case present:
		sent = tellSay.send(n, t.way, e)
	default:
		sent = tellClose.send(n, t.way, t.closing(e))
	}
	t.channel.sent = t.channel.sent || sent
}

func (t *seat) closing(e envelope) closing {
	code := ErrLeft
	switch {
	case t.fault != nil:
		return farewell(e, t.fault)
	case t.state == silent:
		code = ErrSilent
	case t.session.err != nil:
		code = ErrEnded
	}
	return closing{envelope: e, Code: kqml.Symbol(code)}
}

func (t *seat) onAlarm() {
	n := t.session.node
	switch {
	case t.state == refused:
		t.open()
	case t.state == silent:
		t.way = way{} // another link may do better
		t.transmit(envelope{Session: t.channel.id})
		t.alarm.in(n.pace.slow())
	case time.Since(t.channel.heardAt) < n.pace.timeout():
		t.repeat()
	default:
		if _, _, host := t.address.receiver(); t.inside || t.reported == Entered {
			t.report(Silent, ErrSilent.Errorf("%s has not been heard for %v%s", t.name, n.pace.timeout(), n.explain(host)))
		}
		if !t.inside {
			t.drop()
			return
		}
		t.state, t.fault = silent, nil
		t.alarm.in(n.pace.slow())
	}
}

func (n *Node) onAnswer(from way, m envelope) {
	t := n.seats[m.Session]
	if t == nil {
		tellClose.send(n, from, closing{envelope: envelope{Session: m.Session}, Code: kqml.Symbol(ErrEnded)})
		return
	}
	if t.state == entering {
		if t.state = present; t.name != n.name {
			n.lag.note(t.channel.heardAt)
		}
		t.report(Entered, nil)
	}
	c, heardAt := t.channel, t.channel.heardAt
	progress := t.hear(m)
	switch {
	case t.state != present:
		c.heardAt = heardAt // only closed will do
	case len(m.Messages) > 0 && m.After < c.taken: // it has not heard that they were taken
		t.alarm.within(n.pace.quick() / 2)
	case len(c.unheard) == 0 && c.reported == c.taken:
		t.alarm.in(n.pace.idle())
	case progress:
		t.alarm.in(n.pace.quick())
	}
}

func (t *seat) hear(m envelope) (progress bool) {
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

func (n *Node) onClosed(_ way, m closing) {
	t := n.seats[m.Session]
	if t == nil {
		return
	}
	if t.state == entering && len(m.Messages) > 0 {
		t.report(Entered, nil) // it came, spoke and went
	}
	t.hear(m.envelope)
	delete(n.seats, m.Session)
	why := &object.Error{Code: cmp.Or(object.Code(fold(m.Code)), ErrEnded), Comment: cmp.Or(m.Comment, t.name+" has closed its participant")}
	pause := n.pace.idle()
	switch {
	case t.state == silent:
		pause = 0
	case t.fault != nil:
		t.report(Refused, t.fault)
	case t.state == leaving:
		pause = 0
		t.reportLeft()
	case why.Code == ErrSilent:
		t.report(Silent, why)
	default:
		t.report(Refused, why)
	}
	if t.state = refused; t.inside {
		t.alarm.in(pause)
	} else {
		t.drop()
	}
}

func (t *seat) report(kind Kind, err error) {
	if kind != t.reported {
		t.reported = kind
		t.session.report(event{entry: entry{t, t.channel}, kind: kind, err: err})
	}
	t.settle()
}

// reportLeft keeps quiet about a node that the application has never heard of.
func (t *seat) reportLeft() {
	if t.reported != 0 {
		t.report(Left, nil)
	}
}

func (t *seat) settle() {
	if s := t.session; t.first {
		t.first = false
		s.unsettled--
		s.checkComplete()
	}
}

func (t *seat) drop() {
	s := t.session
	t.state = refused
	t.alarm.stop()
	delete(s.node.seats, t.channel.id)
	delete(s.seats, t.name)
	t.settle()
	s.checkDone()
}
