package object

import (
	"context"
	"unsafe"

	"github.com/bondkqml/bond/kqml"
)

// An Operation is a question with arguments A and result R. A is a struct: the
// content is (name :key value ...), as [kqml.Marshal] writes A's fields. The
// content of the answer is R.
type Operation[A, R any] struct{ member *member }

// Ask declares an operation that only reads. It is sent as ask-one.
func Ask[A, R any](s *Subprotocol, name string, traits ...Trait) Operation[A, R] {
	return Operation[A, R]{declare[A, R](s, name, verbAskOne, traits)}
}

// Achieve declares an operation that changes something. It is sent as achieve.
func Achieve[A, R any](s *Subprotocol, name string, traits ...Trait) Operation[A, R] {
	return Operation[A, R]{declare[A, R](s, name, verbAchieve, traits)}
}

// StreamAll declares an operation whose results come one by one. It is the raw
// material of package patterns' streams: serve it with [HandleRequest].
func StreamAll[A, R any](s *Subprotocol, name string, traits ...Trait) Operation[A, R] {
	return Operation[A, R]{declare[A, R](s, name, verbStreamAll, traits)}
}

// Message returns the question as a plain message, without addresses or label.
func (op Operation[A, R]) Message(args A) (kqml.Message, error) {
	content, err := op.member.content(&args)
	if err != nil {
		return kqml.Message{}, err
	}
	return kqml.NewMessage(op.member.verb.String(), content).With(kqml.Ontology, kqml.Word(op.member.subprotocol.name)), nil
}

// Call asks the object and waits for its answer.
func (op Operation[A, R]) Call(ctx context.Context, to *Shadow, args A) (result R, err error) {
	if op.member.err != nil {
		return result, op.member.err
	}
	c := op.newCall(to, args)
	defer c.recycle()
	reply, err := to.ask(ctx, outgoing{call: c})
	switch {
	case err != nil:
		return result, err
	case reply.content.IsZero() && reply.message.IsZero():
		return c.result, nil
	}
	err = op.member.readResult(reply, &c.result)
	return c.result, err
}

// Start asks the object and returns a slot for the answer. The slot fails if
// ctx ends first.
func (op Operation[A, R]) Start(ctx context.Context, to *Shadow, args A) (*Slot[R], error) {
	question, err := op.Message(args)
	if err != nil {
		return nil, err
	}
	return openSlot(ctx, to, question, oneReply, func(a answer) (result R, err error) {
		err = op.member.readResult(a, &result)
		return result, err
	})
}

// Send asks for the operation to be done, and wants no answer. It returns once
// the message is queued.
func (op Operation[A, R]) Send(ctx context.Context, to *Shadow, args A) error {
	if op.member.err != nil {
		return op.member.err
	}
	c := op.newCall(to, args)
	err := to.send(ctx, outgoing{call: c})
	c.recycle()
	return err
}

func (m *member) readResult(a answer, result any) error {
	if a.verb != verbTell && a.verb != verbReply {
		return ErrFailed.errorf("%s was answered with %s", m.name, brief(a.message.Value()))
	}
	if m.result.Size() == 0 {
		return nil
	}
	if err := kqml.Unmarshal(a.content, result); err != nil {
		return ErrFailed.errorf("the answer to %s: %v", m.name, err)
	}
	return nil
}

// A Notice is a one-way message with arguments A, as for an [Operation].
type Notice[A any] struct{ op Operation[A, struct{}] }

// Tell declares a notice. It is sent as tell.
func Tell[A any](s *Subprotocol, name string, traits ...Trait) Notice[A] {
	return Notice[A]{Operation[A, struct{}]{declare[A, struct{}](s, name, verbTell, traits)}}
}

// Send returns once the message is queued, and waits while the queue is full.
// If a remote object cannot take it, the error comes back later: to the
// sender's [Default] handler if it has one, and otherwise to the log.
func (n Notice[A]) Send(ctx context.Context, to *Shadow, args A) error {
	return n.op.Send(ctx, to, args)
}

