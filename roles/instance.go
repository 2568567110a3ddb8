package roles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const maxSessionID = 200

type enterFunc func(context.Context, *instance) (Participant[kqml.Value], error)

// An instance is the participant's end of a session. Its goroutine calls the
// application, and alone removes it. The node's lock guards the rest.
type instance struct {
	node      *Node
	role      string
	initiator string
	series    series
	entry     int64
	pace      pace
	began     time.Time
	cancel    context.CancelFunc
	wake      chan struct{}

	channel channel
	back    route
	alarm   *alarm
	room    blocking.Signal
	made    bool
	inbox   []kqml.Value

	why       error // Once this is set, the participant is on its way out.
	dismissed bool  // The initiator has closed it.
}

// A series is all the participants that a node makes for one session, one after another.
type series struct{ initiator, id string }

func (n *Node) onOpen(from route, m opening) {
	if n.instances[m.Session] != nil || n.departed.has(m.Session) {
		n.onSay(from, m.envelope)
		return
	}
	of := series{from.sender(n.name), strings.Clone(m.Series)}
	if old := n.latest[of]; old != nil {
		// The open will be repeated, and by then the old participant may have gone.
		if old.entry < m.Entry {
			old.abort(fault.Errorf(ErrSilent, "%s has lost touch with the participant", of.initiator))
		}
		return
	}
	enter := n.roles[fold.Case(m.Role)]
	err := n.usable()
	switch {
	case max(len(m.Session), len(m.Series)) > maxSessionID:
		err = fault.Errorf(object.ErrLimit, "the session's id is too long: the limit is %d bytes", maxSessionID)
	case enter == nil:
		err = n.noRoleError(string(m.Role))
	case len(n.instances) >= maxSessions:
		err = fault.Errorf(object.ErrBusy, "%s has too many participants: the limit is %d", n.name, maxSessions)
	}
	if err != nil {
		tellClosed.send(n, from, closingFor(envelope{Session: m.Session}, err))
		return
	}
	timeout := time.Duration(min(m.TimeoutMS, maxTimeout.Milliseconds())) * time.Millisecond
	if timeout <= 0 {
		timeout = n.pace.timeout()
	}
	p := &instance{
		node:      n,
		role:      fold.Case(m.Role),
		initiator: of.initiator,
		series:    of,
		entry:     m.Entry,
		pace:      pace(max(timeout, minTimeout/2)),
		began:     time.Now(),
		wake:      make(chan struct{}, 1),
		channel:   channel{id: strings.Clone(m.Session)},
	}
	n.instances[p.channel.id] = p
	if m.Series != "" {
		n.latest[of] = p
	}
	p.alarm = n.newAlarm(p.onAlarm)
	p.alarm.in(p.pace.timeout())
	p.hear(from, m.envelope)
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(n.ctx)
	n.exe.Go(func(context.Context) { p.run(ctx, enter) })
}

func (n *Node) onSay(from route, m envelope) {
	p := n.instances[m.Session]
	if p == nil {
		tellClosed.send(n, from, closingFor(envelope{Session: m.Session}, n.departed.why(m.Session)))
	} else if !p.hear(from, m) && p.made {
		// For new messages, the participant's goroutine answers.
		p.answer(0)
	}
}

func (n *Node) onClose(from route, m closing) {
	p := n.instances[m.Session]
	if p == nil {
		if len(m.Session) <= maxSessionID {
			n.departed.add(m.Session, nil) // Its open may yet come.
		}
		tellClosed.send(n, from, closing{envelope: envelope{Session: m.Session}})
		return
	}
	if p.why != nil {
		p.back = from
		return
	}
	p.hear(from, m.envelope)
	p.why = m.reason("the initiator has closed the participant")
	p.dismissed = true
	p.alarm.in(p.pace.idle())
	p.room.Raise()
	blocking.Nudge(p.wake)
}

// reason returns the error that a closing stands for. It undoes closingFor.
func (m closing) reason(defaultComment string) error {
	code := cmp.Or(object.Code(fold.Case(m.Code)), ErrEnded)
	return fault.New(code, cmp.Or(m.Comment, defaultComment))
}

// closingFor returns the message that ends a participant for a reason, which may be nil.
func closingFor(e envelope, why error) closing {
	m := closing{envelope: e}
	if why != nil {
		code := object.ErrFailed
		errors.As(why, &code)
		m.Code = kqml.Symbol(code)
		m.Comment = fmt.Sprintf("%.1000s", strings.ToValidUTF8(why.Error(), "\uFFFD"))
	}
	return m
}

