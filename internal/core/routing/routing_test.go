package routing_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core/budget"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/routing"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// A link has no connection, and only counts what it is asked to keep open for.
type link struct {
	end     routing.End[*link]
	holder  names.Holder[*link]
	peer    string
	broken  bool
	owed    int
	backlog int
}

func (l *link) Peer() string         { return l.peer }
func (l *link) IsBroken() bool       { return l.broken }
func (l *link) IsClosed() bool       { return l.broken }
func (l *link) BrokenError() error   { return errors.New("it is broken") }
func (l *link) Owe()                 { l.owed++ }
func (l *link) Settle()              { l.owed-- }
func (l *link) RemoveBacklog(n int)  { l.backlog -= n }
func (l *link) AddBacklog(n int) int { l.backlog += n; return l.backlog }

type deaf struct{}

func (deaf) ObjectChanged(*int, bool)  {}
func (deaf) AgentChanged(string, bool) {}

type relay struct {
	*routing.Table[*int, *link]
	names  *names.Table[*int, *link]
	memory *budget.Budget
}

func newRelay() *relay {
	r := &relay{names: names.NewTable[*int, *link]("alpha", deaf{}), memory: budget.New(1 << 20)}
	r.Table = routing.NewTable(routing.Config{Subscriptions: 1, Wait: time.Minute, Memory: r.memory}, r.names)
	return r
}

func (r *relay) link(peer string) *link {
	l := &link{peer: peer}
	l.holder.Link = l
	l.end.Wire = l
	l.end.Names = &l.holder
	if peer != "" {
		r.names.AddPeer(&l.holder, peer)
	}
	return l
}

func open(text string) *envelope.Envelope {
	env := new(envelope.Envelope)
	env.Open(is.Must(kqml.ParseMessage(text)))
	return env
}

func (r *relay) follow(from, to *link, text string) (*routing.Question[*link], error) {
	return r.Follow(&from.end, &to.end, open(text), envelope.Address{Sender: "ann@alpha", Receiver: "counter"})
}

func TestAReturnAddressLeadsBackToItsLink(t *testing.T) {
	r := newRelay()
	nameless, beta, gamma := r.link(""), r.link("beta"), r.link("gamma")
	for _, c := range []struct {
		from           *link
		sender, wantAs string
	}{
		{nameless, "ann", "ann"},
		{nameless, "", ""},
		{gamma, "counter", "counter@gamma"},
		{gamma, "counter@delta", "counter@delta"},
	} {
		var sender kqml.Value
		if c.sender != "" {
			sender = kqml.Word(c.sender)
		}
		back, as := r.NextLink(r.ReturnAddress(&c.from.end, &beta.end, sender))
		is.Equal(t, back == c.from, true)
		is.Equal(t, as, c.wantAs)
	}
}

func TestAQuestionHoldsItsAskersLinkUntilItsLastAnswer(t *testing.T) {
	r := newRelay()
	ann, beta := r.link(""), r.link("beta")
	q := is.Must(r.follow(ann, beta, "(stream-all :reply-with q)"))
	for _, c := range []struct {
		answer   string
		wantOwed int
	}{{"(tell :in-reply-to Q)", 1}, {"(eos :in-reply-to q)", 0}} {
		is.Equal(t, r.Match(&beta.end, "ANN@alpha", open(c.answer)) == q, true)
		r.Answered(q)
		is.Equal(t, ann.owed, c.wantOwed)
	}
	is.Equal(t, beta.end.OwesAnswers(), false)
	is.Equal(t, r.memory.Used(), 0)
}

func TestEachEndLearnsThatTheOtherHasGone(t *testing.T) {
	r := newRelay()
	ann, bob, beta := r.link(""), r.link(""), r.link("beta")
	is.Must(r.follow(ann, beta, "(subscribe :reply-with a)"))
	is.Failure(t, is.Err(r.follow(ann, beta, "(subscribe :reply-with c)")), nil, "too many subscriptions")
	is.Must(r.follow(bob, beta, "(ask-one :reply-with b)"))

	var told []string
	tell := func(q *routing.Question[*link]) { told = append(told, q.Asked.Label.String()) }
	r.Closed(&ann.end, tell)
	is.Equal(t, told, []string{"a"})
	r.Broken(&beta.end, tell)
	is.Equal(t, told, []string{"a", "b"})
	is.Equal(t, beta.end.IsGivenUp(), true)
	is.Equal(t, []int{ann.owed, ann.backlog, bob.owed, bob.backlog}, []int{0, 0, 0, 0})
}

func TestAnUnansweredQuestionIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay()
		ann, beta := r.link(""), r.link("beta")
		is.Must(r.follow(ann, beta, "(ask-one :reply-with q)"))
		time.Sleep(time.Minute + time.Second)
		synctest.Wait()
		is.Equal(t, beta.end.OwesAnswers(), false)
	})
}
