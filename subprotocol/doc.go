// Package subprotocol lets a program talk to objects that it was not written for.
//
// [Common] finds the ground that two objects share, and [Describe] what a
// subprotocol's messages are. Where that has states, [Reach] works out which
// messages lead to the one wanted, and sends them:
//
//	facts := subprotocol.Facts{"user": "ann", "password": secret}
//	steps, err := subprotocol.Reach(ctx, provider, "connected", facts)
//
// Every object describes itself, from its Go declarations: see [object.Doc],
// [object.States] and [object.Leads]. The subfolders hold Bond's other subprotocols.
package subprotocol
