package object

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/bondkqml/bond/kqml"
)

// A Shadow stands for an object or agent, here or elsewhere. When the link
// breaks or the object goes, its next use looks for the name again. It is safe
// for concurrent use and needs no closing.
//
// Its methods fill in :receiver, and :sender if the message has none.
type Shadow struct {
	exe   *Executable
	name  string
	find  func(context.Context) (*route, error) // nil if it is bound to one link
	route atomic.Pointer[route]
}

// A route says where a shadow's messages go: to a local object or down a link.
type route struct {
	object   *Object
	provider string // if a broker chose it

	link     *Link
	receiver string // as KQML text; empty for none
	misses   uint32 // link.misses when the route was found

	bare   bool   // it was found here by a name that may yet be yielded
	yields uint32 // names.yields at the time
}

func (l *Link) route(name string) *route {
	r := &route{link: l, misses: l.misses.Load()}
	if name != "" {
		r.receiver = kqml.Word(name).String()
	}
	return r
}

func (r *route) name() string {
	if r.object != nil {
		return r.object.name
	}
	return r.receiver
}

func (r *route) good() bool {
	if r.object != nil {
		return !r.object.gone() && r.unyielded(r.object.exe)
	}
	return !r.link.broken.Load() && r.misses == r.link.misses.Load() && r.unyielded(r.link.exe)
}

// withheld is [Link.withheld] for a route. An object's messages are checked when they run.
func (r *route) withheld() *Error {
	switch {
	case r.link == nil:
		return nil
	case r.bare:
		return r.link.withheld(r.receiver)
	}
	return r.link.withheld("")
}

func (r *route) unyielded(e *Executable) bool { return !r.bare || r.yields == e.names.yields.Load() }

// Name returns the name that the shadow was made for. For a service, it is that
// of the provider in use.
func (s *Shadow) Name() string {
	if r := s.route.Load(); r != nil && r.provider != "" {
		return r.provider
	}
	return s.name
}

// Beside returns a shadow of another name, reached the way that s was last
// reached. It does not look again when that link breaks.
func (s *Shadow) Beside(name string) *Shadow {
	if r := s.route.Load(); r != nil && r.link != nil {
		return r.link.Shadow(name)
	}
	return s.exe.shadowByName(name, nil)
}

// resolve finds the route. If there is none, m, which may be zero, is a dead letter.
func (s *Shadow) resolve(ctx context.Context, m kqml.Message) (*route, error) {
	if err := s.exe.accepting(ctx); err != nil {
		return nil, err
	}
	r := s.route.Load()
	if r != nil && (s.find == nil || r.good()) {
		return r, nil
	}
	if isImpatient(ctx) {
		return nil, ErrUnreachable.errorf("%s would have to be looked for", clip(s.name, 80))
	}
	r, err := s.find(ctx)
	if err != nil {
		s.exe.deadLetter(s.name, m, err)
		return nil, err
	}
	s.route.Store(r)
	return r, nil
}

// Send sends m and opens no slot. It returns once m is queued, and waits while
// the queue is full. Any reply goes to the sending object's [Default] handler.
func (s *Shadow) Send(ctx context.Context, m kqml.Message) error {
	return s.send(ctx, outgoing{message: m})
}

// Ask sends m, with a :reply-with of its own choosing, and waits for the first
// reply. An error, sorry or deny is returned as a message and as an [*Error].
func (s *Shadow) Ask(ctx context.Context, m kqml.Message) (kqml.Message, error) {
	a, err := s.ask(ctx, outgoing{message: m})
	return a.message, err
}

// Start sends m like [Shadow.Ask], and returns a slot for the first reply.
func (s *Shadow) Start(ctx context.Context, m kqml.Message) (*Slot[kqml.Message], error) {
	return openSlot(ctx, s, m, oneReply, wholeMessage)
}

// Open sends m like [Shadow.Ask], and returns a slot that stays for all the
// replies, until eos or a failure, or until ctx ends. If ctx has no deadline,
// each reply must come within [Limits].Wait; after a ready, that holds only while
// [Slot.Next] waits.
func (s *Shadow) Open(ctx context.Context, m kqml.Message) (*Slot[kqml.Message], error) {
	return openSlot(ctx, s, m, manyReplies, wholeMessage)
}

