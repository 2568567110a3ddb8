package routing

import (
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// A Question has been relayed, and its answers have not all come back. It is kept so that either end
// learns when the other one's link breaks. Its exported fields do not change.
type Question[L any] struct {
	From, To *End[L]
	Asked    envelope.Envelope // This has only the verb, the sender and the label.
	Sent     envelope.Address

	key      key[L]
	inner    key[L] // This is the key of the query in a standby, if that has a label of its own.
	stays    bool   // More than one reply may come.
	owed     bool   // The asker's link stays open for it.
	answered bool   // Its last answer is being passed on.
	expires  time.Time
	cost     int
}

type key[L any] struct {
	to           *End[L]
	asker, label string // These are as they were sent, but folded.
}

func keyOf[L any](to *End[L], asker string, label kqml.Value) key[L] {
	return key[L]{to, fold.Case(asker), fold.Case(label.String())}
}

const (
	// questionCost is charged to the memory budget for each, with the text beyond shortText.
	questionCost = 1 << 10
	shortText    = questionCost / 2

	// longestText bounds a question's label and address together. A longer one is not followed.
	longestText = shortText + 2*maxReturnAddress
)

// Follow notes a message that is about to be relayed with a new address. It returns nil if no answer
// is due.
func (t *Table[O, L]) Follow(from, to *End[L], env *envelope.Envelope, sent envelope.Address) (*Question[L], error) {
	if env.Verb == envelope.Discard {
		if done := t.Oldest(to, sent.Sender, env.InReplyTo); done != nil {
			t.End(done)
		}
	}
	text := len(env.Label.String()) + len(sent.Receiver) + len(sent.Sender)
	if env.IsReply() || !env.WantsReply() || text > longestText {
		return nil, nil
	}
	q := newQuestion(from, to, env, sent)
	q.cost = questionCost + 2*max(0, text-shortText)
	q.expires = time.Now().Add(t.config.Wait)

	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case to.Wire.IsBroken():
		return nil, to.Wire.BrokenError()
	case from.Wire.IsClosed():
		return nil, nil
	case q.stays && len(from.questions) >= t.config.Subscriptions:
		return nil, failure.Limit.Errorf("too many subscriptions: the limit for one link is %d", t.config.Subscriptions)
	case !t.config.Memory.Reserve(q.cost):
		return nil, failure.NoMemory(t.config.Memory.Limit())
	}
	t.add(q)
	return q, nil
}

// newQuestion copies what it keeps, so as not to hold on to a link's read buffer.
func newQuestion[L any](from, to *End[L], env *envelope.Envelope, sent envelope.Address) *Question[L] {
	q := &Question[L]{
		From:  from,
		To:    to,
		Asked: envelope.Envelope{Verb: env.Verb, Sender: env.Sender.Clone(), Label: env.Label.Clone()},
		Sent: envelope.Address{
			Sender:   kqml.Word(sent.Sender).Clone().String(),
			Receiver: kqml.Word(sent.Receiver).Clone().String(),
		},
		stays: env.Verb == envelope.Subscribe || env.Verb.IsStream(),
		owed:  to.Wire.Peer() != "" && env.Verb.IsDemand(),
	}
	q.key = keyOf(to, q.Sent.Sender, q.Asked.Label)
	if env.Verb == envelope.Standby {
		inner := keyOf(to, q.Sent.Sender, env.Content.Get(kqml.ReplyWith).Clone())
		if inner != q.key && inner.label != "" && len(inner.label) < questionCost/4 {
			q.inner = inner
		}
	}
	return q
}

func (t *Table[O, L]) add(q *Question[L]) {
	t.byKey[q.key] = append(t.byKey[q.key], q)
	if q.inner.to != nil {
		t.byKey[q.inner] = append(t.byKey[q.inner], q)
	}
	for _, end := range []*End[L]{q.From, q.To} {
		if end.questions == nil {
			end.questions = map[*Question[L]]struct{}{}
		}
		end.questions[q] = struct{}{}
	}
	q.To.unanswered.Add(1)
	if q.owed {
		q.From.Wire.Owe()
	}
	if t.sweep == nil {
		t.sweep = time.AfterFunc(t.config.Wait, t.expire)
	}
}

