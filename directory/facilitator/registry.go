package facilitator

import (
	"cmp"
	"errors"
	"slices"
	"strings"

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
		return "", object.ErrBadArgument.Errorf("%s needs a word as its :name", m.Verb())
	}
	return name.Clone().String(), nil
}

func (f *Facilitator) register(r *object.Request) error {
	m, l := r.Message(), r.Link()
	if l == nil {
		return f.registerObject(r)
	}
	if m.Get(kqml.Name).IsZero() && m.Content().At(0).Kind() == kqml.KindString {
		return f.registerCompanion(r)
	}
	name, err := nameIn(m)
	if err == nil {
		err = l.Register(name)
	}
	if err != nil {
		return err
	}
	return f.joinGroups(party{l, fold(name)}, l.Shadow(""), m.Get("group"))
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
	if err != nil || r.Link() == nil {
		return err
	}
	if !r.Link().Unregister(name) {
		return object.ErrBadArgument.Errorf("cannot unregister %.80s: this connection does not have that name", name)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leaveGroups(r.Link(), fold(name))
	return nil
}

// A group is an object that passes its messages on to its members. Facilitator.mu
// guards it.
type group struct {
	f        *Facilitator
	name     string
	members  map[party]*object.Shadow // a party's object is the member's name
	children []*group
	parent   *group
}

// group returns the named group, which it makes if need be. mu is held.
func (f *Facilitator) group(name kqml.Value) (*group, error) {
	if name.Kind() != kqml.KindWord {
		return nil, object.ErrBadArgument.Errorf("a group's name is a word, not %.80s", name)
	}
	if g := f.groups[fold(name.String())]; g != nil {
		return g, nil
	}
	if len(f.groups) >= maxGroups {
		return nil, object.ErrLimit.Errorf("too many groups: the limit is %d", maxGroups)
	}
	g := &group{f: f, name: name.Clone().String(), members: map[party]*object.Shadow{}}
	if _, err := f.exe.Add(g.name, f.groupKind, g); err != nil {
		return nil, err
	}
	f.groups[fold(g.name)] = g
	return g, nil
}

// joinGroups takes one name, a list of them, or none.
func (f *Facilitator) joinGroups(member party, shadow *object.Shadow, names kqml.Value) error {
	if names.IsZero() || names.Is("nil") {
		return nil
	} else if names.Kind() != kqml.KindList {
		names = kqml.List(names)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range names.Items() {
		if member.link != nil {
			if err := member.link.MayName(name.Text()); err != nil {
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
				return object.ErrLimit.Errorf("too many groups: the limit for one link is %d", c.memberships)
			}
			c.memberships++
			c.groups[member.object] = append(c.groups[member.object], g)
		}
		g.members[member] = shadow
	}
	return nil
}

// leaveGroups is for a name that l no longer has. mu is held.
func (f *Facilitator) leaveGroups(l *object.Link, name string) {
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
	parent := f.groups[fold(named.String())]
	if parent == nil && !named.IsZero() {
		return object.ErrBadArgument.Errorf("the :parent %.80s is not a group", named)
	}
	g, err := f.group(content.At(1))
	if err != nil || parent == nil || g.parent == parent {
		return err
	}
	for above := parent; above != nil; above = above.parent {
		if above == g {
			return object.ErrBadArgument.Errorf("the group %s cannot lie within itself", g.name)
		}
	}
	if g.parent != nil {
		g.parent.children = slices.DeleteFunc(g.parent.children, func(child *group) bool { return child == g })
	}
	g.parent, parent.children = parent, append(parent.children, g)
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
	for pending := []*group{g}; len(pending) > 0; pending = append(pending[1:], pending[0].children...) {
		for member, to := range pending[0].members {
			all = append(all, membership{pending[0], member, to})
		}
	}
	g.f.mu.RUnlock()
	for _, m := range all {
		if err := r.Forward(m.to, r.Message()); errors.Is(err, object.ErrUnknownReceiver) { // an object that was removed
			g.f.mu.Lock()
			delete(m.in.members, m.party)
			g.f.mu.Unlock()
		}
	}
	return true
}

// groupsOf returns the groups that a :sender belongs to directly. mu is held.
func (f *Facilitator) groupsOf(r *object.Request) (groups []*group) {
	name, _, _ := strings.Cut(fold(r.Sender().String()), "@")
	if c := f.clients[r.Link()]; c != nil {
		return c.groups[name]
	}
	if r.Link() == nil {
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
	link *object.Link
}

func (f *Facilitator) agents() (all []agent) {
	for _, l := range f.exe.Links() {
		for _, name := range l.Names() {
			all = append(all, agent{name, l})
		}
	}
	slices.SortFunc(all, func(a, b agent) int { return strings.Compare(fold(a.name), fold(b.name)) })
	return all
}

func (f *Facilitator) broadcast(r *object.Request) error {
	m, err := embedded(r)
	if err != nil {
		return err
	}
	m = m.With(kqml.Sender, cmp.Or(m.Get(kqml.Sender), r.Sender()))
	for _, a := range f.agents() {
		_ = r.Forward(a.link.Shadow(""), m.With(kqml.Receiver, upper(a.name))) // fails only if it has just gone
	}
	// The facilitator is one of the receivers, and says nothing of what it does
	// not understand.
	if head := m.Content().At(0); m.Is(kqml.Request) && (head.Is("exit") || head.Is("chdir")) {
		return f.request(r, m.Content())
	}
	return nil
}
