package facilitation

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

type subscription struct {
	to       *object.Shadow
	bySender bool // The pattern has a :sender, which may name a group.
	usual    bool // The pattern asks no more than its indexKey does.
	removed  bool // It has been removed from the index.
	party
	pattern kqml.Pattern
	end     func() // This frees what it holds, apart from its place in the index.
	// remote names the other executable where the subscription was made, if any. Then to, party and
	// end are not set.
	remote string
}

func (s *subscription) Gone() bool { return s.removed }

func newSubscription(pattern kqml.Pattern) *subscription {
	key := keyOf(pattern)
	return &subscription{
		pattern:  pattern,
		bySender: !pattern.Param(kqml.Sender).Value().IsZero(),
		usual:    fold.Case(pattern.String()) == "("+key.verb+" &key :content ("+key.head+" . *))",
	}
}

func compilePattern(content kqml.Value) (kqml.Pattern, error) {
	if content.Kind() != kqml.KindList || content.At(0).IsZero() {
		return kqml.Pattern{}, fault.Errorf(object.ErrBadArgument, "a subscription needs a pattern as its :content, such as (tell &key :content (news . *))")
	}
	p, err := kqml.CompilePattern(content)
	if err != nil {
		return p, fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	return p, nil
}

func (f *Facilitator) subscribe(r *object.Request, content kqml.Value) error {
	pattern, err := compilePattern(content)
	if err != nil {
		return err
	}
	who, to, err := f.partyOf(r)
	if err != nil {
		return err
	}
	if _, err := r.Keep(); err != nil {
		return err
	}
	s := f.addSubscription(who, to, pattern, r.Release)
	r.OnEnd(func() { f.dropSubscription(s) })
	return nil
}

func (f *Facilitator) addSubscription(who party, to *object.Shadow, pattern kqml.Pattern, end func()) *subscription {
	s := newSubscription(pattern)
	s.party = who
	s.to = to
	s.end = end
	f.mu.Lock()
	defer f.mu.Unlock()
	// Sharing one shadow among a link's subscriptions keeps that in the processor's cache.
	if who.link != nil && who.object == "" {
		c := f.client(who.link)
		c.shadow = cmp.Or(c.shadow, to)
		s.to = c.shadow
	}
	f.subscriptions.add(s)
	f.federation.announce()
	return s
}

func (f *Facilitator) dropSubscription(s *subscription) {
	f.mu.Lock()
	f.subscriptions.remove(s)
	f.federation.announce()
	f.mu.Unlock()
	s.end()
}

func (f *Facilitator) unsubscribe(r *object.Request, content kqml.Value) error {
	pattern, err := compilePattern(content)
	if err != nil {
		return err
	}
	who, _, err := f.partyOf(r)
	if err != nil {
		return err
	}
	f.mu.RLock()
	same := slices.DeleteFunc(f.subscriptions.filed.Get(keyOf(pattern)).AppendTo(nil), func(s *subscription) bool {
		return s.remote != "" || s.party != who || !sameValue(s.pattern.Value(), content)
	})
	f.mu.RUnlock()
	for _, s := range same {
		f.dropSubscription(s)
	}
	if len(same) == 0 {
		return fault.Errorf(object.ErrBadArgument, "cannot unsubscribe: there is no subscription to %.200s", content)
	}
	return nil
}

// sameValue compares words ignoring case, and strings exactly.
func sameValue(a, b kqml.Value) bool {
	if a.Kind() == kqml.KindList && b.Kind() == kqml.KindList && strings.EqualFold(a.String(), b.String()) {
		return slices.EqualFunc(slices.Collect(a.Items()), slices.Collect(b.Items()), sameValue)
	}
	return a == b || a.Is(b.String())
}

// Serve subscribes an object of this executable to a pattern, for as long as it exists.
func (f *Facilitator) Serve(o *object.Object, pattern kqml.Pattern) error {
	if _, err := compilePattern(pattern.Value()); err != nil {
		return err
	}
	if o.Executable() != f.exe {
		return errors.New("the object belongs to another executable: use Join")
	}
	f.addSubscription(party{nil, fold.Case(o.Name())}, o.Shadow(), pattern, func() {})
	return nil
}

// Subscribers returns a shadow of whoever has subscribed to a pattern that a message matches.
func (f *Facilitator) Subscribers() *object.Shadow { return f.exe.Local(subscribersName) }

func (f *Facilitator) routeToSubscribers(r *object.Request) (taken bool) {
	m := r.Message().With(kqml.Receiver, kqml.Value{})
	copies := f.publish(r, m, fold.Case(m.Verb()), m.Content())
	if copies == 0 && !m.Get(kqml.ReplyWith).IsZero() {
		r.Fail(fault.Errorf(object.ErrSorry, "nobody has subscribed to such a message"))
	}
	return true
}

// publish sends one copy of m for each subscription that it matches. The zero
// Message stands for r's own, which the usual patterns need not look at.
func (f *Facilitator) publish(r *object.Request, m kqml.Message, verb string, content kqml.Value) (copies int) {
	copies, remote := f.publishHere(r, m, verb, content)
	// There is then a federation, which never changes.
	if remote != nil {
		copies += f.federation.send(r, m, remote)
	}
	return copies
}

// publishHere sends the copies for the subscriptions that were made here. It also returns the other
// executables that want m.
func (f *Facilitator) publishHere(r *object.Request, m kqml.Message, verb string, content kqml.Value) (copies int, remote []string) {
	var few [8]*subscription
	f.mu.RLock()
	candidates := f.subscriptions.candidates(few[:0], verb, fold.Case(content.At(0).String()))
	f.mu.RUnlock()
	for _, s := range candidates {
		if !s.usual && m.IsZero() {
			m = r.Message()
		}
		matches := s.usual || s.pattern.Match(m.Value()) || s.bySender && f.matchesAsGroup(r, m, s.pattern)
		if !matches {
			continue
		}
		if s.remote != "" {
			remote = append(remote, s.remote)
		} else if err := r.Forward(s.to, m); err == nil {
			copies++
		} else if errors.Is(err, object.ErrUnknownReceiver) {
			f.dropSubscription(s)
		}
	}
	return copies, remote
}

// matchesAsGroup tries m again if the pattern names a group of its sender, or
// the sender without its executable.
func (f *Facilitator) matchesAsGroup(r *object.Request, m kqml.Message, p kqml.Pattern) bool {
	wanted := p.Param(kqml.Sender).Value()
	name, _, _ := strings.Cut(r.Sender().String(), "@")
	f.mu.RLock()
	member := wanted.Is(name) || slices.ContainsFunc(f.groupsOf(r), func(g *group) bool { return wanted.Is(g.name) })
	f.mu.RUnlock()
	return member && p.Match(m.With(kqml.Sender, wanted).Value())
}