// hear takes in an envelope, and reports whether it had new messages.
func (p *instance) hear(from route, m envelope) bool {
	fresh, progress := p.channel.unpack(m)
	p.back = from
	if progress {
		p.room.Raise()
	}
	if len(fresh) == 0 || p.why != nil {
		return false
	}
	p.inbox = append(p.inbox, fresh...)
	blocking.Nudge(p.wake)
	return true
}

// answer sends the last so many messages, and says how many were taken.
func (p *instance) answer(messages int) {
	p.channel.sent = true
	tellAnswer.send(p.node, p.back, p.channel.pack(messages))
	if messages > 0 && p.why == nil {
		p.alarm.within(p.channel.retry.next(p.pace, p.node.roundTrip))
	}
}

func (p *instance) onAlarm() {
	left := p.pace.timeout() - time.Since(p.channel.heardAt)
	switch {
	case p.why != nil:
		p.cancel()
	case left <= 0:
		p.abort(fault.Errorf(ErrSilent, "%s has not heard from %s for %v", p.node.name, p.initiator, p.pace.timeout()))
	default:
		p.alarm.in(left)
		if p.made && len(p.channel.unacknowledged) > 0 {
			p.answer(len(p.channel.unacknowledged))
		}
	}
}

// abort has the participant removed without the messages that remain.
func (p *instance) abort(why error) {
	p.why = cmp.Or(p.why, why)
	p.inbox = nil
	p.alarm.stop()
	p.cancel()
	p.room.Raise()
	blocking.Nudge(p.wake)
}

func (p *instance) send(ctx context.Context, m kqml.Value) error {
	n := p.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.awaitRoom(ctx, &p.room, func() (bool, error) { return p.channel.full(), p.why }); err != nil {
		return err
	}
	p.channel.push(m)
	if p.made {
		p.answer(1)
	}
	return nil
}

func (p *instance) run(ctx context.Context, enter enterFunc) {
	growStack()
	n := p.node
	var participant Participant[kqml.Value]
	err := p.guard(func() (err error) {
		participant, err = enter(ctx, p)
		return err
	})
	made := err == nil
	for err == nil {
		var m kqml.Value
		if m, err = p.next(); err == nil {
			err = p.guard(func() error { return participant.Receive(ctx, m) })
		}
	}
	n.mu.Lock()
	if n.ctx.Err() != nil {
		err = n.closedError()
	}
	p.abort(err)
	why := p.why
	n.mu.Unlock()
	if made {
		_ = p.guard(func() error {
			participant.Exit(why)
			return nil
		})
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.instances, p.channel.id)
	delete(n.latest, p.series)
	n.departed.add(p.channel.id, why)
	n.changed.Raise()
	last := closing{envelope: envelope{Session: p.channel.id}}
	if made {
		last.envelope = p.channel.packAll()
	}
	if !p.dismissed {
		last = closingFor(last.envelope, why)
	}
	tellClosed.send(n, p.back, last)
}

// next waits for a message, or for the reason to exit. The first answer, which tells of
// the entry, is held back while there are messages, so that it can carry a reply.
func (p *instance) next() (m kqml.Value, err error) {
	n := p.node
	c := &p.channel
	n.mu.Lock()
	defer n.mu.Unlock()
	if !p.made && len(c.unacknowledged) > 0 {
		p.answer(len(c.unacknowledged))
	}
	p.made = true
	for len(p.inbox) == 0 {
		if p.why != nil {
			return m, p.why
		}
		if !c.sent || c.reported < c.taken {
			p.answer(0)
		}
		n.mu.Unlock()
		<-p.wake
		n.mu.Lock()
	}
	m = p.inbox[0]
	p.inbox = p.inbox[1:]
	if c.take(m) {
		p.answer(0)
	}
	return m, nil
}

func (p *instance) guard(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			p.node.exe.Logger().Error("a participant panicked", "role", p.role, "panic", r, "stack", string(debug.Stack()))
			err = fault.Errorf(object.ErrPanic, "the %s on %s panicked: %v", p.role, p.node.name, r)
		}
	}()
	return f()
}

// growStack takes at once the stack that sending needs, while there is little to copy.
//
//go:noinline
func growStack() {
	var room [6 << 10]byte
	runtime.KeepAlive(&room)
}
