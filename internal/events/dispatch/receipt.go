package dispatch

// A Fate is what has become of an event that was given to one client.
type Fate string

// The fates. Only Queued and Sent can still change.
const (
	Queued    Fate = "queued"    // It waits in the backlog of a client that is absent or behind.
	Sent      Fate = "sent"      // The client has not said that it took the event.
	Delivered Fate = "delivered" // The client has acknowledged it.
	Moved     Fate = "moved"     // It went with the client's backlog to another dispatcher.
	Dropped   Fate = "dropped"   // It was never sent, and passed a limit or its client ended.
)

// A Receipt follows one event through a backlog, for monitors. It is not stored. Like the
// node, it is for one goroutine at a time.
type Receipt struct {
	session *session // session is nil once the event has left the backlog.
	number  int64
	final   Fate
}

// Fate says where the event is now.
func (r *Receipt) Fate() Fate {
	switch s := r.session; {
	case s == nil:
		return r.final
	case s.present() && s.sent >= r.number:
		return Sent
	}
	return Queued
}

// settle is called as the event leaves the backlog.
func (r *Receipt) settle() {
	switch s := r.session; {
	case s.Received >= r.number:
		r.final = Delivered
	case s.Leaving != "":
		r.final = Moved
	case s.sent >= r.number:
		r.final = Sent
	default:
		r.final = Dropped
	}
	r.session = nil
}
