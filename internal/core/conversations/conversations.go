// Package conversations holds the requests that stay open for many replies, such as subscriptions and
// streams, so that they can be steered, counted against limits, and ended with their link or object.
//
// It knows nothing of links or objects. An [Asker] stands for the one and a [Group] for the other,
// and the type parameter R is the request.
package conversations

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/lean"
	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// A Table is safe for concurrent use. Its mutex guards every asker, group and conversation too.
type Table[R any] struct {
	limit  int
	memory *budget.Budget
	mu     sync.Mutex

	// Local is the asker of the executable's own questions, which the limit does not apply to.
	Local Asker[R]
}

// NewTable returns one in which a link may hold limit conversations.
func NewTable[R any](limit int, memory *budget.Budget) *Table[R] {
	return &Table[R]{limit: limit, memory: memory}
}

// An Asker holds the conversations that came by one link. The zero value is ready to use.
type Asker[R any] struct {
	byLabel map[string][]*Conversation[R] // Behind one link, several agents may have chosen the same label.
	count   int
}

// A Group holds the conversations of one object. The zero value is ready to use.
type Group[R any] struct {
	open lean.Map[*Conversation[R], R]
}

// Ends are the two ends of a conversation, and its label.
type Ends[R any] struct {
	Asker  *Asker[R]
	Sender kqml.Value
	Object *Group[R]
	Label  kqml.Value
}

// An Opening describes a conversation that is to begin.
type Opening[R any] struct {
	Ends[R]
	Request R
	Size    int // This is charged to the memory budget.

	// Kept is where the request holds its conversation. It is set before anything can end that.
	Kept *atomic.Pointer[Conversation[R]]

	// Check refuses if the link or the object has gone. It is called under the table's mutex.
	Check func() error

	// OnEnd is called once, and must not block.
	OnEnd func()
}

// A Conversation is one open request.
type Conversation[R any] struct {
	asker    *Asker[R]
	group    *Group[R]
	sender   kqml.Value
	label    string // This is folded.
	place    int    // This is its index among those with its asker and label.
	size     int
	onEnd    func()
	afterEnd func()
	steer    atomic.Pointer[func(kqml.Message)]
	ended    atomic.Bool
}

// HasEnded reports whether no more replies may be sent.
func (c *Conversation[R]) HasEnded() bool { return c.ended.Load() }

// OnSteer has f called with each next or rest that quotes the conversation's label.
func (c *Conversation[R]) OnSteer(f func(kqml.Message)) { c.steer.Store(&f) }

// assured is how many small conversations a link may hold even when the budget is spent.
const assured = 8

// Begin opens a conversation, which replaces any earlier one with the same ends and label.
func (t *Table[R]) Begin(o Opening[R]) error {
	if !o.Label.IsZero() {
		for _, old := range t.find(o.Ends, false) {
			t.End(old)
		}
	}
	c := &Conversation[R]{
		asker:  o.Asker,
		group:  o.Object,
		sender: o.Sender,
		label:  fold.Case(o.Label.String()),
		size:   o.Size,
		onEnd:  o.OnEnd,
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if o.Kept.Load() != nil {
		return errors.New("the request is already kept")
	}
	if err := o.Check(); err != nil {
		return err
	}
	if err := t.makeRoom(c); err != nil {
		return err
	}
	if c.asker.byLabel == nil {
		c.asker.byLabel = map[string][]*Conversation[R]{}
	}
	c.place = len(c.asker.byLabel[c.label])
	c.asker.byLabel[c.label] = append(c.asker.byLabel[c.label], c)
	c.asker.count++
	c.group.open.Set(c, o.Request)
	o.Kept.Store(c)
	return nil
}

func (t *Table[R]) makeRoom(c *Conversation[R]) error {
	switch {
	case c.asker != &t.Local && c.asker.count >= t.limit:
		return failure.Limit.Errorf("too many subscriptions: the limit for one link is %d", t.limit)
	case c.asker.count < assured && c.size <= budget.Allowance/assured:
		t.memory.Force(c.size)
	case !t.memory.Reserve(c.size):
		return failure.NoMemory(t.memory.Limit())
	}
	return nil
}

// End ends a conversation, unless it has ended.
func (t *Table[R]) End(c *Conversation[R]) {
	if c.ended.Swap(true) {
		return
	}
	t.mu.Lock()
	c.asker.remove(c)
	c.group.open.Delete(c)
	c.place = -1
	afterEnd := c.afterEnd
	t.mu.Unlock()

	t.memory.Release(c.size)
	c.onEnd()
	if afterEnd != nil {
		afterEnd()
	}
}

func (a *Asker[R]) remove(c *Conversation[R]) {
	alike := a.byLabel[c.label]
	last := len(alike) - 1
	alike[last].place = c.place
	alike[c.place] = alike[last]
	a.byLabel[c.label] = slices.Delete(alike, last, last+1)
	if last == 0 {
		delete(a.byLabel, c.label)
	}
	a.count--
	if a.count == 0 {
		a.byLabel = nil // A map keeps the room that it has once had.
	}
}

// AfterEnd has f called once the conversation has ended, or at once if it has. A conversation has
// one such function, which must not block.
func (t *Table[R]) AfterEnd(c *Conversation[R], f func()) {
	t.mu.Lock()
	isOver := c.place < 0
	c.afterEnd = f
	t.mu.Unlock()
	if isOver {
		f()
	}
}

// Discard ends the conversations that a discard names, and reports whether there were any. One
// without a sender names those of any sender on its link.
func (t *Table[R]) Discard(named Ends[R]) bool {
	found := t.find(named, named.Sender.IsZero())
	for _, c := range found {
		t.End(c)
	}
	return len(found) > 0
}

// Steer is Discard for a next or a rest, which it gives to the functions of [Conversation.OnSteer].
func (t *Table[R]) Steer(named Ends[R], m kqml.Message) (taken bool) {
	for _, c := range t.find(named, named.Sender.IsZero()) {
		if f := c.steer.Load(); f != nil {
			(*f)(m)
			taken = true
		}
	}
	return taken
}

func (t *Table[R]) find(named Ends[R], anySender bool) (found []*Conversation[R]) {
	label := fold.Case(named.Label.String())
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range named.Asker.byLabel[label] {
		sameSender := anySender || c.sender.IsZero() || strings.EqualFold(c.sender.String(), named.Sender.String())
		if c.group == named.Object && sameSender {
			found = append(found, c)
		}
	}
	return found
}

// EndAll ends the conversations of one asker.
func (t *Table[R]) EndAll(a *Asker[R]) {
	t.mu.Lock()
	all := slices.Concat(slices.Collect(maps.Values(a.byLabel))...)
	t.mu.Unlock()
	for _, c := range all {
		t.End(c)
	}
}

// HasAny reports whether the asker has a conversation open.
func (t *Table[R]) HasAny(a *Asker[R]) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return a.count > 0
}

// Count returns how many conversations an object has open.
func (t *Table[R]) Count(g *Group[R]) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return g.open.Len()
}

// Requests returns the requests of an object's open conversations.
func (t *Table[R]) Requests(g *Group[R]) []R {
	t.mu.Lock()
	defer t.mu.Unlock()
	return g.open.Values()
}
