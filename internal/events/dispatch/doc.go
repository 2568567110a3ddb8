// Package dispatch is the logic of one publish/subscribe dispatcher, with no
// network, disk, goroutine or timer. A [Node] takes calls, messages and ticks, and
// acts through a [Host]. Package pubsub is the host that makes it an object.
//
// # Events
//
// The dispatcher that accepts an event is its origin. It finds the groups that
// want the event, and logs it in a numbered [Chunk]. What one origin publishes
// to one group is a stream, in which each chunk names the one before.
//
// A group's tree carries chunks, and news of the streams' heads, but promises
// nothing else. Each subscription has a cursor in each stream. Whatever it lacks,
// after a crash, a repair or a move, it asks the origin for. So a client's whole
// position is in its own session, and a hand-over only has to move that.
//
// A session has a [Clock] of all that its client has been given or has published,
// and each chunk bears its publisher's. A session holds a chunk back until the
// parts of that clock that concern its own groups have been delivered.
//
// # Losses
//
// A stream's positions count its events, so most gaps are exact. The files late.go, run.go,
// rollback.go and twin.go deal with what those cannot show: a group that an origin hears of late,
// and a dispatcher that has gone back to a backup or has another's name. Where events may be
// gone and nobody can count them, a [Loss] gives every subscriber a gap that says so.
//
// # Agvents
//
// Every node holds the same [Knowledge]: the advertised types, the subscriptions to
// them, and the graph of neighbours. Package agvent reads it to run behaviour, and
// hands the chosen subscribers their agvents with [Node.Give].
//
// # What the host owes
//
// Messages to a peer arrive in order and once, from [Node.Up] until [Node.Down].
// If the node is durable, nothing that it asks of the host may show outside until
// the [Node.Changes] made up to then are on disk.
package dispatch
