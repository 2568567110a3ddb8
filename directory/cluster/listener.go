package cluster

import (
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/internal/service/inside"
)

// A listener is the subscriptions by which others come to an executable. They exist only while it
// has a lease, so that no two executables answer to one name.
type listener struct {
	c        *Cluster
	accepted chan struct{} // Callers wait until this is closed.

	mu             sync.Mutex
	leased, closed bool
	own, shared    []*nats.Subscription
}

const (
	anyMember = "members" // anyMember is the queue group that all members share.

	// maxWaiting bounds the bytes that wait at each subscription. Beyond it NATS drops requests.
	maxWaiting = 16 << 20
)

// change calls f under the lock, and brings the subscriptions into line.
func (d *listener) change(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
	open := d.leased && !d.closed
	name := token(d.c.exe.Name())
	d.keep(&d.own, open, "", "open."+name, "at."+name+".*")
	select {
	case <-d.accepted:
		d.keep(&d.shared, open, anyMember, "open", "ask.*")
	default:
	}
}

// keep makes or drops a pair of subscriptions: one for links, and one for single questions.
func (d *listener) keep(subs *[]*nats.Subscription, open bool, queue, links, questions string) {
	if !open {
		for _, sub := range *subs {
			_ = sub.Unsubscribe() // This fails only without a connection.
		}
		*subs = nil
	} else if *subs == nil {
		for subject, serve := range map[string]nats.MsgHandler{links: d.admit, questions: d.c.gateway.serve} {
			sub, err := d.c.nats.QueueSubscribe(d.c.prefix+subject, queue, func(m *nats.Msg) {
				select {
				case <-d.accepted:
					serve(m)
				case <-d.c.ctx.Done():
				}
			})
			// Either call fails only if the connection is closed.
			if err == nil && sub.SetPendingLimits(-1, maxWaiting) == nil {
				*subs = append(*subs, sub)
			}
		}
	}
}

func (d *listener) admit(m *nats.Msg) {
	if l := d.c.links.accept(m); l != nil {
		if _, err := inside.Attach(d.c.exe, "nats "+m.Reply[len(d.c.prefix):], l); err != nil {
			d.c.log.Debug("a link was refused", "cause", err)
		}
	}
}