// Oldest returns the oldest open question that went down a link with that sender and label, or nil.
func (t *Table[O, L]) Oldest(to *End[L], sender string, label kqml.Value) *Question[L] {
	k := keyOf(to, sender, label)
	t.mu.Lock()
	defer t.mu.Unlock()
	if found := t.byKey[k]; len(found) > 0 {
		return found[0]
	}
	return nil
}

// Match returns the question that a message answers, or nil. If that is the last answer, a break of
// the link no longer fails the question. Pass the answer on, and then call Answered.
func (t *Table[O, L]) Match(by *End[L], receiver string, answer *envelope.Envelope) *Question[L] {
	k := keyOf(by, receiver, answer.InReplyTo)
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.byKey[k]
	if len(found) == 0 {
		return nil
	}
	q := found[0]
	q.stays = q.stays || answer.Verb == envelope.Ready
	q.answered = !q.stays || answer.Verb.IsFailure() || answer.Verb == envelope.EOS
	return q
}

// Answered says that the answer which was matched has been passed on.
func (t *Table[O, L]) Answered(q *Question[L]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q.answered {
		t.remove(q)
	} else if q.Asked.Verb != envelope.StreamAll {
		q.settle()
	}
}

func (q *Question[L]) settle() {
	if q.owed {
		q.From.Wire.Settle()
	}
	q.owed = false
}

// End forgets a question, and reports whether it was still open.
func (t *Table[O, L]) End(q *Question[L]) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.remove(q)
}

func (t *Table[O, L]) remove(q *Question[L]) bool {
	if !t.removeKey(q.key, q) {
		return false
	}
	t.removeKey(q.inner, q)
	for _, end := range []*End[L]{q.From, q.To} {
		delete(end.questions, q)
		if len(end.questions) == 0 {
			end.questions = nil // A map keeps the room that it has once had.
		}
	}
	q.To.unanswered.Add(-1)
	q.settle()
	t.config.Memory.Release(q.cost)
	if len(t.byKey) == 0 && t.sweep != nil {
		t.sweep.Stop()
		t.sweep = nil
	}
	return true
}

func (t *Table[O, L]) removeKey(k key[L], q *Question[L]) bool {
	same := t.byKey[k]
	switch i := slices.Index(same, q); {
	case i < 0:
		return false
	case len(same) == 1:
		delete(t.byKey, k)
	default:
		same[i] = same[0]
		same[0] = nil
		t.byKey[k] = same[1:]
	}
	return true
}

// expire forgets old questions. An answer that comes later still goes by name.
func (t *Table[O, L]) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for _, q := range slices.Concat(slices.Collect(maps.Values(t.byKey))...) {
		if !q.stays && !q.expires.After(now) {
			t.remove(q)
		}
	}
	if t.sweep != nil {
		t.sweep.Reset(t.config.Wait)
	}
}

// Broken ends the questions that went down a link which has broken, and has their askers told.
func (t *Table[O, L]) Broken(link *End[L], tellAsker func(*Question[L])) {
	isLost := func(q *Question[L]) bool {
		if q.To != link || q.answered {
			return false
		}
		link.givenUp.Store(true) // The reader must see this as soon as it misses the question.
		return true
	}
	t.endWhere(link, isLost, tellAsker)
}

// Closed ends the questions that came by a link which has closed. It has those discarded that the
// other side may be keeping: subscriptions and streams, and any that went to a Bond executable.
func (t *Table[O, L]) Closed(link *End[L], discard func(*Question[L])) {
	cameByIt := func(q *Question[L]) bool { return q.From == link }
	t.endWhere(link, cameByIt, func(q *Question[L]) {
		if q.stays || q.To.Wire.Peer() != "" {
			discard(q)
		}
	})
}

// endWhere ends those of a link's questions for which pick holds, and calls tell outside the mutex.
func (t *Table[O, L]) endWhere(link *End[L], pick func(*Question[L]) bool, tell func(*Question[L])) {
	var ended []*Question[L]
	t.mu.Lock()
	for q := range link.questions {
		if pick(q) {
			ended = append(ended, q)
		}
	}
	for _, q := range ended {
		q.From.Wire.AddBacklog(1) // This keeps a lingering link open until it has been told.
		t.remove(q)
	}
	t.mu.Unlock()

	for _, q := range ended {
		tell(q)
		q.From.Wire.RemoveBacklog(1)
	}
}
