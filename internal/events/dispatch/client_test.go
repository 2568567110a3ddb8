package dispatch_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// A client does what any must: it keeps its ticket, and sends again whatever has
// not been answered. It removes no duplicate and puts nothing in order.
type client struct {
	*world
	name    string
	ticket  dispatch.Ticket
	visit   *visit
	refusal error // of its last move

	published, sent, acknowledged int64
	everSent                      int64        // on any visit
	outbox                        []kqml.Value // those after acknowledged
	wishes                        []*wish      // those not yet answered

	got     []kqml.Value
	lost    int64
	unknown int             // gaps without a count
	filters map[string]bool // those that it has subscribed to
	deaf    bool            // it acknowledges nothing

	onEvent    func(kqml.Value)
	onUnknown  func()
	onAccepted func(by *process, events []kqml.Value)
	onRestored func(w dispatch.Welcome, doubtful []kqml.Value)
}

// A wish is a change of subscription.
type wish struct {
	filter *rule.Filter
	on     bool
	sent   bool
	then   func()
}

// A visit is a client's link to a dispatcher.
type visit struct {
	*client
	to       *process
	up, down pipe
	id       string // these two as the dispatcher knows them
	move     int64
	welcomed bool
}

func (c *client) moveIn(at *machine) {
	c.moveOut()
	if at.process == nil {
		return
	}
	v, p, ticket := &visit{client: c, to: at.process}, at.process, c.ticket
	c.visit, p.visits = v, append(slices.DeleteFunc(p.visits, func(v *visit) bool { return v.up.cut }), v)
	done := func(w dispatch.Welcome, err error) {
		v.id, v.move = w.Client, w.Move
		if v.up.cut && err == nil {
			p.later(1, v.leave)
		}
		v.answer(func() { v.welcome(w, err) })
	}
	v.call(func() {
		if ticket.Client == "" {
			done(p.Open(fmt.Sprint(c.name, "-", c.agenda.added), "secret of "+c.name))
		} else {
			p.Rejoin(ticket, fmt.Sprint(c.name, "-", c.agenda.added), ticket.Token, done)
		}
	})
}

func (v *visit) call(step func())   { v.through(&v.up, func() { v.to.do(step) }) }
func (v *visit) answer(hear func()) { v.to.effect(func() { v.through(&v.down, hear) }) }
func (v *visit) leave()             { v.to.do(func() { v.to.MoveOut(v.id, v.move) }) }

func (v *visit) welcome(w dispatch.Welcome, err error) {
	v.refusal = err
	if err != nil {
		v.drop()
		return
	}
	if v.ticket.Client != "" && w.Restored > v.ticket.Move {
		v.recover(w)
	}
	v.ticket, v.welcomed, v.sent = w.Ticket, true, v.acknowledged
	for _, w := range v.wishes {
		w.sent = false
	}
	v.acknowledge()
	v.push()
}

// recover follows a welcome from a dispatcher that has forgotten part of the client's past. It gives
// up the events that may have been accepted, and puts its subscriptions right.
func (c *client) recover(w dispatch.Welcome) {
	doubtful := c.outbox[:c.everSent-c.acknowledged]
	c.outbox = c.outbox[len(doubtful):]
	c.acknowledged = w.Published
	c.everSent = w.Published
	c.published = w.Published + int64(len(c.outbox))
	var repairs []*wish
	for _, filter := range w.Subscriptions {
		if !c.filters[filter] {
			repairs = append(repairs, &wish{filter: parsed(filter), then: func() {}})
		}
	}
	for _, filter := range slices.Sorted(maps.Keys(c.filters)) {
		if !slices.Contains(w.Subscriptions, filter) {
			repairs = append(repairs, &wish{filter: parsed(filter), on: true, then: c.noteUnknown})
		}
	}
	c.wishes = append(repairs, c.wishes...)
	if c.onRestored != nil {
		c.onRestored(w, doubtful)
	}
}

func (c *client) noteUnknown() {
	if c.onUnknown != nil {
		c.onUnknown()
	}
}

