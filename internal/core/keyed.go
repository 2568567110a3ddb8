package core

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/kqml"
)

// This file carries out a request with an idempotency key once, with the help of package once.
//
// A durable object notes the key and the answer in the handler's own turn, so they are stored or undone
// with its state. Where the answer comes after that turn, and for any other object, the key is also in
// the executable's memory, where repeats can wait for it.

// A keyUse follows one keyed request until it is answered.
type keyUse struct {
	key    once.Key
	ledger once.Ledger // This is nil if the key is only in memory.

	mu        sync.Mutex
	answer    string // This is the first one, as it is remembered.
	isBusy    bool   // That answer is busy, which is never remembered.
	hasFailed bool   // The handler has failed, as opposed to refusing.
	isNoted   bool   // The answer is in the ledger, or came from there or from memory.
	committed bool   // The handler has committed half-way.
	entry     *once.Entry[*Request]
	ended     bool
}

// ledger returns nil unless o is durable.
func (o *Object) ledger() once.Ledger {
	if o.turns() == nil {
		return nil
	}
	return o.storedState().keeper.Ledger()
}

// heedsKey is false for a message that has no single answer to remember, or that nobody may send.
func (r *Request) heedsKey() bool {
	if r.job.object.class == lookupRelayClass { // The key is for the object that it relays to.
		return false
	}
	v := r.env.Verb
	hasManyAnswers := v == envelope.Subscribe || v.IsStream()
	return !r.env.IsReply() && !hasManyAnswers && (!r.IsGuarded() || r.Principal() != nil)
}

// runKeyed is [Request.dispatch] for a request whose key counts.
func (r *Request) runKeyed() {
	o := r.job.object
	identity := ""
	if p := r.Principal(); p != nil {
		identity = p.Name()
	}
	key, reason := once.KeyOf(&r.env, identity)
	if reason != nil {
		r.failBeforeHandler(reason)
		return
	}
	use := &keyUse{key: key}
	if !r.env.Verb.Reads() { // A read stores nothing.
		use.ledger = o.ledger()
	}
	r.key = use
	if r.isRepeat() {
		return
	}
	if use.ledger == nil {
		use.remember(o)
	}
	r.dispatch()
	r.noteOutcome()
}

// isRepeat reports whether the request has been dealt with, and is not to be carried out.
func (r *Request) isRepeat() bool {
	o := r.job.object
	use := r.key
	known, answer, refusal := o.exe.keys.Recall(o.name, use.key, r)
	if !known {
		answer, refusal = use.judge(r)
	}
	switch {
	case answer != "":
		r.repeatAnswer(answer, true)
	case refusal == once.ErrReused || refusal == once.ErrOutOfOrder:
		r.failBeforeHandler(refusal)
	case refusal != nil:
		r.fail(refusal) // The first message may well have run.
	}
	return known || answer != "" || refusal != nil
}

// judge is [once.Judge] for a key that is not in memory.
func (u *keyUse) judge(r *Request) (answer string, refusal *failure.Error) {
	var life time.Duration
	if u.ledger != nil {
		note, err := u.ledger.Note(&r.job, u.key.ID)
		if err != nil {
			return "", failure.OfHandler(err)
		}
		if answer, refusal = once.Judge(u.key, note); answer != "" || refusal != nil || note.Stage == once.Freed {
			return answer, refusal
		}
		life = u.ledger.KeyLife()
	}
	if u.key.Age != 0 && u.key.Age >= life && !r.env.Verb.Reads() {
		return "", once.ErrForgotten
	}
	return "", nil
}

// repeatAnswer gives a repeat the answer that the first message had.
func (r *Request) repeatAnswer(answer string, isRemembered bool) {
	use := r.key
	use.mu.Lock()
	use.isNoted = isRemembered
	use.hasFailed = !isRemembered
	use.mu.Unlock()
	m, err := kqml.ParseMessage(answer)
	if err != nil {
		r.fail(failure.Failed.Errorf("the answer that %s has for this key cannot be read: %v", r.job.object.name, err))
		return
	}
	if r.env.WantsReply() {
		_ = r.Reply(m) // The asker is told of any failure.
	}
}

// remember puts the key into the executable's memory, unless it is there. The caller holds u.mu, or is
// alone with u.
func (u *keyUse) remember(o *Object) {
	if u.entry == nil {
		var evicted []*Request
		u.entry, evicted = o.exe.keys.Begin(o.name, u.key)
		failRepeats(evicted)
	}
}

func failRepeats(repeats []*Request) {
	for _, r := range repeats {
		r.fail(once.ErrBegun)
	}
}

func (u *keyUse) note(stage once.Stage, answer string) {
	u.ledger.SetNote(u.key.ID, once.Note{Stage: stage, Content: u.key.Content, Number: u.key.Number, Answer: answer})
}

// noteAnswer is told of each answer as it is given, before any wait for the disk.
func (u *keyUse) noteAnswer(v envelope.Verb, m kqml.Message, content any) {
	text, err := new(envelope.Envelope).AppendReply(make([]byte, 0, 64), "", v, m, content)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.answer == "" && err == nil {
		u.answer = strings.TrimSpace(string(text))
		u.isBusy = v == envelope.Error && m.Get(kqml.Code).Is(string(failure.Busy))
	}
}

