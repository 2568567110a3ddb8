package link

import "sync/atomic"

// Traffic is what has passed over one link or many. Greetings and heartbeats count as bytes,
// but not as messages.
type Traffic struct{ MessagesIn, MessagesOut, BytesIn, BytesOut int64 }

func (t *Traffic) add(more Traffic) {
	t.MessagesIn += more.MessagesIn
	t.MessagesOut += more.MessagesOut
	t.BytesIn += more.BytesIn
	t.BytesOut += more.BytesOut
}

// AtLeast returns the larger of each two counters. They can fall for a moment, because a message
// is left out before it is counted.
func (t Traffic) AtLeast(earlier Traffic) Traffic {
	return Traffic{
		MessagesIn:  max(t.MessagesIn, earlier.MessagesIn),
		MessagesOut: max(t.MessagesOut, earlier.MessagesOut),
		BytesIn:     max(t.BytesIn, earlier.BytesIn),
		BytesOut:    max(t.BytesOut, earlier.BytesOut),
	}
}

// counters hold a link's traffic, apart from what its outbox counts.
type counters struct {
	messagesIn, bytesIn           atomic.Int64
	leftOutMessages, leftOutBytes atomic.Int64 // These were sent.
	ignored                       atomic.Bool
}

// Traffic returns the link's own.
func (l *Link) Traffic() Traffic {
	c := &l.counters
	if c.ignored.Load() {
		return Traffic{}
	}
	messages, bytes := l.out.accepted()
	return Traffic{
		MessagesIn:  c.messagesIn.Load(),
		MessagesOut: messages - c.leftOutMessages.Load(),
		BytesIn:     c.bytesIn.Load(),
		BytesOut:    bytes - c.leftOutBytes.Load(),
	}
}

// IgnoreTraffic leaves all that passes over the link out of the figures.
func (l *Link) IgnoreTraffic() { l.counters.ignored.Store(true) }

// LeaveOut calls send, and keeps the text that it sends out of the figures. The text is taken off
// first, so that the figures are never too high.
func (l *Link) LeaveOut(text []byte, send func() error) error {
	l.counters.leftOutMessages.Add(1)
	l.counters.leftOutBytes.Add(int64(len(text)))
	err := send()
	if err != nil {
		l.counters.leftOutMessages.Add(-1)
		l.counters.leftOutBytes.Add(-int64(len(text)))
	}
	return err
}
