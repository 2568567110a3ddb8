package object

import (
	"context"
	"unsafe"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/failure"
)

// A call is one use of an operation. If the object is local, the call itself is
// queued; otherwise it only supplies the text.
type call[A, R any] struct {
	direct  core.DirectCall
	handler *handler // This is its member's unbound one, until the call is queued as it is.
	copied  *A       // This is what the handler gets in place of args, unless their type is plain.
	result  R
	args    A
}

// newCall reuses one if it is likely only to supply text.
func (op Operation[A, R]) newCall(to *Shadow, args A) *call[A, R] {
	if to.core().IsRemote() {
		if c, ok := op.member.spareCalls.Get().(*call[A, R]); ok {
			c.args = args
			return c
		}
	}
	return &call[A, R]{handler: &op.member.unbound, args: args}
}

// recycle leaves a call that was queued, as its handler may keep it as a context.
func (c *call[A, R]) recycle() {
	if !c.direct.WasQueued() {
		c.args, c.result = *new(A), *new(R)
		c.handler.member.spareCalls.Put(c)
	}
}

// These three methods make it a core.TypedCall.

func (c *call[A, R]) Operation() *core.Operation { return &c.handler.member.operation }

func (c *call[A, R]) AppendContent(dst []byte) ([]byte, error) {
	return c.handler.member.appendContent(dst, &c.args)
}

func (c *call[A, R]) Bypass(o *core.Object) *core.DirectCall {
	h := (*Object)(o).class().directHandler(c.handler.member)
	if h == nil || c.direct.WasQueued() {
		return nil
	}
	size, fits := c.prepareArgs(o.Executable().Limits())
	if !fits {
		return nil // The text form decides, and explains.
	}
	c.handler = h
	c.direct.Init(o, c, size)
	return &c.direct
}

// prepareArgs keeps the handler from sharing anything with the caller. It reports whether the text
// form would certainly have carried the arguments too.
func (c *call[A, R]) prepareArgs(limits *core.Limits) (size int, fits bool) {
	m := c.handler.member
	if m.plainArgs != nil {
		return m.plainArgs.Check(unsafe.Pointer(&c.args), limits.MessageSize, limits.Nesting)
	}
	copied := new(A)
	size, fits = m.argsShape.Copy(copied, &c.args, limits.MessageSize, limits.Nesting)
	if fits {
		c.copied = copied
	}
	return size, fits
}

// The rest serve it once it is queued.

func (c *call[A, R]) Job() *core.Job                { return c.direct.Job() }
func (c *call[A, R]) Direct() *core.DirectCall      { return &c.direct }
func (c *call[A, R]) Abandon(reason *failure.Error) { c.direct.Fail(reason) }

func (c *call[A, R]) AppendQueuedContent(dst []byte) ([]byte, error) {
	return c.handler.member.appendContent(dst, c.queuedArgs())
}

func (c *call[A, R]) queuedArgs() *A {
	if c.copied != nil {
		return c.copied
	}
	return &c.args
}

func (c *call[A, R]) Run() {
	wantsAnswer := c.direct.WantsAnswer()
	if wantsAnswer && c.direct.DropIfUnwanted(c.handler.member.verb) {
		return
	}
	job := c.direct.Job()
	handle := c.handler.direct.(func(any, context.Context, A) (R, error))
	state := c.handler.receiver(job.Object().State())
	args := c.queuedArgs()
	var result R
	var err error
	if job.IsIntercepted() {
		result, err = handleIntercepted(job, c.handler.member, handle, state, *args)
	} else {
		result, err = handle(state, job, *args)
	}
	switch {
	case err != nil:
		c.direct.Fail(failure.OfHandler(err))
	case !wantsAnswer:
	case c.handler.member.plainResult != nil:
		c.answerPlain(result)
	default:
		c.answerWithCopy(result)
	}
}

// These two leave it to the text form to decide on a result that it might not carry.

func (c *call[A, R]) answerPlain(result R) {
	limits := c.direct.Job().Object().Executable().Limits()
	c.result = result
	_, fits := c.handler.member.plainResult.Check(unsafe.Pointer(&c.result), limits.MessageSize, limits.Nesting)
	if fits {
		c.direct.Answer(&c.result)
	} else {
		c.direct.AnswerInText(&c.result)
	}
}

func (c *call[A, R]) answerWithCopy(result R) {
	limits := c.direct.Job().Object().Executable().Limits()
	_, fits := c.handler.member.resultShape.Copy(&c.result, &result, limits.MessageSize, limits.Nesting)
	if fits {
		c.direct.Answer(&result)
		return
	}
	c.result = *new(R)
	c.direct.AnswerInText(&result)
}
