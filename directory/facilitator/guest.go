package facilitator

import (
	"github.com/bondkqml/bond/directory/internal/facilitation"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Guest is an executable's place at another facilitator, such as TRIPS's. It
// repeats its registrations and subscriptions on each new link. A refusal from
// the facilitator is logged. Its methods are safe for concurrent use.
type Guest facilitation.Guest

func (g *Guest) inner() *facilitation.Guest { return (*facilitation.Guest)(g) }

// Join keeps exe connected to the facilitator at url, which need not be up yet.
func Join(exe *object.Executable, url string) (*Guest, error) {
	g, err := facilitation.Join(exe, url)
	return (*Guest)(g), err
}

// Offer registers the object's name at the facilitator, in the given groups.
func (g *Guest) Offer(o *object.Object, groups ...string) error {
	return g.inner().Offer(o, groups...)
}

// Serve offers the object, and subscribes it to the pattern.
func (g *Guest) Serve(o *object.Object, pattern kqml.Pattern) error {
	return g.inner().Serve(o, pattern)
}

// Shadow returns a shadow of an agent at the facilitator. An object that sends
// to it must be offered, or the reply finds no way back.
func (g *Guest) Shadow(name string) *object.Shadow {
	return g.inner().Shadow(name)
}

// Subscribers is like Shadow, for whoever has subscribed to a pattern that a
// message matches.
func (g *Guest) Subscribers() *object.Shadow {
	return g.inner().Subscribers()
}

// Close leaves the facilitator.
func (g *Guest) Close() {
	g.inner().Close()
}
