package object

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/kqml"
)

// An errand is a relayed question whose answers have not all come back. It is
// kept so that either end learns when the other one's link breaks.
type errand struct {
	errandKey
	inner    errandKey // of the query in a standby, if that has a label of its own
	from     *Link
	question envelope // only its verb, sender and label
	sent     address
	stays    bool // more than one reply may come
	owed     bool // counted in from.owed
	expires  time.Duration
}

type errandKey struct {
	to           *Link
	asker, label string // folded, as they were sent
}

const errandCost = 1 << 10

// errands is the table of an executable's errands.
type errands struct {
	exe *Executable

	mu     sync.Mutex
	byKey  map[errandKey][]*errand // oldest first
	byLink map[*Link]map[*errand]struct{}
	sweep  *time.Timer // runs while there are any
}

// follow notes a message that is about to be relayed. It returns nil if no
// answer is due.
func (t *errands) follow(from, to *Link, env *envelope, sent address) (*errand, error) {
	e := t.exe
	if env.verb == verbDiscard {
		if done := t.oldest(errandKey{to, fold(sent.sender), fold(env.inReplyTo.String())}); done != nil {
			t.end(done)
		}
	}
	if env.isReply() || !env.wantsReply() || len(env.label.String())+len(sent.receiver)+len(sent.sender) > errandCost/2 {
		return nil, nil
	}
	label := env.label.Clone()
	r := &errand{
		errandKey: errandKey{to, fold(kqml.Word(sent.sender).Clone().String()), fold(label.String())},
		from:      from,
		question:  envelope{verb: env.verb, sender: env.sender.Clone(), label: label},
		sent:      address{kqml.Word(sent.sender).Clone().String(), kqml.Word(sent.receiver).Clone().String()},
		stays:     env.verb == verbSubscribe || env.verb.isStream(),
		owed:      to.Peer() != "" && env.verb.isDemand(),
		expires:   e.now() + e.limits.Wait,
	}
	if env.verb == verbStandby {
		if inner := fold(env.content.Get(kqml.ReplyWith).Clone().String()); inner != r.label && inner != "" && len(inner) < errandCost/4 {
			r.inner = errandKey{to, r.asker, inner}
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case to.broken.Load():
		return nil, to.brokenError()
	case isClosed(from.closed):
		return nil, nil
	case r.stays && len(t.byLink[from]) >= e.limits.Subscriptions:
		return nil, ErrLimit.errorf("too many subscriptions: the limit for one link is %d", e.limits.Subscriptions)
	case !e.memory.reserve(errandCost):
		return nil, e.memory.refusal()
	}
	if t.byKey = with(t.byKey, r.errandKey, append(t.byKey[r.errandKey], r)); r.inner.to != nil {
		t.byKey[r.inner] = append(t.byKey[r.inner], r)
	}
	for _, l := range []*Link{from, to} {
		t.byLink = with(t.byLink, l, with(t.byLink[l], r, struct{}{}))
	}
	if to.errands.Add(1); r.owed {
		from.owed.Add(1)
	}
	if t.sweep == nil {
		t.sweep = time.AfterFunc(e.limits.Wait, t.expire)
	}
	return r, nil
}

func (t *errands) oldest(key errandKey) *errand {
	t.mu.Lock()
	defer t.mu.Unlock()
	if found := t.byKey[key]; len(found) > 0 {
		return found[0]
	}
	return nil
}

// bringBack relays a message that came by l if it answers an errand.
func (t *errands) bringBack(l *Link, env *envelope, was address) bool {
	r := t.oldest(errandKey{l, fold(was.receiver), fold(env.inReplyTo.String())})
	if r == nil {
		return false
	}
	l.carry(t.exe.ctx, env, was, address{l.returnAddress(env.sender, r.from), r.question.sender.String()}, r.from)
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.stays = r.stays || env.verb == verbReady; !r.stays || env.verb.isFailure() || env.verb == verbEOS {
		t.endLocked(r)
	} else if r.question.verb != verbStreamAll {
		r.settle()
	}
	return true
}

func (r *errand) settle() {
	if r.owed && r.from.owed.Add(-1) == 0 {
		blocking.Nudge(r.from.caughtUp)
	}
	r.owed = false
}

// end reports whether r was still open.
func (t *errands) end(r *errand) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.endLocked(r)
}

func (t *errands) unfile(key errandKey, r *errand) bool {
	same := t.byKey[key]
	switch i := slices.Index(same, r); {
	case i < 0:
		return false
	case len(same) == 1:
		delete(t.byKey, key)
	default:
		same[i], same[0] = same[0], nil
		t.byKey[key] = same[1:]
	}
	return true
}

func (t *errands) endLocked(r *errand) bool {
	if !t.unfile(r.errandKey, r) {
		return false
	}
	t.unfile(r.inner, r)
	for _, l := range []*Link{r.from, r.to} {
		if delete(t.byLink[l], r); len(t.byLink[l]) == 0 {
			delete(t.byLink, l)
		}
	}
	r.to.errands.Add(-1)
	r.settle()
	t.exe.memory.release(errandCost)
	if len(t.byKey) == 0 && t.sweep != nil {
		t.sweep.Stop()
		t.sweep = nil
	}
	return true
}

// expire forgets old questions. An answer that comes later still goes by name.
func (t *errands) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.exe.now()
	for _, r := range slices.Concat(slices.Collect(maps.Values(t.byKey))...) {
		if !r.stays && r.expires <= now {
			t.endLocked(r)
		}
	}
	if t.sweep != nil {
		t.sweep.Reset(t.exe.limits.Wait)
	}
}

// endWhere ends those of l's errands for which pick holds, and returns them.
func (t *errands) endWhere(l *Link, pick func(*errand) bool) (ended []*errand) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for r := range t.byLink[l] {
		if pick(r) {
			ended = append(ended, r)
		}
	}
	for _, r := range ended {
		r.from.backlog.Add(1) // keeps a lingering link open until the caller has told it
		t.endLocked(r)
	}
	return ended
}

// failTo tells those whose questions went down l that it is broken.
func (t *errands) failTo(l *Link) {
	for _, r := range t.endWhere(l, func(r *errand) bool { return r.to == l }) {
		newRequest(t.exe.spokesman(), r.from, &r.question).fail(l.brokenError())
		r.from.handled(1)
	}
}

// discardFrom ends the subscriptions and streams that l, now closed, asked for. A Bond object may
// have kept any other question too.
func (t *errands) discardFrom(l *Link) {
	for _, r := range t.endWhere(l, func(r *errand) bool { return r.from == l }) {
		if r.stays || r.to.Peer() != "" {
			m := kqml.NewMessage(kqml.Discard, kqml.Value{}).With(kqml.InReplyTo, r.question.label)
			r.to.force(appendReaddressed(nil, m, address{}, r.sent))
		}
		l.handled(1)
	}
}
