package roles

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/roleview"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const maxHops = 64

// A hello goes down each link ten times in a timeout.
type hello struct {
	Answer bool `kqml:",omitempty"`
}

// A parcel takes a message from the first node of a path to the last.
type parcel struct {
	Path    []kqml.Symbol `kqml:",required"`
	Content kqml.Value    `kqml:",required"`
}

// A report answers a survey.
type report struct {
	record
	Neighbors []kqml.Symbol
	Unsure    bool `kqml:",omitempty"` // one of its links is too new to tell
}

// adHoc resolves zones over links between neighbours. The nodes in between keep nothing
// for a session: its initiator surveys them, works out the tree, and puts the path in
// each parcel. So no route can loop or outlive its session.
type adHoc struct {
	node *Node

	links     map[*object.Link]*contact
	neighbors map[string]*object.Link
	greeting  *alarm

	surveyed  map[string]*survey
	surveying *alarm
}

// A contact is what has come by one link.
type contact struct {
	since, greetedAt, heardAt time.Time
	deaf                      bool // there is no such node at the other end, unless it says hello
}

func newAdHoc(n *Node) *adHoc {
	a := &adHoc{node: n, links: map[*object.Link]*contact{}, neighbors: map[string]*object.Link{}, surveyed: map[string]*survey{}}
	a.greeting, a.surveying = n.newAlarm(a.greet), n.newAlarm(a.tend)
	a.greeting.in(0)
	return a
}

func (a *adHoc) String() string  { return "the ad hoc network" }
func (a *adHoc) trouble() string { return "" }
func (a *adHoc) has(int64) bool  { return !a.noticeLinks() }
func (a *adHoc) moved(...string) { a.surveying.in(0) }

func (a *adHoc) forget(context.Context, string) error { return nil }

func (a *adHoc) stop() {
	a.greeting.stop()
	a.surveying.stop()
}

func linkWay(link *object.Link) way {
	return way{shadow: link.Shadow(roleview.NodeObject + "@" + link.Peer()), link: link}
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
		if !c.deaf && link.Peer() != "" && (doubtful || time.Since(c.greetedAt) >= n.pace.slow()) {
			c.greet(n, link, quiet)
		}
	}
	a.greeting.in(pause)
	n.changed.Raise()
}

func (c *contact) greet(n *Node, link *object.Link, answer bool) {
	c.greetedAt = time.Now()
	tellHello.send(n, linkWay(link), hello{answer})
}

// noticeLinks brings the neighbours up to date, and reports whether a link is too new to tell.
func (a *adHoc) noticeLinks() (unsure bool) {
	n := a.node
	for _, link := range n.exe.Links() {
		if a.links[link] == nil {
			a.links[link] = &contact{since: time.Now()}
		}
	}
	clear(a.neighbors)
	for link, c := range a.links {
		switch name := fold(link.Peer()); {
		case link.Context().Err() != nil:
			delete(a.links, link)
		case time.Since(c.heardAt) < n.pace.linkLost():
			a.neighbors[name] = link
		case name == "": // an agent, or a peer that has yet to introduce itself
			unsure = unsure || time.Since(c.since) < n.pace.quick()
		case c.heardAt.IsZero() && !c.deaf:
			if c.greetedAt.IsZero() {
				c.greet(n, link, true)
			}
			c.deaf = errors.Is(n.troubles[name].err, object.ErrUnknownReceiver)
			unsure = unsure || !c.deaf && time.Since(c.since) < n.pace.timeout()/2
		}
	}
	return unsure
}

// hear reports whether a message has come from the node at the other end of its link.
func (a *adHoc) hear(from way) bool {
	link := from.link
	if link == nil || fold(from.shadow.Name()) != roleview.NodeObject+"@"+fold(link.Peer()) {
		return false
	}
	name := fold(link.Peer())
	if a.links[link] == nil {
		a.links[link] = &contact{since: time.Now()}
	}
	a.links[link].heardAt, a.links[link].deaf = time.Now(), false
	if a.neighbors[name] == nil {
		a.neighbors[name] = link
		a.surveying.in(0)
		a.node.changed.Raise()
	}
	return true
}

func (a *adHoc) onHello(from way, m hello) {
	if a.hear(from) && m.Answer {
		tellHello.send(a.node, from, hello{})
	}
}

// carry sends a parcel on from this node, and reports whether it has left.
func (n *Node) carry(p parcel) bool {
	a, ok := n.resolver.(*adHoc)
	next := slices.Index(p.Path, n.own.Node) + 1
	if !ok || next == 0 || next == len(p.Path) || a.neighbors[string(p.Path[next])] == nil {
		return false
	}
	return tellCarry.send(n, linkWay(a.neighbors[string(p.Path[next])]), p)
}

func (a *adHoc) onCarry(from way, p parcel) {
	n := a.node
	here := slices.Index(p.Path, n.own.Node)
	switch {
	case !a.hear(from) || here < 1 || len(p.Path) > maxHops+1 || string(p.Path[here-1]) != fold(from.link.Peer()):
	case here < len(p.Path)-1:
		n.carry(p)
	default:
		for _, h := range carriable {
			if p.Content.At(0).Is(h.name) {
				if err := h.unpack(n, way{path: reversed(p.Path)}, p.Content); err != nil {
					n.exe.Logger().Debug("a parcel was dropped", "from", p.Path[0], "error", err)
				}
			}
		}
	}
}

func (a *adHoc) onSurvey(from way, _ struct{}) {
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
