package dispatch

import (
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/events/rule"
)

// This file gives every dispatcher the same knowledge for agvents. Each writes one
// page, of its own neighbours, adverts and subscribers, so there is nothing to merge.
// It sends the whole page on each new channel, and then its changes. The page of a
// dispatcher that is out of reach is dropped.

// shareTimeout is how long a change waits for a peer that has fallen silent.
const shareTimeout = 2 * time.Second

// A PageNews changes the receiver's copy of the sender's page.
type PageNews struct {
	Anew bool `kqml:",omitempty"` // Anew says that the page starts empty.
	Want bool `kqml:",omitempty"` // Want says that the sender has no copy of the receiver's.

	Neighbors []string  `kqml:",omitempty"` // Neighbors has all of them, if they have changed.
	Adverts   []Advert  `kqml:",omitempty"` // An advert without publishers is withdrawn.
	Listings  []Listing `kqml:",omitempty"` // A listing without rules is withdrawn.

	// Ask is to be quoted in a Seen, after all that this news has caused. If it is Deep,
	// it is also to be quoted in a Spread, once all the others have seen that too.
	Ask    int64 `kqml:",omitempty"`
	Deep   bool  `kqml:",omitempty"`
	Seen   int64 `kqml:",omitempty"`
	Spread int64 `kqml:",omitempty"`
}

func (p *PageNews) size() int {
	size := 80*len(p.Neighbors) + maxAdvertSize*len(p.Adverts)
	for _, l := range p.Listings {
		size += l.size()
	}
	return size
}

type page struct {
	neighbors []string
	adverts   map[string]Advert   // adverts is keyed by Advert.key.
	listings  map[string]*listing // listings is keyed by client.
	bytes     int                 // bytes is the size of the listings.
}

func newPage() *page { return &page{adverts: map[string]Advert{}, listings: map[string]*listing{}} }

func (p *page) setAdvert(a Advert) {
	if a.Publishers <= 0 {
		delete(p.adverts, a.key())
	} else if _, known := p.adverts[a.key()]; known || len(p.adverts) < maxAdverts {
		p.adverts[a.key()] = a
	}
}

func (p *page) sortedAdverts() (all []Advert) {
	for _, key := range slices.Sorted(maps.Keys(p.adverts)) {
		all = append(all, p.adverts[key])
	}
	return all
}

// setListing replaces a client's listing. If the page is full, it leaves the client unlisted and
// reports false.
func (p *page) setListing(l *listing) bool {
	if old := p.listings[l.Client]; old != nil {
		p.bytes -= old.size()
		delete(p.listings, l.Client)
	}
	if p.bytes+l.size() > maxListings {
		return len(l.Rules) == 0
	}
	if len(l.Rules) > 0 {
		p.listings[l.Client] = l
		p.bytes += l.size()
	}
	return true
}

// A catalog is the pages, and what follows from them.
type catalog struct {
	own   *page
	pages map[string]*page // pages is keyed by dispatcher, and includes this one's.

	types     map[string]*Type // types is replaced, and never changed.
	covered   map[string]bool  // covered holds the types and their ancestors.
	inherits  bool             // inherits says that some type has a parent.
	knowledge *Knowledge       // knowledge is nil until it is asked for again.

	withdrawn []WithdrawnType // withdrawn has the oldest first.

	stale   bool // stale says that share has work.
	retype  bool
	relist  []*session
	news    PageNews // news holds the changes that have not been sent.
	asked   int64
	waiting []shareWaiter

	alert func(client string, a Alert) bool
}

// A shareWaiter is a caller of whenShared that has not been answered.
type shareWaiter struct {
	ask   int64
	deep  bool
	since time.Time
	done  func()
}

// WhenShared calls done, in this step or a later one, once every dispatcher within
// reach has this one's page, and all that it has changed in the others'. done must not
// call the node.
func (n *Node) WhenShared(done func()) {
	defer n.step()()
	n.whenShared(true, done)
}

// whenShared is not deep for a change that changes no other page.
func (n *Node) whenShared(deep bool, done func()) {
	c := &n.catalog
	c.asked++
	c.news.Ask = c.asked
	c.news.Deep = c.news.Deep || deep
	c.stale = true
	c.waiting = append(c.waiting, shareWaiter{ask: c.asked, deep: deep, since: n.now, done: done})
}