func (u *keyUse) noteFailure() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.hasFailed = true
}

// noteCommit is called before the handler commits half-way, and the function that it returns afterwards.
func (u *keyUse) noteCommit(o *Object) (succeeded func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ledger != nil {
		u.note(once.Begun, "")
		u.remember(o)
	}
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.committed = true
	}
}

// noteOutcome is called when the handler has returned, and its turn is still open.
func (r *Request) noteOutcome() {
	u := r.key
	isForwarded := r.job.is(jobForwarded)
	sendsNoAnswer := isForwarded || !r.env.WantsReply() && !r.job.is(jobFailed)
	u.mu.Lock()
	if u.answer == "" && sendsNoAnswer {
		u.answer = once.EmptyAnswer
		if isForwarded { // Its answer goes straight to the asker.
			u.answer = once.ErrBegun.Message().String()
		}
	}
	switch {
	case u.ledger == nil || r.job.is(jobNotRun) || u.isBusy:
	case u.answer == "":
		u.note(once.Begun, "")
		u.remember(r.job.object)
	default:
		u.note(once.Answered, u.answer)
		u.isNoted = true
	}
	answer := u.answer
	u.mu.Unlock()

	if sendsNoAnswer {
		u.end(r.job.object, answer, u.ledger == nil)
	}
}

// end takes the key out of those that wait for an answer, and gives that to any repeats.
func (u *keyUse) end(o *Object, answer string, keepInMemory bool) {
	u.mu.Lock()
	entry := u.entry
	u.entry = nil
	u.mu.Unlock()
	if entry == nil {
		return
	}
	kept := ""
	if keepInMemory {
		kept = answer
	}
	waiters, evicted := o.exe.keys.End(entry, kept)
	failRepeats(evicted)
	for _, repeat := range waiters {
		repeat.repeatAnswer(answer, keepInMemory)
	}
}

// finishKey is called as the answer to a keyed request leaves. It returns the text to send.
func (r *Request) finishKey(v envelope.Verb, text []byte) []byte {
	u := r.key
	u.mu.Lock()
	isFirst := !u.ended
	u.ended = true
	isRemembered := u.isRemembered(r, v)
	isAnsweredLate := u.entry != nil && u.ledger != nil && (!u.isNoted || r.job.is(jobRetracted))
	isFreed := u.isBusy && !u.committed
	answer := u.answer
	u.mu.Unlock()
	if !isFirst {
		return text
	}
	if r.job.is(jobRetracted) {
		answer = withoutAddress(text)
	}

	o := r.job.object
	u.end(o, answer, isRemembered)
	switch {
	case isAnsweredLate && isRemembered:
		u.noteLater(o, once.Answered, answer)
	case isAnsweredLate && isFreed:
		u.noteLater(o, once.Freed, "")
	}
	if !u.key.IsPost() {
		return text
	}
	return u.markPost(v, text, isRemembered)
}

// isRemembered reports whether a repeat will get the answer that is leaving. The caller holds u.mu.
func (u *keyUse) isRemembered(r *Request, v envelope.Verb) bool {
	switch {
	case u.isBusy || r.job.is(jobNotRun):
		return false
	case r.job.is(jobRetracted): // The turn was undone, or not stored.
		return u.committed
	case u.entry == nil:
		return u.isNoted
	case u.ledger == nil && u.key.IsPost() && v.IsFailure(): // A post is sent again after a failure.
		return !u.hasFailed
	}
	return true
}

func withoutAddress(text []byte) string {
	m, _ := kqml.ParseMessage(string(text)) // It has just been composed.
	for _, key := range []string{kqml.Sender, kqml.Receiver, kqml.InReplyTo} {
		m = m.With(key, kqml.Value{})
	}
	return m.String()
}

// noteLater stores how a key that was noted as begun has ended, in a turn of its own. If the executable
// dies first, the key stays begun.
func (u *keyUse) noteLater(o *Object, stage once.Stage, answer string) {
	o.later(&internalJob{do: func(ctx context.Context) {
		now, err := u.ledger.Note(ctx, u.key.ID)
		if err == nil && now.Stage == once.Begun && now.Number == u.key.Number {
			u.note(stage, answer)
		}
	}})
}

// markPost tells an outbox what it needs to know of an answer.
func (u *keyUse) markPost(v envelope.Verb, text []byte, isRemembered bool) []byte {
	marked := slices.Clone(bytes.TrimSuffix(text, []byte(")\n")))
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case !v.IsFailure() && u.ledger != nil:
		marked = envelope.AppendParam(marked, once.StoredParam, "t")
	case v.IsFailure() && isRemembered:
		marked = envelope.AppendParam(marked, once.FinalParam, "t")
	case v.IsFailure() && u.hasFailed:
		marked = envelope.AppendParam(marked, once.UndoneParam, "t")
	}
	return append(marked, ")\n"...)
}