var filters sync.Map // parsing is slow, and a filter is never changed

func parsed(text string) *rule.Filter {
	f, found := filters.Load(text)
	if !found {
		f, _ = filters.LoadOrStore(text, is.Must(rule.Parse(text)))
	}
	return f.(*rule.Filter)
}

// drop loses what is on its way in both directions. The dispatcher may take long
// to notice.
func (v *visit) drop() {
	v.up.cut, v.down.cut = true, true
	if v.visit == v {
		v.visit = nil
		v.after(v.upTo(25*v.delay), v.leave)
	}
}

func (c *client) moveOut() {
	if c.visit != nil {
		c.visit.drop()
	}
}

func (c *client) present() bool { return c.visit != nil && c.visit.welcomed }

func (v *visit) acknowledge() {
	if received := v.ticket.Received; !v.deaf {
		v.call(func() { _ = v.to.Acknowledge(v.id, v.move, received) }) // it fails if evicted
	}
}

func (c *client) publish(events ...kqml.Value) {
	c.outbox, c.published = append(c.outbox, events...), c.published+int64(len(events))
	c.push()
}

func (c *client) wish(filter string, on bool, then func()) {
	c.wishes = append(c.wishes, &wish{filter: parsed(filter), on: on, then: then})
	c.push()
}

func (c *client) push() {
	if !c.present() {
		return
	}
	v := c.visit
	if first, last := c.sent+1, c.published; first <= last {
		events := slices.Clone(c.outbox[c.sent-c.acknowledged:])
		c.sent = last
		c.everSent = last
		v.call(func() {
			if v.to.Publish(v.id, v.move, first, dispatch.Batch{Events: events}) == nil {
				if c.onAccepted != nil {
					c.onAccepted(v.to, events)
				}
				v.answer(func() { c.outbox, c.acknowledged = c.outbox[last-c.acknowledged:], last })
			}
		})
	}
	if len(c.wishes) > 0 && !c.wishes[0].sent {
		v.ask(c.wishes[0])
	}
}

func (v *visit) ask(w *wish) {
	w.sent = true
	done := func(err error) {
		if err == nil {
			v.answer(func() {
				v.wishes = v.wishes[1:]
				v.noteGranted(w)
				w.then()
				v.push()
			})
		}
	}
	v.call(func() {
		if w.on {
			_ = v.to.Subscribe(v.id, v.move, w.filter, done) // it fails if evicted
		} else {
			done(v.to.Unsubscribe(v.id, v.move, w.filter))
		}
	})
}

func (c *client) noteGranted(w *wish) {
	if c.filters == nil {
		c.filters = map[string]bool{}
	}
	if w.on {
		c.filters[w.filter.String()] = true
	} else {
		delete(c.filters, w.filter.String())
	}
}

func (p *process) visitOf(client string, move int64) *visit {
	if i := slices.IndexFunc(p.visits, func(v *visit) bool { return v.id == client && v.move == move }); i >= 0 {
		return p.visits[i]
	}
	return nil
}

func (p *process) Evict(client string, move int64) {
	if v := p.visitOf(client, move); v != nil {
		v.answer(v.drop)
	}
}

func (p *process) Deliver(client string, move int64, d dispatch.Delivery) {
	v := p.visitOf(client, move)
	if v == nil {
		return
	}
	v.answer(func() {
		if d.First != v.ticket.Received+1 {
			panic(fmt.Sprintf("%s has had %d events, and is sent number %d", v.name, v.ticket.Received, d.First))
		}
		v.ticket.Received += d.Lost
		if d.Unknown {
			v.unknown++
			v.noteUnknown()
		} else {
			v.lost += d.Lost
		}
		if d.Chunk != nil {
			for _, event := range slices.Collect(d.Chunk.Events.Items())[d.Skip:] {
				v.ticket.Received++
				v.got = append(v.got, event)
				if v.onEvent != nil {
					v.onEvent(event)
				}
				if v.down.cut {
					return
				}
			}
		}
		v.acknowledge()
	})
}