// TrySend is Send that never waits, for a protocol that repeats what is lost. If
// the queue is full it fails with [ErrBusy], and if the shadow would have to look
// for its object, with [ErrUnreachable].
func (n Notice[A]) TrySend(ctx context.Context, to *Shadow, args A) error {
	return n.op.Send(context.WithValue(ctx, impatientKey{}, true), to, args)
}

type impatientKey struct{}

func isImpatient(ctx context.Context) bool { return ctx.Value(impatientKey{}) != nil }

// A call is one use of an operation. If the object is local and the types are
// plain, it is queued as it is; otherwise it only supplies the text.
type call[A, R any] struct {
	job    job
	member *member
	direct *directCall // set when queued as it is
	args   A
	result R
}

// newCall reuses one if it is likely only to supply text.
func (op Operation[A, R]) newCall(to *Shadow, args A) *call[A, R] {
	if r := to.route.Load(); r != nil && r.link != nil {
		if c, ok := op.member.spareCalls.Get().(*call[A, R]); ok {
			c.args = args
			return c
		}
	}
	return &call[A, R]{member: op.member, args: args}
}

// recycle leaves a call that was queued, as its handler may keep it as a context.
func (c *call[A, R]) recycle() {
	if c.direct == nil {
		c.args, c.result = *new(A), *new(R)
		c.member.spareCalls.Put(c)
	}
}

// A typedCall is a call with its types forgotten.
type typedCall interface {
	parts() (m *member, args any)
	// bypass prepares the call to be queued for o without text, if it can be.
	bypass(o, from *Object, slot uint64) *job
}

// A directCall is how a call reaches its handler without text.
type directCall struct {
	handler *handler
	from    *Object
	slot    uint64 // 0 if no answer is wanted
}

func (c *call[A, R]) parts() (*member, any) { return c.member, &c.args }

func (c *call[A, R]) bypass(o, from *Object, slot uint64) *job {
	h := o.class.directHandler(c.member)
	if h == nil || c.direct != nil || o.stored { // whose calls may have to be held back or passed on
		return nil
	}
	size := c.member.sizer.size(unsafe.Pointer(&c.args))
	if size > o.exe.limits.MessageSize {
		return nil // the text form explains
	}
	if c.direct = &h.anonymous; from != nil || slot != 0 {
		c.direct = &directCall{h, from, slot}
	}
	c.job.init(o, c, size)
	return &c.job
}

func (c *call[A, R]) run() {
	h := c.direct.handler
	result, err := h.direct.(func(any, context.Context, A) (R, error))(h.receiver(c.job.object.state), &c.job, c.args)
	if err != nil {
		c.abandon(handlerError(err))
	} else if c.direct.slot != 0 {
		c.result = result
		c.answer(answer{verb: verbTell})
	}
}

func (c *call[A, R]) abandon(reason *Error) {
	if o := c.job.object; c.direct.slot != 0 {
		c.answer(answer{err: reason})
	} else if from := c.direct.from; from != nil {
		o.exe.bounce(o, from, reason)
	} else {
		o.exe.warn("a one-way message failed", "receiver", o.name, "error", reason)
	}
}

func (c *call[A, R]) answer(a answer) {
	e := c.job.object.exe
	if c.job.flags.Or(jobAnswered); e.traces.watched() {
		e.traceAnswer(c.job.object, c.direct, &c.result, a.err)
	}
	e.waiting.deliver(nil, c.direct.slot, a)
}

func (c *call[A, R]) caller() *Shadow {
	if c.direct.from != nil {
		return c.direct.from.Shadow()
	}
	return c.job.object.exe.procedures.Shadow()
}

// Caller returns a shadow of whoever sent the message that a handler is
// handling, or nil if ctx is not such a handler's.
func Caller(ctx context.Context) *Shadow {
	if j := jobOf(ctx); j != nil {
		if w, ok := j.work.(interface{ caller() *Shadow }); ok {
			return w.caller()
		}
	}
	return nil
}

// LinkOf returns the link by which a handler's message came, or nil if its
// sender is local.
func LinkOf(ctx context.Context) *Link {
	if j := jobOf(ctx); j != nil {
		if r, ok := j.work.(*Request); ok {
			return r.link
		}
	}
	return nil
}
