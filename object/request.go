package object

import (
	"errors"
	"strings"
	"sync/atomic"

	"github.com/bondkqml/bond/kqml"
)

// A Request is a message that an object has received, and the way back to its
// sender. Its methods may be called from any goroutine, after the handler has
// returned too.
type Request struct {
	job job
	envelope
	link         *link // nil if the sender is local
	conversation atomic.Pointer[conversation]
	owed         atomic.Bool // counted in link.owed
}

// Message returns what was received.
func (r *Request) Message() kqml.Message { return r.message }

// Reply sends m back the way that the request came, and fills in its :sender,
// :receiver and :in-reply-to. It does not wait for a slow asker: if the link's
// queue stays full, the asker and the caller both get [ErrBusy].
func (r *Request) Reply(m kqml.Message) error {
	if m.IsZero() {
		return errors.New("cannot reply with the zero Message")
	}
	err := r.reply(verbOf(m.Verb()), m, nil)
	if errors.Is(err, ErrBusy) || errors.Is(err, ErrLimit) {
		r.Fail(err)
	}
	return err
}

// Fail answers with err, as if the handler had returned it. A request that is
// itself a reply or a failure is not answered.
func (r *Request) Fail(err error) { r.fail(handlerError(err)) }

func (r *Request) fail(reason *Error) {
	if r.isReply() {
		return
	}
	m := reason.Message()
	_ = r.reply(verbOf(m.Verb()), m, nil) // fails only if nobody is left to tell
}

// answer sends a result, if the sender wants one.
func (r *Request) answer(result any) error {
	switch {
	case !r.wantsReply():
		return nil
	case r.verb == verbRequest:
		return r.reply(verbReply, kqml.Message{}, result)
	}
	return r.reply(verbTell, kqml.Message{}, result)
}

var errConversationOver = ErrClosed.errorf("the conversation is over")

// reply sends m, or if m is zero a message with verb v and the given content.
func (r *Request) reply(v verb, m kqml.Message, content any) error {
	e, c := r.job.object.exe, r.conversation.Load()
	if c != nil && c.ended.Load() || r.job.is(jobFailed) {
		return errConversationOver
	}
	buf := e.scratch.Get().(*[]byte)
	defer e.recycle(buf)
	text, err := r.compose((*buf)[:0], v, m, content)
	if *buf = text; err != nil {
		return err
	}
	if v.isFailure() {
		r.job.flags.Or(jobAnswered | jobFailed)
	} else if err := e.checkSize(text); err != nil {
		return err
	} else {
		r.job.flags.Or(jobAnswered)
	}
	if r.link == nil {
		err = e.replyLocally(text)
	} else {
		err = r.link.reply(&r.job, text, v.isFailure())
	}
	switch last := v.isFailure() || v == verbEOS; {
	case last && c != nil:
		e.conversations.end(c)
	case last || err == nil && r.verb != verbStreamAll:
		r.settle()
	}
	return err
}

func (r *Request) compose(dst []byte, v verb, m kqml.Message, content any) (_ []byte, err error) {
	if dst = append(dst, '('); m.IsZero() {
		dst = append(dst, v.String()...)
	} else {
		dst = append(dst, m.Verb()...)
	}
	dst = appendParam(dst, kqml.Sender, r.job.object.name)
	dst = appendParam(dst, kqml.Receiver, r.sender.String())
	dst = appendParam(dst, kqml.InReplyTo, r.label.String())
	for key, value := range m.Params() {
		if !isAnyOf(key, kqml.Sender, kqml.Receiver, kqml.InReplyTo) {
			dst = appendParam(dst, key, value.String())
		}
	}
	if content != nil {
		if dst, err = kqml.Append(append(dst, " :content "...), content); err != nil {
			return dst, ErrFailed.errorf("%s cannot write its answer: %v", r.job.object.name, err)
		}
	}
	return append(dst, ")\n"...), nil
}

func isAnyOf(key string, keys ...string) bool {
	for _, k := range keys {
		if strings.EqualFold(key, k) {
			return true
		}
	}
	return false
}

// settle notes that the sender is owed nothing more.
func (r *Request) settle() {
	if r.owed.Load() && r.owed.Swap(false) && r.link.owed.Add(-1) == 0 {
		nudge(r.link.caughtUp)
	}
}

func (r *Request) run() {
	if err := r.job.object.class.dispatch(r); err != nil {
		r.handlerFailed(handlerError(err))
	}
	r.leaveBacklog()
}

func (r *Request) abandon(reason *Error) {
	r.handlerFailed(reason)
	r.leaveBacklog()
}

// handlerFailed tells the sender, unless it has had its one answer.
func (r *Request) handlerFailed(reason *Error) {
	if r.isReply() || r.job.is(jobAnswered) && r.conversation.Load() == nil && !r.owed.Load() {
		r.job.object.exe.log.Debug("a handler failed with nobody to tell", "object", r.job.object.name, "error", reason)
		return
	}
	r.fail(reason)
}

func (r *Request) leaveBacklog() {
	if r.link != nil && r.job.flags.Or(jobReleased)&jobReleased == 0 {
		r.link.handled(int(r.job.size))
	}
}

func (r *Request) caller() *Shadow {
	e, name := r.job.object.exe, r.sender.Text()
	if r.link == nil {
		return e.shadowByName(name, nil)
	}
	return r.link.shadow(name)
}
