package object

import (
	"context"
	"unsafe"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/failure"
)

// A call is one use of an operation. If the object is local and the types are
// plain, it is queued as it is; otherwise it only supplies the text.
type call[A, R any] struct {
	direct  core.DirectCall
	handler *handler // This is its member's unbound one, until the call is queued as it is.
	args    A
	result  R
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
	limits := o.Executable().Limits()
	size, fits := c.handler.member.plainArgs.Check(unsafe.Pointer(&c.args), limits.MessageSize, limits.Nesting)
	if !fits {
		return nil // The text form decides, and explains.
	}
	c.handler = h
	c.direct.Init(o, c, size)
	return &c.direct
}

// The rest make it core.Work.

func (c *call[A, R]) Job() *core.Job                { return c.direct.Job() }
func (c *call[A, R]) Direct() *core.DirectCall      { return &c.direct }
func (c *call[A, R]) Abandon(reason *failure.Error) { c.direct.Fail(reason) }

func (c *call[A, R]) Run() {
	wantsAnswer := c.direct.WantsAnswer()
	if wantsAnswer && c.direct.DropIfUnwanted(c.handler.member.verb) {
		return
	}
	job := c.direct.Job()
	handle := c.handler.direct.(func(any, context.Context, A) (R, error))
	state := c.handler.receiver(job.Object().State())
	var result R
	var err error
	if job.IsIntercepted() {
		result, err = handleIntercepted(job, c.handler.member, handle, state, c.args)
	} else {
		result, err = handle(state, job, c.args)
	}
	if err == nil && wantsAnswer {
		c.result = result
		err = c.checkResult()
	}
	if err != nil {
		c.direct.Fail(failure.OfHandler(err))
	} else if wantsAnswer {
		c.direct.Answer(&c.result)
	}
}

// checkResult refuses a result that a remote caller could not be sent.
func (c *call[A, R]) checkResult() error {
	limits := c.direct.Job().Object().Executable().Limits()
	if _, fits := c.handler.member.plainResult.Check(unsafe.Pointer(&c.result), limits.MessageSize, limits.Nesting); fits {
		return nil
	}
	return c.direct.CheckResult(&c.result)
}
