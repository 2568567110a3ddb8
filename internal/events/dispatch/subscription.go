package dispatch

import (
	"math"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// MaxSubscriptions lets those of one client be handed over in one message.
const MaxSubscriptions = 1000

// maxWaiting bounds a client's unanswered calls for one subscription.
const maxWaiting = 16

type subscription struct {
	session *session
	group   *group
	filter  *rule.Filter // filter is as this client wrote it.
	started bool
	since   time.Time // since is when it started, or a little earlier. It is zero if that is not known.
	// streams is keyed by origin. Any other stream is wanted from its beginning.
	streams table[string, *stream]
	waiting []func(error)
}

// A SubscriptionState is a subscription as it is stored or handed over.
type SubscriptionState struct {
	Client, Group, Filter string
	Started               bool
	Since                 int64    `kqml:",omitempty"` // Since is Unix time in nanoseconds.
	Cursors               []Cursor `kqml:",omitempty"`
}

func (sub *subscription) state() SubscriptionState {
	state := SubscriptionState{
		Client:  sub.session.Client,
		Group:   sub.group.Group,
		Filter:  sub.filter.String(),
		Started: sub.started,
	}
	if !sub.since.IsZero() {
		state.Since = sub.since.UnixNano()
	}
	state.Cursors = make([]Cursor, 0, sub.streams.len())
	for st := range sub.streams.all() {
		state.Cursors = append(state.Cursors, st.Cursor)
	}
	return state
}

// weight is about the bytes that it holds. A compiled filter is many times its text.
func (sub *subscription) weight() int {
	if sub.filter == sub.group.filter {
		return 512
	}
	return 512 + 32*len(sub.filter.String())
}

// subscribed bounds the weight of all subscriptions at a node.
func (l Limits) subscribed() int {
	const least, perClient = 1 << 20, 2 << 10
	clients := min(l.Clients, math.MaxInt/perClient) // The product must not overflow.
	return max(least, clients*perClient)
}

func (sub *subscription) active() bool { return sub.started && sub.session.here() }

func (sub *subscription) answer(err error) {
	answer(sub.waiting, err)
	sub.waiting = nil
}

func answer(waiting []func(error), err error) {
	for _, done := range waiting {
		done(err)
	}
}

// Subscribe adds a subscription, unless the client has one like it. If it returns
// nil, done is called, in this step or a later one, when that is in force or the
// client has left. It must not call the node.
func (n *Node) Subscribe(client string, move int64, f *rule.Filter, done func(error)) error {
	defer n.step()()
	s, err := n.present(client, move)
	if err != nil {
		return err
	}
	sub := s.find(f)
	switch {
	case sub != nil && len(sub.waiting) >= maxWaiting:
		return fault.Errorf(object.ErrBusy, "this subscription is still being made")
	case sub == nil && s.subs.len() >= MaxSubscriptions:
		return fault.Errorf(object.ErrLimit, "too many subscriptions: the limit for one client is %d", MaxSubscriptions)
	case sub == nil && n.subscribed >= n.limits.subscribed():
		return fault.Errorf(object.ErrLimit, "too many subscriptions: the limit for %s is %d bytes of them; raise clients", n.self.name, n.limits.subscribed())
	case sub == nil:
		g, err := n.groupFor(f)
		if err != nil {
			return err
		}
		sub = n.subscribe(s, g, f)
	}
	sub.waiting = append(sub.waiting, done)
	if sub.started || sub.group.ready {
		n.start(sub)
	}
	return nil
}

func (s *session) find(f *rule.Filter) *subscription {
	if sub := s.subs.get(groupOf(f)); sub != nil && sub.group.filter.Key() == f.Key() {
		return sub
	}
	return nil
}

func (n *Node) subscribe(s *session, g *group, filter *rule.Filter) *subscription {
	if filter.String() == g.filter.String() {
		filter = g.filter
	}
	sub := &subscription{session: s, group: g, filter: filter}
	n.subscribed += sub.weight()
	s.subs.put(g.Group, sub)
	s.groupBits |= groupBit(g.Group)
	g.subs.put(s, sub)
	n.markChanged(sub)
	n.updateMembership(g)
	return sub
}

// start puts a subscription in force, if it is not yet, from the heads known now.
// It starts past all in the client's clock too, or an event on its way could come
// twice, or after one that it caused.
func (n *Node) start(sub *subscription) {
	s := sub.session
	g := sub.group
	if !s.here() {
		return
	}
	n.schedule(s)
	if !sub.started {
		sub.started = true
		sub.since = n.now
		s.forgetChecks()
		n.hearOf(sub)
		for h := range g.heads.all() {
			sub.stream(h.Origin).Position = h.Position
		}
		for _, t := range *n.clockOf(s) {
			if seq := t.coveredThrough(g.Group); seq > g.headOf(t.Origin).Seq {
				st := sub.stream(t.Origin)
				st.Late = st.Seq == 0
				st.Uncounted = n.isForgotten(t.Origin, st.Seq)
				st.Seq = seq
				st.Loose = true
			}
		}
		n.markChanged(sub)
	}
	n.relist(s)
	if waiting := sub.waiting; len(waiting) > 0 && n.catalog.covers(sub.filter) {
		sub.waiting = nil
		n.whenShared(false, func() { answer(waiting, nil) })
	}
	sub.answer(nil)
}

// filterOf spares the parsing of a filter that is written as its group's is.
func (n *Node) filterOf(state SubscriptionState) (*rule.Filter, error) {
	if g := n.groups.get(state.Group); g != nil && g.filter.String() == state.Filter {
		return g.filter, nil
	}
	return rule.Parse(state.Filter)
}

// resume adds a subscription that was stored or handed over.
func (n *Node) resume(s *session, state SubscriptionState, f *rule.Filter) {
	g := n.groups.get(state.Group)
	if g == nil {
		g = n.addGroup(state.Group, f)
	}
	sub := n.subscribe(s, g, f)
	sub.started = state.Started
	if state.Since > 0 {
		sub.since = time.Unix(0, state.Since)
	}
	for _, c := range state.Cursors {
		sub.stream(c.Origin).Cursor = c
	}
	n.recheckStreams(sub)
}

// recheckStreams has a subscription look for what it missed while it was not served here.
func (n *Node) recheckStreams(sub *subscription) {
	if sub.started {
		for h := range sub.group.heads.all() {
			st := sub.stream(h.Origin)
			st.urgent = true
			st.watch()
		}
	}
	if sub.started || sub.group.ready {
		n.start(sub)
	}
}

// Unsubscribe ends a subscription, if the client has one like it. Events that are
// in the backlog stay there.
func (n *Node) Unsubscribe(client string, move int64, f *rule.Filter) error {
	defer n.step()()
	s, err := n.present(client, move)
	if err == nil && s.find(f) != nil {
		n.unsubscribe(s.find(f))
	}
	return err
}

func (n *Node) unsubscribe(sub *subscription) {
	s := sub.session
	g := sub.group
	sub.answer(fault.Errorf(object.ErrClosed, "the subscription was ended"))
	for st := range sub.streams.all() {
		for _, p := range st.queue {
			s.held -= p.size()
		}
	}
	s.behind = slices.DeleteFunc(s.behind, func(st *stream) bool { return st.sub == sub })
	s.subs.remove(g.Group)
	g.subs.remove(s)
	n.subscribed -= sub.weight()
	n.noteIfIdle(s)
	n.markDeleted(sub)
	n.updateMembership(g)
	n.schedule(s)
	n.relist(s)
}
