package object

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/kqml"
)

// A Request is a message that an object has received, and the way back to its
// sender. Its methods may be called from any goroutine, after the handler has
// returned too.
type Request struct {
	job job
	envelope
	link         *Link    // nil if the sender is local
	behalf       *Request // if a local sender has only that one's rights
	conversation atomic.Pointer[conversation]
}

// Message returns what was received.
func (r *Request) Message() kqml.Message { return r.signed() }

// Verb returns the message's performative, as it was spelled.
func (r *Request) Verb() string { return r.message.Verb() }

// Content returns the message's :content, without looking for it again.
func (r *Request) Content() kqml.Value { return r.content }

// Addressed reports whether the message has a :receiver.
func (r *Request) Addressed() bool { return r.addressed }

// Link returns the link that the request came by, or nil if it is local.
func (r *Request) Link() *Link { return r.link }

// Label returns the :reply-with that replies will quote, if any.
func (r *Request) Label() kqml.Value { return r.label }

// Sender returns the :sender that the request claims, if any.
func (r *Request) Sender() kqml.Value { return r.sender }

// Reply sends m back the way that the request came. It sets :sender, :receiver
// and, if m has none, :in-reply-to. It does not wait for a slow asker: if the link's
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

// streamAhead is how far a stream may run ahead of its link.
const streamAhead = 1 << 20

// Stream is [Request.Reply] for a goroutine that has many replies to send: it
// first waits, until ctx ends, while the asker's link is behind.
func (r *Request) Stream(ctx context.Context, m kqml.Message) error {
	if l := r.link; l != nil {
		if err := l.out.awaitRoomUntil(ctx, min(streamAhead, l.exe.limits.Queue)); err != nil {
			return err
		}
	}
	return r.Reply(m)
}

// unwrap makes a standby stand for the query inside it, and returns the name of
// its operation. The label, which will be the handle, is never left empty.
func (r *Request) unwrap() kqml.Value {
	if query, err := r.content.Message(); err == nil && r.verb == verbStandby && query.Is(kqml.StreamAll) {
		r.content, r.ontology = query.Content(), cmp.Or(query.Get(kqml.Ontology), r.ontology)
		r.label = cmp.Or(r.label, query.Get(kqml.ReplyWith))
	}
	if r.label.IsZero() {
		r.label = kqml.Word("stream-" + fold(rand.Text()[:8]))
	}
	return r.content.At(0)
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
	if k := r.job.object.keeping(); k != nil && k.durable {
		return k.replyWhenStored(r, v, text)
	}
	return r.deliver(v, text)
}

// deliver sends the text of a reply whose verb is v.
func (r *Request) deliver(v verb, text []byte) (err error) {
	e, c := r.job.object.exe, r.conversation.Load()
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
	var label kqml.Value
	others := make([][2]string, 0, 4) // so that a long message is scanned once
	for key, value := range m.Params() {
		if strings.EqualFold(key, kqml.InReplyTo) {
			label = cmp.Or(label, value)
		} else if !isAnyOf(key, kqml.Sender, kqml.Receiver) {
			others = append(others, [2]string{key, value.String()})
		}
	}
	dst = appendParam(dst, kqml.InReplyTo, cmp.Or(label, r.label).String())
	for _, param := range others {
		dst = appendParam(dst, param[0], param[1])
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
	if r.job.is(jobOwed) && r.job.flags.And(^jobOwed)&jobOwed != 0 && r.link.owed.Add(-1) == 0 {
		blocking.Nudge(r.link.caughtUp)
	}
}

func (r *Request) run() {
	if err := r.job.object.class.dispatch(r); err != nil {
		r.handlerFailed(handlerError(err))
	}
	r.leaveBacklog()
}

func (r *Request) abandon(reason *Error) {
	if reason.Code == ErrBusy {
		r.link.noteRefusal()
	}
	r.handlerFailed(reason)
	r.leaveBacklog()
}

// handlerFailed tells the sender, unless it has had its one answer.
func (r *Request) handlerFailed(reason *Error) {
	if r.isReply() || r.job.is(jobAnswered) && r.conversation.Load() == nil && !r.job.is(jobOwed) {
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
	return r.link.senderShadow(name)
}
