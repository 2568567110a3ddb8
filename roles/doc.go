// Package roles runs conversations with whichever nodes are in a zone, as they come
// and go. Declare a role once, with the types that go to a participant and come back:
//
//	var Voter = roles.NewRole[Motion, bool]("voter")
//
// A node says where it is, in any dimensions, and which roles it plays:
//
//	node, err := roles.Host(exe, roles.Config{Resolver: roles.Server("tcp://127.0.0.1:6200")})
//	err = node.Set("position", []float64{3, 4})
//	err = Voter.Serve(node, func(ctx context.Context, m Motion) (bool, error) { return m.Cost < 10, nil })
//
// Any node may start a session. From then until it ends, each node in the zone that
// plays the role has a participant of its own for that session, and no other node has:
//
//	near := roles.Where("distance(self.position, peer.position) < 20")
//	session, err := Voter.Start(ctx, node, near, Motion{Cost: 7})
//	defer session.Close()
//	event, err := session.Next(ctx) // Entered, Said, Complete, Left, Silent or Refused
//
// Packages mutex and contractnet are protocols built on this one. docs/roles.md has
// the guarantees, and the messages with which any KQML agent can take part.
package roles
