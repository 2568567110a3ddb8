package dispatch

import (
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/rule"
)

// This file gives every dispatcher the same knowledge for agvents. Each writes one
// page, of its own neighbours, adverts and subscribers, so there is nothing to merge.
// It sends the whole page on each new channel, and then its changes. The page of a
// dispatcher that is out of reach is dropped.

// sharePatience is how long a change waits for a peer that has fallen silent.
const sharePatience = 2 * time.Second

// A PageNews changes the receiver's copy of the sender's page.
type PageNews struct {
	Anew bool `kqml:",omitempty"` // the page starts empty
	Want bool `kqml:",omitempty"` // the sender has no copy of the receiver's

	Neighbors []string  `kqml:",omitempty"` // all of them, if they have changed
	Adverts   []Advert  `kqml:",omitempty"` // one without publishers is withdrawn
	Listings  []Listing `kqml:",omitempty"` // likewise without rules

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
	adverts   map[string]Advert   // by key
	listings  map[string]*listing // by client
	bytes     int                 // of the listings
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

// setListing leaves the client unlisted if the page is full, and reports whether not.
func (p *page) setListing(l *listing) bool {
	if old := p.listings[l.Client]; old != nil {
		p.bytes -= old.size()
		delete(p.listings, l.Client)
	}
	if p.bytes+l.size() > maxListings {
		return len(l.Rules) == 0
	} else if len(l.Rules) > 0 {
		p.listings[l.Client], p.bytes = l, p.bytes+l.size()
	}
	return true
}

// A catalog is the pages, and what follows from them.
type catalog struct {
	own   *page
	pages map[string]*page // by dispatcher, own included

	types     map[string]*Type // replaced, never changed
	covered   map[string]bool  // the types and their ancestors
	inherits  bool             // some type has a parent
	knowledge *Knowledge       // nil until it is asked for again

	stale   bool // share has work
	retype  bool
	relist  []*session
	news    PageNews // not yet sent
	asked   int64
	waiting []awaited

	alert func(client string, a Alert) bool
}

type awaited struct {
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
	c.news.Ask, c.news.Deep, c.stale = c.asked, c.news.Deep || deep, true
	c.waiting = append(c.waiting, awaited{c.asked, deep, n.now, done})
}

func (n *Node) sendPage(to *peer) {
	c := &n.catalog
	news := PageNews{Anew: true, Want: c.pages[to.name] == nil, Neighbors: c.own.neighbors, Adverts: c.own.sortedAdverts(), Seen: to.pageAsked}
	for _, client := range slices.Sorted(maps.Keys(c.own.listings)) {
		news.Listings = append(news.Listings, c.own.listings[client].Listing)
	}
	if len(c.waiting) > 0 {
		news.Ask, news.Deep = c.asked, slices.ContainsFunc(c.waiting, func(w awaited) bool { return w.deep })
	}
	n.sendNews(to, news)
}

// sendNews cuts the news into pieces if need be.
func (n *Node) sendNews(to *peer, news PageNews) {
	for i, size := 0, 0; i < len(news.Listings); i++ {
		if size > pieceBytes {
			piece := news
			piece.Listings, piece.Ask, piece.Deep, piece.Seen = news.Listings[:i], 0, false, 0
			n.send(to.name, Message{Page: &piece})
			news, i, size = PageNews{Listings: news.Listings[i:], Ask: news.Ask, Deep: news.Deep, Seen: news.Seen}, 0, 0
		}
		size += news.Listings[i].size()
	}
	n.send(to.name, Message{Page: &news})
}

func (n *Node) onPage(from *peer, news *PageNews) {
	c := &n.catalog
	if news.Anew {
		c.pages[from.name], from.pageAsked = newPage(), 0
	}
	if p := c.pages[from.name]; p != nil {
		p.apply(news)
	}
	c.stale, c.retype = true, c.retype || news.Anew || len(news.Adverts) > 0
	if news.Ask > 0 {
		from.pageAsked, from.owedSeen = news.Ask, true
	}
	if spread := (Message{Page: &PageNews{Spread: news.Ask}}); news.Deep {
		n.whenShared(false, func() { n.send(from.name, spread) })
	}
	if max(news.Seen, news.Spread) <= c.asked { // else it answers an earlier life of this dispatcher
		from.pageSeen, from.pageSpread = max(from.pageSeen, news.Seen), max(from.pageSpread, news.Spread)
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
				if f, err := rule.Parse(text); err == nil { // else it is from a later release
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
	if c.retype && c.deriveTypes() {
		c.relist = slices.AppendSeq(c.relist, n.sessions.all())
	}
	for _, s := range c.relist {
		n.list(s)
	}
	if neighbors := n.neighbors(); !slices.Equal(neighbors, c.own.neighbors) {
		c.own.neighbors, c.news.Neighbors = neighbors, neighbors
	}
	seen, spread := c.asked, c.asked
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
		if p.owedPage, p.owedSeen = false, false; p.state != down {
			seen, spread = min(seen, p.pageSeen), min(spread, p.pageSpread)
		}
	}
	c.stale, c.retype, c.relist, c.news, c.knowledge = false, false, nil, PageNews{}, nil
	c.waiting = slices.DeleteFunc(c.waiting, func(w awaited) bool {
		over := w.ask <= seen && (!w.deep || w.ask <= spread) || n.since(w.since) >= sharePatience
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
		if n.missing(name, grace) {
			delete(c.pages, name)
			c.retype = true
		}
	}
	c.stale = c.stale || c.retype || len(c.waiting) > 0
}