// sendPage sends a peer this dispatcher's whole page.
func (n *Node) sendPage(to *peer) {
	c := &n.catalog
	news := PageNews{
		Anew:      true,
		Want:      c.pages[to.name] == nil,
		Neighbors: c.own.neighbors,
		Adverts:   c.own.sortedAdverts(),
		Seen:      to.pageAsked,
	}
	for _, client := range slices.Sorted(maps.Keys(c.own.listings)) {
		news.Listings = append(news.Listings, c.own.listings[client].Listing)
	}
	if len(c.waiting) > 0 {
		news.Ask = c.asked
		news.Deep = slices.ContainsFunc(c.waiting, func(w shareWaiter) bool { return w.deep })
	}
	n.sendNews(to, news)
}

// sendNews cuts the news into pieces if need be.
func (n *Node) sendNews(to *peer, news PageNews) {
	for i, size := 0, 0; i < len(news.Listings); i++ {
		if size > pieceBytes {
			piece := news
			piece.Listings = news.Listings[:i]
			piece.Ask = 0
			piece.Deep = false
			piece.Seen = 0
			n.send(to.name, Message{Page: &piece})
			news = PageNews{Listings: news.Listings[i:], Ask: news.Ask, Deep: news.Deep, Seen: news.Seen}
			i = 0
			size = 0
		}
		size += news.Listings[i].size()
	}
	n.send(to.name, Message{Page: &news})
}

func (n *Node) onPage(from *peer, news *PageNews) {
	c := &n.catalog
	if news.Anew {
		c.pages[from.name] = newPage()
		from.pageAsked = 0
	}
	if p := c.pages[from.name]; p != nil {
		p.apply(news)
	}
	c.stale = true
	c.retype = c.retype || news.Anew || len(news.Adverts) > 0
	if news.Ask > 0 {
		from.pageAsked = news.Ask
		from.owedSeen = true
	}
	if news.Deep {
		spread := Message{Page: &PageNews{Spread: news.Ask}}
		n.whenShared(false, func() { n.send(from.name, spread) })
	}
	// A higher number would answer an earlier life of this dispatcher.
	if max(news.Seen, news.Spread) <= c.asked {
		from.pageSeen = max(from.pageSeen, news.Seen)
		from.pageSpread = max(from.pageSpread, news.Spread)
	}
	from.owedPage = from.owedPage || news.Want
}

func (p *page) apply(news *PageNews) {
	if len(news.Neighbors) > 0 {
		p.neighbors = news.Neighbors
	}
	for _, a := range news.Adverts {
		p.setAdvert(a)
	}
	for _, l := range news.Listings {
		next := &listing{Listing: l}
		if old := p.listings[l.Client]; old != nil && slices.Equal(old.Rules, l.Rules) {
			next.filters = old.filters
		} else {
			for _, text := range l.Rules {
				// A rule that cannot be read is from a later release.
				if f, err := rule.Parse(text); err == nil {
					next.filters = append(next.filters, f)
				}
			}
		}
		p.setListing(next)
	}
}

// share ends a step that has touched the catalog.
func (n *Node) share() {
	c := &n.catalog
	if c.retype {
		before := c.types
		if c.deriveTypes() {
			c.relist = slices.AppendSeq(c.relist, n.sessions.all())
		}
		c.noteWithdrawn(before, n.now)
	}
	for _, s := range c.relist {
		n.list(s)
	}
	if neighbors := n.neighbors(); !slices.Equal(neighbors, c.own.neighbors) {
		c.own.neighbors = neighbors
		c.news.Neighbors = neighbors
	}
	seen := c.asked
	spread := c.asked
	for p := range n.peers.all() {
		news := c.news
		if p.owedSeen {
			news.Seen = p.pageAsked
		}
		if p.owedPage {
			n.sendPage(p)
		} else if news.size() > 0 || news.Ask > 0 || news.Seen > 0 {
			n.sendNews(p, news)
		}
		p.owedPage = false
		p.owedSeen = false
		if p.state != down {
			seen = min(seen, p.pageSeen)
			spread = min(spread, p.pageSpread)
		}
	}
	c.stale = false
	c.retype = false
	c.relist = nil
	c.news = PageNews{}
	c.knowledge = nil
	c.waiting = slices.DeleteFunc(c.waiting, func(w shareWaiter) bool {
		isShared := w.ask <= seen && (!w.deep || w.ask <= spread)
		over := isShared || n.since(w.since) >= shareTimeout
		if over {
			w.done()
		}
		return over
	})
}

func (n *Node) neighbors() (names []string) {
	for p := range n.peers.all() {
		if p.neighbor {
			names = append(names, p.name)
		}
	}
	slices.Sort(names)
	return names
}

func (n *Node) tickCatalog() {
	c := &n.catalog
	for name := range c.pages {
		if n.missing(name, repairDelay) {
			delete(c.pages, name)
			c.retype = true
		}
	}
	c.stale = c.stale || c.retype || len(c.waiting) > 0
}
