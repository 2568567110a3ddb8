package facilitation

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// maxGroups bounds the groups, which outlive the links that made them.
const maxGroups = 10_000

// nameIn returns the name that a register or unregister is about. The 1997
// proposal puts it in :content.
func nameIn(m kqml.Message) (string, error) {
	name := cmp.Or(m.Get(kqml.Name), m.Content().Get(kqml.Name), m.Content())
	if name.Kind() != kqml.KindWord {
		return "", fault.Errorf(object.ErrBadArgument, "%s needs a word as its :name", m.Verb())
	}
	return name.Clone().String(), nil
}

func (f *Facilitator) register(r *object.Request) error {
	m := r.Message()
	l := inside.Request(r).Link()
	if l == nil {
		return f.registerObject(r)
	}
	if m.Get(kqml.Name).IsZero() && m.Content().At(0).Kind() == kqml.KindString {
		return f.registerCompanion(r)
	}
	name, err := nameIn(m)
	if err == nil {
		err = fault.From(l.Register(name))
	}
	if err != nil {
		return err
	}
	return f.joinGroups(party{l, fold.Case(name)}, inside.ShadowOn(l, ""), m.Get("group"))
}

// registerObject lets an object here join groups. It has its name already.
func (f *Facilitator) registerObject(r *object.Request) error {
	who, shadow, err := f.partyOf(r)
	if err != nil {
		return err
	}
	return f.joinGroups(who, shadow, r.Message().Get("group"))
}

func (f *Facilitator) unregister(r *object.Request) error {
	name, err := nameIn(r.Message())
	if err != nil || inside.Request(r).Link() == nil {
		return err
	}
	if !inside.Request(r).Link().Unregister(name) {
		return fault.Errorf(object.ErrBadArgument, "cannot unregister %.80s: this connection does not have that name", name)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leaveGroups(inside.Request(r).Link(), fold.Case(name))
	return nil
}

// A group is an object that passes its messages on to its members. Facilitator.mu
// guards it.
type group struct {
	f        *Facilitator
	name     string
	members  map[party]*object.Shadow // A party's object is the member's name.
	children []*group
	parent   *group
}

// group returns the named group, which it makes if need be. mu is held.
func (f *Facilitator) group(name kqml.Value) (*group, error) {
	if name.Kind() != kqml.KindWord {
		return nil, fault.Errorf(object.ErrBadArgument, "a group's name is a word, not %.80s", name)
	}
	if g := f.groups[fold.Case(name.String())]; g != nil {
		return g, nil
	}
	if len(f.groups) >= maxGroups {
		return nil, fault.Errorf(object.ErrLimit, "too many groups: the limit is %d", maxGroups)
	}
	g := &group{f: f, name: name.Clone().String(), members: map[party]*object.Shadow{}}
	if _, err := f.exe.Add(g.name, f.groupKind, g); err != nil {
		return nil, err
	}
	f.groups[fold.Case(g.name)] = g
	return g, nil
}

// joinGroups takes one name, a list of them, or none.
func (f *Facilitator) joinGroups(member party, shadow *object.Shadow, names kqml.Value) error {
	if names.IsZero() || names.Is("nil") {
		return nil
	}
	if names.Kind() != kqml.KindList {
		names = kqml.List(names)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range names.Items() {
		if member.link != nil {
			if err := fault.From(member.link.MayName(name.Text())); err != nil {
				return err
			}
		}
		g, err := f.group(name)
		if err != nil {
			return err
		}
		if g.members[member] == nil && member.link != nil {
			c := f.client(member.link)
			if c.memberships >= f.exe.Limits().Subscriptions {
				return fault.Errorf(object.ErrLimit, "too many groups: the limit for one link is %d", c.memberships)
			}
			c.memberships++
			c.groups[member.object] = append(c.groups[member.object], g)
		}
		g.members[member] = shadow
	}
	return nil
}

// leaveGroups is for a name that l no longer has. mu is held.
func (f *Facilitator) leaveGroups(l *core.Link, name string) {
	if c := f.clients[l]; c != nil {
		for _, g := range c.groups[name] {
			delete(g.members, party{l, name})
		}
		c.memberships -= len(c.groups[name])
		delete(c.groups, name)
	}
}

// defineGroup serves (define-group G :parent P).
func (f *Facilitator) defineGroup(content kqml.Value) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	named := content.Get("parent")
	parent := f.groups[fold.Case(named.String())]
	if parent == nil && !named.IsZero() {
		return fault.Errorf(object.ErrBadArgument, "the :parent %.80s is not a group", named)
	}
	g, err := f.group(content.At(1))
	if err != nil || parent == nil || g.parent == parent {
		return err
	}
	for above := parent; above != nil; above = above.parent {
		if above == g {
			return fault.Errorf(object.ErrBadArgument, "the group %s cannot lie within itself", g.name)
		}
	}
	if g.parent != nil {
		g.parent.children = slices.DeleteFunc(g.parent.children, func(child *group) bool { return child == g })
	}
	g.parent = parent
	parent.children = append(parent.children, g)
	return nil
}

func (g *group) route(r *object.Request) (taken bool) {
	type membership struct {
		in *group
		party
		to *object.Shadow
	}
	var all []membership
	g.f.mu.RLock()
	pending := []*group{g}
	for len(pending) > 0 {
		next := pending[0]
		for member, to := range next.members {
			all = append(all, membership{in: next, party: member, to: to})
		}
		pending = append(pending[1:], next.children...)
	}
	g.f.mu.RUnlock()
	for _, m := range all {
		// The member is an object that was removed.
		if err := r.Forward(m.to, r.Message()); errors.Is(err, object.ErrUnknownReceiver) {
			g.f.mu.Lock()
			delete(m.in.members, m.party)
			g.f.mu.Unlock()
		}
	}
	return true
}

// groupsOf returns the groups that a :sender belongs to directly. mu is held.
func (f *Facilitator) groupsOf(r *object.Request) (groups []*group) {
	name, _, _ := strings.Cut(fold.Case(r.Sender().String()), "@")
	if c := f.clients[inside.Request(r).Link()]; c != nil {
		return c.groups[name]
	}
	if inside.Request(r).Link() == nil {
		for _, g := range f.groups {
			if g.members[party{nil, name}] != nil {
				groups = append(groups, g)
			}
		}
	}
	return groups
}

// An agent is a registered name and its link.
type agent struct {
	name string
	link *core.Link
}

func (f *Facilitator) agents() (all []agent) {
	for _, l := range inside.Executable(f.exe).Links() {
		for _, name := range l.Names() {
			all = append(all, agent{name, l})
		}
	}
	slices.SortFunc(all, func(a, b agent) int { return strings.Compare(fold.Case(a.name), fold.Case(b.name)) })
	return all
}

func (f *Facilitator) broadcast(r *object.Request) error {
	m, err := embedded(r)
	if err != nil {
		return err
	}
	m = m.With(kqml.Sender, cmp.Or(m.Get(kqml.Sender), r.Sender()))
	for _, a := range f.agents() {
		// This fails only if the agent has just gone.
		_ = r.Forward(inside.ShadowOn(a.link, ""), m.With(kqml.Receiver, upper(a.name)))
	}
	// The facilitator is one of the receivers, and says nothing of what it does
	// not understand.
	if head := m.Content().At(0); m.Is(kqml.Request) && (head.Is("exit") || head.Is("chdir")) {
		return f.request(r, m.Content())
	}
	return nil
}
