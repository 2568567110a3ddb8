package object

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/bondkqml/bond/kqml"
)

// A conversation is a request that stays open for many replies.
type conversation struct {
	request *Request
	label   string // folded
	place   int    // among those with its link and label
	size    int    // charged to the budget
	onEnd   func()
	sequel  *chore // from OnEnd; guarded by conversations.mu
	steer   atomic.Pointer[func(kqml.Message)]
	ended   atomic.Bool
}

// conversations is the table of open conversations.
type conversations struct {
	mu     sync.Mutex
	byLink map[*Link]*linkConversations // nil is the executable itself
}

type linkConversations struct {
	// Behind one link, several agents may have chosen the same label.
	byLabel map[string][]*conversation
	count   int
}

// assuredConversations is how many small ones a link may hold even when the budget is spent.
const assuredConversations = 8

// Keep holds the request open for any number of replies, as a subscription or a
// stream needs, and counts it toward [Limits].Subscriptions. The context ends
// when the asker sends discard or goes away, when the object is removed, or
// once the request has been answered with eos or a failure.
//
// Call it before the handler returns, and before the first reply.
func (r *Request) Keep() (context.Context, error) {
	ctx, cancel := context.WithCancel(r.job.object.Context())
	if err := r.job.object.exe.conversations.begin(r, cancel); err != nil {
		cancel()
		return nil, err
	}
	return ctx, nil
}

// KeepEndless is [Request.Keep] for a stream that has no last answer, so that
// [Executable.Close] does not wait for one on behalf of another executable.
func (r *Request) KeepEndless() (context.Context, error) {
	ctx, err := r.Keep()
	if err == nil && r.link != nil && r.link.Peer() != "" { // any other asker may have stopped sending, and still be reading
		r.settle()
	}
	return ctx, err
}

// Release ends a kept request without another reply.
func (r *Request) Release() {
	if c := r.conversation.Load(); c != nil {
		r.job.object.exe.conversations.end(c)
	}
}

// OnSteer has f called with each next or rest that quotes the label of a kept
// request. f runs as a handler of the object.
func (r *Request) OnSteer(f func(kqml.Message)) {
	if c := r.conversation.Load(); c != nil {
		c.steer.Store(&f)
	}
}

// OnEnd has f called once a kept request has ended, for whatever reason. f runs
// as a handler of the object, so not if that has been removed. Unlike
// [context.AfterFunc] it starts no goroutine, which matters when thousands end at
// once. A request has one such function.
func (r *Request) OnEnd(f func()) {
	c, o := r.conversation.Load(), r.job.object
	if c == nil {
		return
	}
	sequel := &chore{do: func(context.Context) { f() }}
	o.exe.conversations.mu.Lock()
	over := o.extra().conversations.Get(c) == nil
	c.sequel = sequel
	if o.exe.conversations.mu.Unlock(); over {
		o.later(sequel)
	}
}

// begin opens a conversation for r. onEnd is called once, and must not block.
func (t *conversations) begin(r *Request, onEnd func()) error {
	o := r.job.object
	c := &conversation{request: r, label: fold(r.label.String()), size: costOfKeeping(r), onEnd: onEnd}
	if !r.label.IsZero() {
		for _, old := range t.labelled(r, c.label, false) { // asking again replaces
			t.end(old)
		}
	}
	x := o.extra()
	t.mu.Lock()
	defer t.mu.Unlock()
	held := t.byLink[r.link]
	switch limit := o.exe.limits.Subscriptions; {
	case r.conversation.Load() != nil:
		return errors.New("the request is already kept")
	case o.removed.Load():
		return o.goneError()
	case r.link != nil && isClosed(r.link.closed):
		return r.link.brokenError()
	case r.link != nil && held != nil && held.count >= limit:
		r.link.noteRefusal()
		return ErrLimit.errorf("too many subscriptions: the limit for one link is %d", limit)
	case (held == nil || held.count < assuredConversations) && c.size <= allowance/assuredConversations:
		o.exe.memory.force(c.size)
	case !o.exe.memory.reserve(c.size):
		r.link.noteRefusal()
		return o.exe.memory.refusal()
	}
	if held == nil {
		held = &linkConversations{byLabel: map[string][]*conversation{}}
		t.byLink = with(t.byLink, r.link, held)
	}
	c.place = len(held.byLabel[c.label])
	held.byLabel[c.label] = append(held.byLabel[c.label], c)
	held.count++
	x.conversations.Set(c, c)
	r.conversation.Store(c)
	return nil
}

// with adds an entry to a map that may be nil.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// costOfKeeping allows for the content to be a pattern, which its holder compiles.
func costOfKeeping(r *Request) int {
	const mostElements, elementSize = 256, 80
	return int(r.job.size) + 8*jobOverhead + elementSize*countElements(r.content, mostElements)
}

func countElements(v kqml.Value, most int) (n int) {
	for item := range v.Items() {
		if n++; n >= most {
			break
		}
		n += countElements(item, most-n)
	}
	return n
}

func (t *conversations) end(c *conversation) {
	if c.ended.Swap(true) {
		return
	}
	r, o := c.request, c.request.job.object
	t.mu.Lock()
	held := t.byLink[r.link]
	alike := held.byLabel[c.label]
	last := len(alike) - 1
	alike[last].place, alike[c.place] = c.place, alike[last]
	if held.byLabel[c.label] = slices.Delete(alike, last, last+1); last == 0 {
		delete(held.byLabel, c.label)
	}
	if held.count--; held.count == 0 {
		delete(t.byLink, r.link)
	}
	o.extra().conversations.Delete(c)
	sequel := c.sequel
	t.mu.Unlock()
	o.exe.memory.release(c.size)
	r.settle()
	if c.onEnd(); sequel != nil {
		o.later(sequel)
	}
}

// steer applies a discard, next or rest to the conversations that it names, and
// reports whether there were any.
func (t *conversations) steer(r *Request) (found bool) {
	for _, c := range t.labelled(r, fold(r.inReplyTo.String()), r.sender.IsZero()) {
		if r.verb == verbDiscard {
			t.end(c)
		} else if f := c.steer.Load(); f != nil {
			(*f)(r.signed())
		} else {
			continue
		}
		found = true
	}
	return found
}

// labelled returns the conversations with that label between r's two ends.
func (t *conversations) labelled(r *Request, label string, anySender bool) (found []*conversation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held := t.byLink[r.link]; held != nil {
		for _, c := range held.byLabel[label] {
			asked := c.request
			if asked.job.object == r.job.object &&
				(anySender || asked.sender.IsZero() || strings.EqualFold(asked.sender.String(), r.sender.String())) {
				found = append(found, c)
			}
		}
	}
	return found
}

// endAll ends the conversations that came by l.
func (t *conversations) endAll(l *Link) {
	var all []*conversation
	t.mu.Lock()
	if held := t.byLink[l]; held != nil {
		all = slices.Concat(slices.Collect(maps.Values(held.byLabel))...)
	}
	t.mu.Unlock()
	for _, c := range all {
		t.end(c)
	}
}

// failAll ends the conversations of an object that has been removed.
func (t *conversations) failAll(o *Object) {
	t.mu.Lock()
	all := o.extra().conversations.Values()
	t.mu.Unlock()
	for _, c := range all {
		c.request.fail(o.goneError())
	}
}
