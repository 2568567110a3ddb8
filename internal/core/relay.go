package core

import (
	"context"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/routing"
	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/kqml"
)

// This file passes messages from one link to another, with the help of package routing.

// passOn relays a message if that needs no search, and reports whether it has dealt with it.
func (r *linkReceiver) passOn(env *envelope.Envelope, was envelope.Address, d *destination) bool {
	r.flush()
	mayAnswer := !env.Verb.IsDemand() && !env.Verb.Steers()
	if mayAnswer && r.end.OwesAnswers() && r.relayAnswer(env, was) {
		return true
	}
	// A reader may still have answers in hand when its link breaks. Their askers have had an error.
	if mayAnswer && r.end.IsGivenUp() && !env.InReplyTo.IsZero() {
		r.exe.monitor.DeadLetter(was.Receiver, env.Message, r.brokenError())
		return true
	}
	if d.link == nil || r.fallback.Load() != nil {
		return false
	}
	// A search may have just made this link, and earlier messages must go first.
	mayFollowSearch := r.lookupRelay != nil && d.link.Peer() != "" && strings.Contains(d.as, "@")
	if mayFollowSearch && !env.IsReply() && r.lookupRelay.Backlog() > 0 {
		return false
	}
	r.relay(r.exe.ctx, env, was, d.link, d.as)
	return true
}

// relayAnswer relays a message that came by l if it answers a relayed question.
func (l *Link) relayAnswer(env *envelope.Envelope, was envelope.Address) bool {
	routes := l.exe.routes
	q := routes.Match(&l.end, was.Receiver, env)
	if q == nil {
		return false
	}
	now := envelope.Address{Sender: routes.ReturnAddress(&l.end, q.From, env.Sender), Receiver: q.Asked.Sender.String()}
	l.carry(l.exe.ctx, env, was, now, q.From.Names.Link)
	routes.Answered(q)
	return true
}

// relay passes on a message that came by l, and waits while the other link's queue is full. The
// sender is told of any failure.
func (l *Link) relay(ctx context.Context, env *envelope.Envelope, was envelope.Address, to *Link, receiver string) {
	e := l.exe
	now := envelope.Address{Sender: e.routes.ReturnAddress(&l.end, &to.end, env.Sender), Receiver: receiver}
	if e.gate != nil {
		if reason := l.permitRelay(env, e.names.Shorten(was.Receiver), to, now.Sender); reason != nil {
			l.refuse(env, kqml.Word(receiver), reason)
			return
		}
	}
	l.carry(ctx, env, was, now, to)
}

// carry is relay for a message that needs no permission, or has it.
func (l *Link) carry(ctx context.Context, env *envelope.Envelope, was, now envelope.Address, to *Link) {
	e := l.exe
	var followed *routing.Question[*Link]
	var err error
	switch withheld := to.withheld(was.Receiver); {
	case e.closing.Load() && !env.IsReply():
		err = e.closedError()
	case withheld != nil && !env.IsReply():
		err = withheld
	case l.Peer() != "" || to.Peer() != "" || to.adoption.Load() != nil || e.gate != nil:
		if err = routing.CheckRelays(env); err == nil {
			followed, err = e.routes.Follow(&l.end, &to.end, env, now)
		}
	}
	if err == nil {
		e.monitor.owed.PassedOn(&l.questions, env, to, now.Receiver)
		e.monitor.owed.Answered(&to.questions, env.InReplyTo)
		err = to.sendReaddressed(ctx, messageFor(to, l, env), was, now)
	}
	if err != nil && (followed == nil || e.routes.End(followed)) {
		l.refuse(env, kqml.Word(now.Receiver), failure.Of(err))
	}
}

// messageFor returns a message that came by one link, or by none, as another should be sent it.
func messageFor(to, from *Link, env *envelope.Envelope) kqml.Message {
	if from == nil || from.Peer() == "" || to.Peer() != "" {
		return env.Message
	}
	m := env.ForPlainAgent()
	if env.HasTrace() {
		m = to.traceFor(tracing.Of(m)).Into(m)
	}
	return m
}

func (l *Link) sendReaddressed(ctx context.Context, m kqml.Message, was, now envelope.Address) error {
	buf := takeScratch()
	defer recycleScratch(buf)
	*buf = envelope.AppendReaddressed(*buf, m, was, now)
	if observe.IsAtMonitor(now.Sender) || observe.IsAtMonitor(now.Receiver) {
		return l.wire.LeaveOut(*buf, func() error { return l.send(ctx, *buf, false) })
	}
	return l.send(ctx, *buf, false)
}

// failRelayed tells the asker of a question that went down l that l is broken.
func (l *Link) failRelayed(q *routing.Question[*Link]) {
	newRequest(l.exe.frontObject(), q.From.Names.Link, &q.Asked).fail(l.brokenError())
}

// discardRelayed ends a question whose asker has gone.
func discardRelayed(q *routing.Question[*Link]) {
	m := kqml.NewMessage(kqml.Discard, kqml.Value{}).With(kqml.InReplyTo, q.Asked.Label)
	q.To.Names.Link.force(envelope.AppendReaddressed(nil, m, envelope.Address{}, q.Sent))
}

// A lookupRelay is the state of a hidden object that relays a link's messages to names that have to
// be searched for. The reader cannot do that itself, as the search may need it.
type lookupRelay struct{ shadows map[string]*Shadow }

const lookupRelayShadows = 1024

// lookupRelayClass needs no Behavior, because its router takes everything.
var lookupRelayClass = &Class{Kind: "lookup-relay", OwnGoroutine: true, Router: relayAfterLookup}

func newLookupRelay(e *Executable) *Object {
	return objectOfClass(e, e.frontObject().name, lookupRelayClass, &lookupRelay{shadows: map[string]*Shadow{}})
}

func (d *lookupRelay) shadow(e *Executable, receiver kqml.Value) *Shadow {
	if name := e.vacatedMember(receiver.String()); name != "" {
		return e.finder.memberShadow(name)
	}
	key := fold.Case(receiver.String())
	if known := d.shadows[key]; known != nil {
		return known
	}
	if len(d.shadows) >= lookupRelayShadows {
		clear(d.shadows)
	}
	name := receiver.Clone().String()
	find := func(ctx context.Context) (*route, error) { return e.finder.askDirectory(ctx, name) }
	s := &Shadow{exe: e, name: name, find: find}
	d.shadows[strings.Clone(key)] = s
	return s
}

func relayAfterLookup(r *Request) (taken bool) {
	o := r.job.object
	m := r.env.Message
	to := o.state.(*lookupRelay).shadow(o.exe, m.Get(kqml.Receiver))
	switch route, err := to.resolve(&r.job, m); {
	case err != nil:
		r.failBeforeHandler(failure.Of(err))
	case route.object != nil:
		passed := newRequest(route.object, r.link, &r.env)
		passed.deadline = r.deadline
		passed.job.reachedBy(route.bare)
		passed.offer()
	default:
		r.link.relay(&r.job, &r.env, envelope.AddressOf(m), route.link, route.receiver)
	}
	return true
}
