// Package agvent publishes events that carry their own behaviour. An agvent runs on
// each server that it comes to, chooses where its clones go, talks with subscribers
// where they are, and reports back.
//
// A server is a dispatcher of package pubsub, with one more call:
//
//	err := pubsub.Host(exe, pubsub.Config{Neighbors: neighbors})
//	err = agvent.Host(exe, agvent.Limits{})
//
// A subscriber names the operations of its object that agvents may use:
//
//	bidder, err := agvent.Connect(ctx, exe, url, agvent.Config{Object: o.Shadow(), Open: []string{"bid"}})
//	err = bidder.Subscribe(ctx, "rule cheap onAgvent lot where price < 370")
//	arrival, err := bidder.Next(ctx) // holds the dialogues that come before it
//
// A publisher advertises a type, and writes the behaviour in Starlark:
//
//	haggle, err := agvent.Compile("haggle.star", `
//	def on_subscriber(agvent, subscriber):
//	    agvent.report("offer", price = subscriber.ask("bid", asking = 400))
//	`)
//	err = seller.Advertise(ctx, agvent.Type{Name: "lot", Attributes: []string{"price"}})
//	reports, err := seller.Publish(ctx, agvent.Agvent{Content: Lot{Price: 300}, Behavior: haggle})
//
// Behaviour runs in worker processes, which are copies of the running program. A copy
// never reaches main, but it may run other packages' init functions, so keep effects out
// of those. docs/agvents.md has what a script is offered, and its limits.
package agvent
