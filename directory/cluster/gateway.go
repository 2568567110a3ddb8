package cluster

import (
	"hash/maphash"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	// A search for one name holds up only the questions in its lane.
	lanes       = 8
	laneBytes   = 4 << 20
	laneAskers  = 16 << 10
	sweepPeriod = time.Second
)

// linkVerbs are the verbs that leave something behind for a link, which a request does not have.
var linkVerbs = []string{kqml.Subscribe, kqml.StreamAll, kqml.Standby, kqml.Register, kqml.Unregister, kqml.Advertise, kqml.TransportAddress}

// A gateway puts the requests of plain NATS clients to the executable, as an agent would.
type gateway struct {
	c    *Cluster
	seed maphash.Seed

	mu    sync.Mutex
	lanes [lanes]*lane // Each is made when it is first needed.
}

// A lane is one link from the gateway. All that is for one name takes the same one, in order.
type lane struct {
	c    *Cluster
	pipe net.Conn
	wake chan struct{}
	gone chan struct{}

	mu     sync.Mutex
	queue  []byte
	askers map[string]asker // The keys are the labels that the lane gave the questions.
	last   uint64
	swept  time.Time
}

type asker struct {
	subject         string
	label, receiver kqml.Value
	since           time.Time
}

func (g *gateway) serve(m *nats.Msg) {
	who := asker{subject: m.Reply, since: time.Now()}
	if !g.mayAnswerAt(m.Reply) {
		return
	}
	question, err := kqml.ParseMessage(string(m.Data))
	if err != nil {
		g.c.fail(who, object.ErrMalformed, err.Error())
		return
	}
	name, err := nameOf(lastToken(m.Subject))
	who.label = question.Get(kqml.ReplyWith).Clone()
	who.receiver = kqml.Word(name)
	switch {
	case err != nil || who.receiver.Kind() != kqml.KindWord:
		g.c.fail(who, object.ErrBadArgument, "the subject does not end in a name: write each unusual byte as = and two hexadecimal digits")
	case slices.ContainsFunc(linkVerbs, question.Is):
		g.c.fail(who, object.ErrBadArgument, question.Verb()+" needs a link, as a request has one answer: connect to a listener, or use --to nats://")
	default:
		if l, err := g.lane(fold.Case(name)); err != nil {
			g.c.fail(who, object.ErrUnreachable, err.Error())
		} else if !l.put(question.With(kqml.Receiver, who.receiver), who) {
			g.c.fail(who, object.ErrBusy, "too many requests are waiting")
		}
	}
}

// mayAnswerAt reports whether an answer may go to a subject that a stranger chose. It would be
// published there on this connection, and with its permissions.
func (g *gateway) mayAnswerAt(subject string) bool {
	if len(subject) > maxSubject || strings.HasPrefix(subject, "$") {
		return false
	}
	isMemberInbox := strings.HasPrefix(subject, g.c.prefix+memberRole+".inbox.")
	isGuests := strings.HasPrefix(subject, g.c.prefix+guestRole+".")
	return isMemberInbox || isGuests || !strings.HasPrefix(subject, "bond.")
}

func (c *conn) fail(who asker, code object.Code, comment string) {
	c.answer(who, (&object.Error{Code: code, Comment: comment}).Message())
}

func (c *conn) answer(who asker, m kqml.Message) {
	if who.subject == "" {
		return
	}
	text := m.With(kqml.InReplyTo, who.label).String()
	if err := c.fits("an answer", len(text), object.ErrLimit); err != nil {
		tooLarge := &object.Error{Code: object.ErrLimit, Comment: err.Error()}
		text = tooLarge.Message().With(kqml.InReplyTo, who.label).String()
	}
	_ = c.nats.Publish(who.subject, []byte(text)) // If this fails, the asker times out.
}

func (g *gateway) lane(name string) (*lane, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	place := &g.lanes[maphash.String(g.seed, name)%lanes]
	if l := *place; l != nil {
		select {
		case <-l.gone:
		default:
			return l, nil
		}
	}
	near, far := net.Pipe()
	link, err := inside.Attach(g.c.exe, "nats requests", laneEnd{far, g.c.identity})
	if err != nil {
		return nil, err
	}
	l := &lane{c: g.c, pipe: near, wake: make(chan struct{}, 1), gone: make(chan struct{}), askers: map[string]asker{}}
	*place = l
	if !g.c.spawn(l.read) || !g.c.spawn(l.write) {
		link.Close()
	}
	return l, nil
}

// A laneEnd is the executable's end of a lane.
type laneEnd struct {
	net.Conn
	identity string
}

func (e laneEnd) CloseWrite() error { return e.Close() }
func (e laneEnd) Identity() string  { return e.identity }
func (laneEnd) Watch(func() bool)   {}

// put reports false if the lane is full.
func (l *lane) put(question kqml.Message, who asker) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if who.since.Sub(l.swept) > sweepPeriod {
		wait := l.c.exe.Limits().Wait
		maps.DeleteFunc(l.askers, func(_ string, a asker) bool { return who.since.Sub(a.since) > wait })
		l.swept = who.since
	}
	if len(l.queue) >= laneBytes || len(l.askers) >= laneAskers {
		return false
	}
	var label kqml.Value
	if who.subject != "" {
		l.last++
		label = kqml.Word("n" + strconv.FormatUint(l.last, 10))
		l.askers[label.String()] = who
	}
	l.enqueue(question.With(kqml.ReplyWith, label))
	return true
}

// enqueue is called with the mutex held.
func (l *lane) enqueue(m kqml.Message) {
	l.queue = append(l.queue, m.String()...)
	l.queue = append(l.queue, '\n')
	blocking.Nudge(l.wake)
}

func (l *lane) write() {
	for {
		select {
		case <-l.wake:
		case <-l.gone:
			return
		}
		l.mu.Lock()
		text := l.queue
		l.queue = nil
		l.mu.Unlock()
		if len(text) > 0 {
			_, _ = l.pipe.Write(text) // The reader learns of a failure too.
		}
	}
}

// read ends when the executable closes the link.
func (l *lane) read() {
	defer close(l.gone)
	defer l.pipe.Close()
	answers := kqml.NewReader(l.pipe)
	limits := l.c.exe.Limits()
	answers.MaxSize = 2 * limits.MessageSize
	answers.MaxDepth = 2 * limits.Nesting
	for {
		m, err := answers.Read()
		if err != nil {
			return
		}
		label := m.Get(kqml.InReplyTo)
		l.mu.Lock()
		who, waits := l.askers[fold.Case(label.String())]
		delete(l.askers, fold.Case(label.String()))
		// More answers would follow, and nobody would take them.
		if waits && m.Is(kqml.Ready) {
			discard := kqml.NewMessage(kqml.Discard, kqml.Value{}).With(kqml.Receiver, who.receiver).With(kqml.InReplyTo, label)
			l.enqueue(discard)
		}
		l.mu.Unlock()
		l.c.answer(who, m)
	}
}
