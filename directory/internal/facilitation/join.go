package facilitation

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Guest is an executable's place at another facilitator. It must have no exported fields, as they
// would show in facilitator.Guest.
type Guest struct {
	exe        *object.Executable
	connection *object.Connection
	inbox      *object.Object // This gets what is for a group, or has matched a pattern.

	// sending orders what is said, and is held while the link's queue is full.
	sending sync.Mutex
	link    *core.Link
	said    []kqml.Message

	mu      sync.Mutex
	members map[string][]*object.Shadow // The keys are folded group names.
	served  []servedPattern
	copies  []copies
}

type servedPattern struct {
	pattern kqml.Pattern
	by      *object.Shadow
}

// Join keeps exe connected to the facilitator at url, which need not be up yet.
func Join(exe *object.Executable, url string) (*Guest, error) {
	g := &Guest{exe: exe, members: map[string][]*object.Shadow{}}
	kind, err := object.NewKind("guest", object.Unlisted(), object.Routes((*Guest).route))
	if err != nil {
		return nil, err
	}
	if g.inbox, err = exe.Add("guest-"+fold.Case(rand.Text()[:8]), kind, g); err != nil {
		return nil, err
	}
	if g.connection, err = inside.Maintain(exe, url, g.arrive); err != nil {
		g.inbox.Remove()
		return nil, err
	}
	return g, nil
}

func (g *Guest) arrive(l *core.Link) {
	l.SetDefault(inside.Object(g.inbox))
	g.sending.Lock()
	defer g.sending.Unlock()
	g.link = l
	for _, m := range g.said {
		g.send(m)
	}
}

// say sends m now, if there is a link, and on every later link.
func (g *Guest) say(m kqml.Message) {
	g.sending.Lock()
	defer g.sending.Unlock()
	if slices.Contains(g.said, m) {
		return
	}
	g.said = append(g.said, m)
	if g.link != nil {
		g.send(m)
	}
}

func (g *Guest) send(m kqml.Message) {
	// If the link is broken, the next one repeats m.
	_ = inside.ShadowOn(g.link, "").Send(context.Background(), m)
}

// Offer registers the object's name at the facilitator, in the given groups.
func (g *Guest) Offer(o *object.Object, groups ...string) error {
	if o.Executable() != g.exe {
		return errors.New("the object belongs to another executable")
	}
	m := kqml.NewMessage(kqml.Register, kqml.Value{}).With(kqml.Name, kqml.Word(o.Name()))
	var names []kqml.Value
	g.mu.Lock()
	for _, group := range groups {
		key := fold.Case(group)
		isMember := slices.ContainsFunc(g.members[key], func(s *object.Shadow) bool { return s.Name() == o.Name() })
		if !isMember {
			g.members[key] = append(g.members[key], o.Shadow())
		}
		names = append(names, kqml.Word(group))
	}
	g.mu.Unlock()
	if len(names) > 0 {
		m = m.With("group", kqml.List(names...))
	}
	g.say(m)
	return nil
}

// Serve offers the object, and subscribes it to the pattern.
func (g *Guest) Serve(o *object.Object, pattern kqml.Pattern) error {
	if _, err := compilePattern(pattern.Value()); err != nil {
		return err
	}
	if err := g.Offer(o); err != nil {
		return err
	}
	g.mu.Lock()
	g.served = append(g.served, servedPattern{pattern, o.Shadow()})
	g.mu.Unlock()
	g.say(kqml.NewMessage(kqml.Subscribe, pattern.Value()))
	return nil
}

// Shadow returns a shadow of an agent at the facilitator.
func (g *Guest) Shadow(name string) *object.Shadow { return g.connection.Shadow(name) }

// Subscribers returns a shadow of whoever has subscribed to a pattern that a message matches.
func (g *Guest) Subscribers() *object.Shadow { return g.connection.Shadow("") }

// Close leaves the facilitator.
func (g *Guest) Close() {
	g.connection.Close()
	g.inbox.Remove()
}
