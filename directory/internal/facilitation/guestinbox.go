package facilitation

import (
	"cmp"
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A facilitator sends a link one copy of a message for each subscription or
// group member that it is for, one after another, and does not say which is
// whose. So the first copy goes to all of them, and the rest are dropped.
type copies struct {
	of   kqml.Message
	left int
}

// route hands out the messages that name none of the guest's objects.
func (g *Guest) route(r *object.Request) (taken bool) {
	m := r.Message()
	receiver := m.Get(kqml.Receiver)
	if err := object.ErrorOf(m); err != nil && m.Get(kqml.Sender).Is(Name) {
		g.exe.Logger().Warn("the facilitator refused a message", "error", err)
		return true
	}
	g.mu.Lock()
	takers := g.members[fold.Case(receiver.String())]
	sent := len(takers)
	if receiver.IsZero() {
		takers, sent = g.subscribers(m)
	}
	if g.isCopy(m) {
		takers = nil
	} else if sent > 1 {
		g.expect(m, sent-1)
	}
	g.mu.Unlock()
	if sent == 0 && !receiver.IsZero() {
		r.Fail(fault.Errorf(object.ErrUnreachable, "%s has no object named %.80s", g.exe.Name(), receiver))
	}
	for _, to := range takers {
		if err := r.Forward(to, m); err != nil {
			r.Fail(err)
		}
	}
	return true
}

// subscribers returns the objects that m is for, and how many copies will come.
// The :sender in a pattern may be a group that only the facilitator knows, so
// such a pattern counts only if no other explains why m has come.
func (g *Guest) subscribers(m kqml.Message) (takers []*object.Shadow, sent int) {
	for _, loosely := range []bool{false, true} {
		patterns := map[string]bool{}
		for _, s := range g.served {
			v := m
			if loosely {
				v = m.With(kqml.Sender, cmp.Or(s.pattern.Param(kqml.Sender).Value(), m.Get(kqml.Sender)))
			}
			if s.pattern.Match(v.Value()) {
				takers = append(takers, s.by)
				patterns[s.pattern.String()] = true
			}
		}
		sent = len(patterns)
		if sent > 0 {
			break
		}
	}
	return takers, sent
}

// maxAwaited bounds the messages whose further copies are awaited. Copies from
// different senders can interleave.
const maxAwaited = 64

func (g *Guest) expect(m kqml.Message, more int) {
	surplus := max(0, len(g.copies)-maxAwaited+1)
	g.copies = append(g.copies[surplus:], copies{of: m, left: more})
}

func (g *Guest) isCopy(m kqml.Message) bool {
	i := slices.IndexFunc(g.copies, func(c copies) bool { return c.of == m })
	if i >= 0 {
		g.copies[i].left--
		if g.copies[i].left == 0 {
			g.copies = slices.Delete(g.copies, i, i+1)
		}
	}
	return i >= 0
}
