package core

import (
	"context"

	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// A route says where a shadow's messages go: to a local object or down a link.
type route struct {
	object   *Object
	provider string // This is set if a broker chose it.

	link     *Link
	receiver string // This is KQML text, or empty for none.
	misses   uint32 // This is what link.misses was when the route was found.

	bare   bool   // It was found here by a name that may yet be yielded.
	yields uint32 // This is what names.Yields gave at that time.
}

func (l *Link) route(name string) *route {
	r := &route{link: l, misses: l.misses.Load()}
	if name != "" {
		r.receiver = kqml.Word(name).String()
	}
	return r
}

func (r *route) executable() *Executable {
	if r.object != nil {
		return r.object.exe
	}
	return r.link.exe
}

func (r *route) name() string {
	if r.object != nil {
		return r.object.name
	}
	return r.receiver
}

// toPeer reports whether the route goes down a link to a Bond executable.
func (r *route) toPeer() bool { return r.link != nil && r.link.Peer() != "" }

// isGood reports whether a search would still find the same route.
func (r *route) isGood() bool {
	if r.bare && r.yields != r.executable().names.Yields() {
		return false
	}
	if r.object != nil {
		return !r.object.isGone()
	}
	return !r.link.wire.IsBroken() && r.misses == r.link.misses.Load()
}

func (r *route) equals(other *route) bool {
	return r.link == other.link && r.object == other.object && r.receiver == other.receiver
}

// checkLink fails if the route is by a link that has broken, so that no answer could come.
func (r *route) checkLink() error {
	if r.link != nil && r.link.wire.IsBroken() {
		return r.link.brokenError()
	}
	return nil
}

// source returns what stands for the route's other end among the slots.
func (r *route) source() *slots.Source[question] {
	if r.link == nil {
		return &r.object.exe.slots.Local
	}
	return &r.link.source
}

// transmit queues a message on a link. For a local object it returns the job instead, so that the
// caller can check for a cycle before queueing it. A slot other than 0 becomes the message's label.
func (r *route) transmit(ctx context.Context, out *outgoing, from *Object, slot uint64) (*Job, error) {
	if withheld := r.withheld(); withheld != nil {
		return nil, withheld
	}
	if from != nil && from.stored {
		if displaced := from.displaced(); displaced != nil {
			return nil, displaced
		}
	}
	e := r.executable()
	behalf := behalfOf(ctx, e)
	if r.object != nil && out.call != nil && out.key == "" && behalf == nil {
		if j := r.bypassText(out, from, slot); j != nil {
			return j.reachedBy(r.bare), nil
		}
	}
	buf := takeScratch()
	defer recycleScratch(buf)
	text, err := out.compose(*buf, r, from, slot)
	*buf = text
	if err != nil {
		return nil, err
	}
	j, err := r.transmitText(ctx, text, behalf, slot != 0)
	if j != nil && out.timeout != 0 {
		j.Work.(*Request).deadline = e.deadlineAfter(out.timeout)
	}
	return j, err
}

// transmitText is transmit for a message that has been composed.
func (r *route) transmitText(ctx context.Context, text []byte, behalf *Request, isQuestion bool) (j *Job, err error) {
	switch {
	case behalf != nil:
		j, err = behalf.transmit(ctx, text, r)
	case r.object != nil:
		j, err = localRequest(r.object, text)
	default:
		err = r.link.send(ctx, text, isQuestion)
	}
	return j.reachedBy(r.bare), err
}