// Subscribe sends (subscribe :content content), and returns a slot for the
// replies that stays until ctx ends or the slot is closed. It does not wait for
// a first reply, which not every agent sends.
func (s *Shadow) Subscribe(ctx context.Context, content kqml.Value) (*Slot[kqml.Message], error) {
	return openSlot(ctx, s, kqml.NewMessage(kqml.Subscribe, content), subscription, wholeMessage)
}

func wholeMessage(a answer) (kqml.Message, error) { return a.message, nil }

func (s *Shadow) send(ctx context.Context, out outgoing) error {
	to, err := s.resolve(ctx, out.message)
	if err != nil {
		return err
	}
	j, err := s.exe.transmit(ctx, out, to, s.exe.sender(ctx), 0)
	if j != nil {
		return s.exe.enqueue(ctx, j)
	}
	return err
}

// transmit queues a message on a link. For a local object it returns the job
// instead, so that the caller can check for a cycle before queueing it.
func (e *Executable) transmit(ctx context.Context, out outgoing, to *route, from *Object, slot uint64) (*job, error) {
	if withheld := to.withheld(); withheld != nil {
		return nil, withheld
	}
	var behalf *Request
	if e.guard != nil {
		behalf, _ = ctx.Value(behalfKey{}).(*Request)
	}
	if to.object != nil && out.call != nil && behalf == nil {
		if j := out.call.bypass(to.object, from, slot); j != nil {
			if e.traces.watched() {
				e.traceText(e.compose(nil, out, to, from, slot))
			}
			return j.reachedBy(to.bare), nil
		}
	}
	buf := e.scratch.Get().(*[]byte)
	defer e.recycle(buf)
	text, err := e.compose((*buf)[:0], out, to, from, slot)
	var j *job
	switch *buf = text; {
	case err != nil:
	case behalf != nil:
		j, err = behalf.transmit(ctx, text, to)
	case to.object != nil:
		j, err = e.localRequest(to.object, text)
	default:
		err = to.link.send(ctx, text, slot != 0)
	}
	return j.reachedBy(to.bare), err
}

// ask sends a question and waits for one answer. A question that found nobody
// was not handled, so it is safe to put again where the name is now.
func (s *Shadow) ask(ctx context.Context, out outgoing) (answer, error) {
	to, err := s.resolve(ctx, out.message)
	if err != nil {
		return answer{}, err
	}
	a := s.askAlong(ctx, out, to)
	if a.err != nil && s.find != nil && errors.Is(a.err, ErrUnknownReceiver) {
		if now, err := s.resolve(ctx, out.message); err == nil && (now.link != to.link || now.object != to.object || now.receiver != to.receiver) {
			a = s.askAlong(ctx, out, now)
		}
	}
	return a, a.err
}

func (s *Shadow) askAlong(ctx context.Context, out outgoing, to *route) answer {
	e := s.exe
	w := e.waiting.blocking.Get().(*waiter)
	defer e.waiting.recycle(w)
	if w.owner, w.to, w.link = e.sender(ctx), s, to.link; w.owner.slotsOff(oneReply) {
		return answer{err: errSlotsOff}
	}
	w.route, w.about, w.handler = to, out, jobOf(ctx)
	if err := e.waiting.add(w, !hasDeadline(ctx)); err != nil {
		return answer{err: err}
	}
	j, err := e.transmit(ctx, out, to, w.owner, w.id)
	if j == nil {
		handOver(ctx)
	} else {
		var blocked *wait
		if blocked, err = e.scheduler.beginWait(ctx, j.object, j); err == nil {
			defer e.scheduler.endWait(blocked)
			err = e.enqueue(ctx, j)
		}
	}
	if err == nil {
		if ctx.Done() == nil {
			return <-w.reply
		}
		select {
		case a := <-w.reply:
			return a
		case <-ctx.Done():
			err = waitError(ctx, s.name)
		}
	}
	if !e.waiting.remove(w) {
		return <-w.reply // it was answered meanwhile
	}
	return answer{err: err}
}

var errSlotsOff = ErrClosed.errorf("this object's slots are off: replies go to its default handler")
