package roles

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/monitorwire/roleview"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const maxHops = 64

// A hello goes down each link ten times in a timeout.
type hello struct {
	Answer bool `kqml:",omitempty"`
}

// A routedMessage takes a message from the first node of a path to the last.
type routedMessage struct {
	Path    []kqml.Symbol `kqml:",required"`
	Content kqml.Value    `kqml:",required"`
}

// A report answers a survey.
type report struct {
	record
	Neighbors []kqml.Symbol
	Unsure    bool `kqml:",omitempty"` // One of its links is too new to tell.
}

// adHoc resolves zones over links between neighbours. The nodes in between keep nothing
// for a session: its initiator surveys them, works out the tree, and puts the path in
// each routed message. So no route can loop or outlive its session.
type adHoc struct {
	node *Node

	links     map[*core.Link]*contact
	neighbors map[string]*core.Link
	greeting  *alarm

	surveyed  map[string]*survey
	surveying *alarm
}

// A contact is what has come by one link.
type contact struct {
	since, greetedAt, heardAt time.Time
	notANode                  bool // There is no node at the other end, unless it says hello.
}

func newAdHoc(n *Node) *adHoc {
	a := &adHoc{node: n, links: map[*core.Link]*contact{}, neighbors: map[string]*core.Link{}, surveyed: map[string]*survey{}}
	a.greeting = n.newAlarm(a.greet)
	a.surveying = n.newAlarm(a.updateTrees)
	a.greeting.in(0)
	return a
}

func (a *adHoc) String() string        { return "the ad hoc network" }
func (a *adHoc) failureDetail() string { return "" }
func (a *adHoc) has(int64) bool        { return !a.noticeLinks() }
func (a *adHoc) moved(...string)       { a.surveying.in(0) }

func (a *adHoc) forget(context.Context, string) error { return nil }

func (a *adHoc) stop() {
	a.greeting.stop()
	a.surveying.stop()
}

func linkRoute(link *core.Link) route {
	return route{shadow: inside.ShadowOn(link, roleview.NodeObject+"@"+link.Peer()), link: link}
}

// greet presses a neighbour that has gone quiet, which may only have a slower pace.
func (a *adHoc) greet() {
	n := a.node
	pause := n.pace.slow()
	if a.noticeLinks() {
		pause = n.pace.quick()
	}
	for link, c := range a.links {
		silence := time.Since(c.heardAt)
		quiet := silence >= n.pace.slow()*3/2
		doubtful := quiet && silence < n.pace.linkLost()
		if doubtful {
			pause = n.pace.quick()
		}
		isDue := doubtful || time.Since(c.greetedAt) >= n.pace.slow()
		if isDue && !c.notANode && link.Peer() != "" {
			c.greet(n, link, quiet)
		}
	}
	a.greeting.in(pause)
	n.changed.Raise()
}

func (c *contact) greet(n *Node, link *core.Link, answer bool) {
	c.greetedAt = time.Now()
	tellHello.send(n, linkRoute(link), hello{answer})
}

// noticeLinks brings the neighbours up to date, and reports whether a link is too new to tell.
func (a *adHoc) noticeLinks() (unsure bool) {
	n := a.node
	for _, link := range inside.Executable(n.exe).Links() {
		if a.links[link] == nil {
			a.links[link] = &contact{since: time.Now()}
		}
	}
	clear(a.neighbors)
	for link, c := range a.links {
		switch name := fold.Case(link.Peer()); {
		case link.Context().Err() != nil:
			delete(a.links, link)
		case time.Since(c.heardAt) < n.pace.linkLost():
			a.neighbors[name] = link
		case name == "": // This is an agent, or a peer that has yet to introduce itself.
			unsure = unsure || time.Since(c.since) < n.pace.quick()
		case c.heardAt.IsZero() && !c.notANode:
			if c.greetedAt.IsZero() {
				c.greet(n, link, true)
			}
			c.notANode = errors.Is(n.failures[name].err, object.ErrUnknownReceiver)
			unsure = unsure || !c.notANode && time.Since(c.since) < n.pace.timeout()/2
		}
	}
	return unsure
}

// hear reports whether a message has come from the node at the other end of its link.
func (a *adHoc) hear(from route) bool {
	link := from.link
	if link == nil || fold.Case(from.shadow.Name()) != roleview.NodeObject+"@"+fold.Case(link.Peer()) {
		return false
	}
	name := fold.Case(link.Peer())
	if a.links[link] == nil {
		a.links[link] = &contact{since: time.Now()}
	}
	a.links[link].heardAt = time.Now()
	a.links[link].notANode = false
	if a.neighbors[name] == nil {
		a.neighbors[name] = link
		a.surveying.in(0)
		a.node.changed.Raise()
	}
	return true
}

func (a *adHoc) onHello(from route, m hello) {
	if a.hear(from) && m.Answer {
		tellHello.send(a.node, from, hello{})
	}
}

// carry sends a routed message on from this node, and reports whether it has left.
func (n *Node) carry(p routedMessage) bool {
	a, ok := n.resolver.(*adHoc)
	next := slices.Index(p.Path, n.own.Node) + 1
	if !ok || next == 0 || next == len(p.Path) {
		return false
	}
	link := a.neighbors[string(p.Path[next])]
	if link == nil {
		return false
	}
	return tellCarry.send(n, linkRoute(link), p)
}

func (a *adHoc) onCarry(from route, p routedMessage) {
	n := a.node
	here := slices.Index(p.Path, n.own.Node)
	if !a.hear(from) || here < 1 || len(p.Path) > maxHops+1 {
		return
	}
	if previous := string(p.Path[here-1]); previous != fold.Case(from.link.Peer()) {
		return
	}
	if here < len(p.Path)-1 {
		n.carry(p)
		return
	}
	for _, h := range routable {
		if !p.Content.At(0).Is(h.name) {
			continue
		}
		if err := h.unpack(n, route{path: reversed(p.Path)}, p.Content); err != nil {
			n.exe.Logger().Debug("a parcel was dropped", "from", p.Path[0], "error", err)
		}
	}
}

func (a *adHoc) onSurvey(from route, _ struct{}) {
	tellReport.send(a.node, from, a.ownReport())
}

func (a *adHoc) ownReport() report {
	r := report{record: a.node.own, Unsure: a.noticeLinks()}
	r.URLs = nil
	for _, name := range slices.Sorted(maps.Keys(a.neighbors)) {
		r.Neighbors = append(r.Neighbors, kqml.Symbol(name))
	}
	return r
}
