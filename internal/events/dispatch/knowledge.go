package dispatch

import (
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/kqml"
)

// Knowledge is what an agvent may read at one dispatcher. It is never changed.
type Knowledge struct {
	Types         []Type
	Subscriptions []Subscription // Subscriptions are in order of server, then of client.
	Neighbors     []string       // Neighbors names those that are within reach.
	Routes        []Route        // Routes are in order of server, and include this one.

	types map[string]*Type
}

// A Subscription is one row of the subscription table.
type Subscription struct {
	Client string `json:"client"`
	Server string `json:"server"`
	Rule   string `json:"rule"`
	Away   bool   `json:"away"`

	filter *rule.Filter
}

// A Route is the start of a shortest way to a server, from neighbour to neighbour.
type Route struct {
	Server string `json:"server"`
	Via    string `json:"via"`
	Hops   int    `json:"hops"`
}

// Knowledge returns what the node knows now.
func (n *Node) Knowledge() *Knowledge {
	c := &n.catalog
	if c.knowledge != nil {
		return c.knowledge
	}
	k := &Knowledge{types: c.types}
	for _, name := range slices.Sorted(maps.Keys(c.types)) {
		k.Types = append(k.Types, *c.types[name])
	}
	routes := n.routes()
	for _, server := range slices.Sorted(maps.Keys(c.pages)) {
		r, found := routes[server]
		// A dispatcher on the way may be down, but each has a link to every other.
		if !found {
			r = Route{Server: server, Via: server, Hops: 1}
		} else if r.Hops == 1 {
			k.Neighbors = append(k.Neighbors, server)
		}
		k.Routes = append(k.Routes, r)
		listings := c.pages[server].listings
		for _, client := range slices.Sorted(maps.Keys(listings)) {
			for _, f := range listings[client].filters {
				k.Subscriptions = append(k.Subscriptions, Subscription{
					Client: client,
					Server: server,
					Rule:   f.String(),
					Away:   listings[client].Away,
					filter: f,
				})
			}
		}
	}
	c.knowledge = k
	return k
}

// routes searches the graph of neighbours breadth first, and leaves out dispatchers that are down.
func (n *Node) routes() map[string]Route {
	routes := map[string]Route{n.self.name: {Server: n.self.name, Via: n.self.name, Hops: 0}}
	for queue := []string{n.self.name}; len(queue) > 0; queue = queue[1:] {
		from := routes[queue[0]]
		for _, name := range n.catalog.pages[from.Server].neighbors {
			if _, found := routes[name]; found || n.catalog.pages[name] == nil || n.missing(name, 0) {
				continue
			}
			r := Route{Server: name, Via: from.Via, Hops: from.Hops + 1}
			if from.Hops == 0 {
				r.Via = name
			}
			routes[name] = r
			queue = append(queue, name)
		}
	}
	return routes
}

// Ancestors returns those of a type, the parent first.
func (k *Knowledge) Ancestors(name string) []string {
	if t := k.types[name]; t != nil {
		return t.Ancestors
	}
	return nil
}

// Route returns the zero Route for a server that is not known.
func (k *Knowledge) Route(server string) Route {
	if i := slices.IndexFunc(k.Routes, func(r Route) bool { return r.Server == server }); i >= 0 {
		return k.Routes[i]
	}
	return Route{}
}

// Matching returns the first subscription of each client that wants an event.
func (k *Knowledge) Matching(event kqml.Value) (found []Subscription) {
	forms := append(asAncestors(k.types, event), event)
	seen := map[string]bool{}
	for _, sub := range k.Subscriptions {
		if !seen[sub.Client] && slices.ContainsFunc(forms, sub.filter.Match) {
			found = append(found, sub)
			seen[sub.Client] = true
		}
	}
	return found
}
