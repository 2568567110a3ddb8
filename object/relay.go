package object

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// This file passes messages from one link to another. Labels travel unchanged.
// Replies find their way back by name, so where a Bond peer is at either end
// the :sender is rewritten as a return address:
//
//	ann@alpha          the agent registered as ann here, or an object here
//	counter@beta       an object of the peer beta
//	SENDER~token@alpha any other sender, or none, on the link with that token

const maxReturnAddress = 4 * maxName

// onward returns the link that a name leads to without a search, and the
// :receiver to write there. It returns nil if there is none.
func (e *Executable) onward(receiver string) (*Link, string) {
	name, host := splitName(receiver)
	n := &e.names
	n.mu.RLock()
	defer n.mu.RUnlock()
	if !e.isHere(host) {
		return n.peer(host), receiver
	}
	if l := n.agent(name, host); l != nil {
		return l, name
	}
	if i := strings.LastIndexByte(name, '~'); i >= 0 && host != "" {
		return n.tokens[fold(name[i+1:])], name[:i]
	}
	return n.peer(name), name
}

// returnAddress gives the :sender to write when a message from l goes to
// another link.
func (l *Link) returnAddress(sender kqml.Value, to *Link) string {
	e, peer := l.exe, l.Peer()
	if peer == "" && to.Peer() == "" && !l.carried {
		return sender.String()
	}
	claimed := ""
	if word := kqml.Word(sender.Text()); word.Kind() == kqml.KindWord && len(word.String()) <= maxReturnAddress {
		claimed = word.String()
	}
	name, host := splitName(claimed)
	e.names.mu.RLock()
	registered, foremost, token := e.names.agents.Get(fold(name)) == l, e.names.peer(peer) == l, l.token
	yielded := e.names.yielded[fold(name)]
	e.names.mu.RUnlock()
	switch own := host == "" || strings.EqualFold(host, peer); {
	case own && registered && to.Peer() == "" && !yielded:
		return name
	case own && registered:
		return name + "@" + e.name
	case own && foremost && name == "":
		return peer + "@" + peer
	case own && foremost:
		return name + "@" + peer
	case token == "":
		token = l.newToken()
	}
	return claimed + "~" + token + "@" + e.name
}

// maxRelays bounds a message's way, as stale names can lead it in a circle.
const maxRelays = 16

// circling counts the relays in the message's return address. A reply may pass
// twice as many, so that it can report this very error.
func (env *envelope) circling() error {
	sender := env.sender.String()
	relays := strings.Count(sender, "~")
	if env.isReply() {
		relays /= 2
	}
	if relays < maxRelays && (relays == 0 || len(sender) <= maxReturnAddress) {
		return nil
	}
	return ErrCycle.errorf("the message has passed too many relays, which may be sending it in a circle: the limit is %d", maxRelays)
}

// newToken makes a name for the link that nobody can guess, as a client must get
// nothing that it did not ask for.
func (l *Link) newToken() string {
	n := &l.exe.names
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.token == "" {
		if l.token = fold(rand.Text()[:12]); !l.broken.Load() {
			n.tokens = with(n.tokens, l.token, l)
		}
	}
	return l.token
}

// appendReaddressed appends m with the given :sender and :receiver, which are
// KQML text or empty for none. Everything else keeps its place and spelling.
func appendReaddressed(dst []byte, m kqml.Message, was, now address) []byte {
	if was.receiver == now.receiver && (was.sender == now.sender || was.sender == "") {
		text := m.String()
		if dst = append(dst, text[:len(text)-1]...); was.sender == "" {
			dst = appendParam(dst, kqml.Sender, now.sender)
		}
		return append(dst, ")\n"...)
	}
	dst = append(append(dst, '('), m.Verb()...)
	for key, value := range m.Params() {
		switch text := value.String(); {
		case strings.EqualFold(key, kqml.Sender):
			dst, now.sender = appendParam(dst, key, now.sender), ""
		case strings.EqualFold(key, kqml.Receiver):
			dst, now.receiver = appendParam(dst, key, now.receiver), ""
		default:
			dst = appendParam(dst, key, text)
		}
	}
	return append(appendParam(appendParam(dst, kqml.Sender, now.sender), kqml.Receiver, now.receiver), ")\n"...)
}

type address struct{ sender, receiver string }

// relay passes on a message that came by l, and waits while the other link's
// queue is full. The sender is told of any failure.
func (l *Link) relay(ctx context.Context, env *envelope, was address, to *Link, receiver string) {
	e := l.exe
	now := address{l.returnAddress(env.sender, to), receiver}
	if e.guard != nil {
		if reason := l.permitRelay(env, e.localName(was.receiver), to, now.sender); reason != nil {
			e.refuse(l, env, kqml.Word(receiver), reason)
			return
		}
	}
	l.carry(ctx, env, was, now, to)
}

// carry is relay for a message that needs no permission, or has it.
func (l *Link) carry(ctx context.Context, env *envelope, was, now address, to *Link) {
	e := l.exe
	var followed *errand
	var err error
	switch withheld := to.withheld(was.receiver); {
	case e.closing.Load() && !env.isReply():
		err = e.closedError()
	case withheld != nil && !env.isReply():
		err = withheld
	case l.Peer() != "" || to.Peer() != "" || to.adopts.Load() != nil || e.guard != nil:
		if err = env.circling(); err == nil {
			followed, err = e.errands.follow(l, to, env, now)
		}
	}
	if err == nil {
		err = to.sendReaddressed(ctx, env.message, was, now)
	}
	if err != nil && (followed == nil || e.errands.end(followed)) {
		e.refuse(l, env, kqml.Word(now.receiver), asError(err))
	}
}

func (l *Link) sendReaddressed(ctx context.Context, m kqml.Message, was, now address) error {
	buf := l.exe.scratch.Get().(*[]byte)
	defer l.exe.recycle(buf)
	*buf = appendReaddressed((*buf)[:0], m, was, now)
	return l.send(ctx, *buf, false)
}

// Forward passes m on in the name of the request's sender, so that replies go
// there. Its labels are kept, and so is its :sender if it has one. The zero
// Message stands for the request's own. Forward waits while the queue of the
// receiver's link is full. With a [Guard], m has the sender's rights.
func (r *Request) Forward(to *Shadow, m kqml.Message) error {
	e, ctx := r.job.object.exe, &r.job
	route := to.route.Load()
	if route != nil && route.object != nil && !route.good() { // a search could need this very reader
		if route = e.locateHere(to.name); route == nil {
			return e.unknownReceiver(to.name)
		}
	} else if route == nil {
		var err error
		if route, err = to.resolve(ctx, r.message); err != nil {
			return err
		}
	}
	if m.IsZero() {
		if r.unsigned && e.guard == nil && route.link != nil && route.receiver == "" && route.link.Peer() == "" { // the usual case between agents
			return route.link.sendReaddressed(ctx, r.message, address{}, address{sender: r.sender.String()})
		}
		m = r.signed()
	}
	var env envelope
	was := address{receiver: env.open(m).String()}
	if was.sender = env.sender.String(); env.sender.IsZero() {
		env.sender = r.sender
	}
	if r.guarded() {
		if reason := r.permitForward(&env, route); reason != nil {
			e.deadLetter(to.name, m, reason)
			return reason
		}
		m = env.message
	}
	if route.object != nil {
		if was.sender == "" {
			env.message = m.With(kqml.Sender, env.sender)
		}
		passed := newRequest(route.object, r.link, &env)
		passed.behalf = r.behalf
		passed.job.reachedBy(route.bare)
		r.link.offer(passed)
		return nil
	}
	now := address{env.sender.String(), was.receiver}
	if route.receiver != "" {
		now.receiver = route.receiver
	}
	if r.link != nil {
		if err := env.circling(); err != nil {
			return err
		}
		now.sender = r.link.returnAddress(env.sender, route.link)
	} else if e.waiting.delegate(env.label, route.link); route.link.Peer() != "" && !strings.Contains(now.sender, "@") {
		now.sender += "@" + e.name
	}
	if r.link != nil && e.guard != nil && env.sender == r.sender { // so that the answer may come back
		if _, err := e.errands.follow(r.link, route.link, &env, now); err != nil {
			return err
		}
	}
	return route.link.sendReaddressed(ctx, m, was, now)
}

// offer queues a request outside the batches of l's reader. l may be nil.
func (l *Link) offer(r *Request) {
	backlog := 0
	if l != nil {
		l.owe(r)
		backlog = int(l.backlog.Add(int64(r.job.size))) - int(r.job.size)
	}
	r.job.object.exe.scheduler.offer([]*job{&r.job}, backlog)
}

// A detour is the state of a hidden object that relays a link's messages to
// names that have to be searched for. The search may need the link's reader.
type detour struct{ shadows map[string]*Shadow }

const detourShadows = 1024

func (d *detour) relay(r *Request) (taken bool) {
	ctx, e, receiver := &r.job, r.job.object.exe, r.message.Get(kqml.Receiver)
	key := fold(receiver.String())
	to := d.shadows[key]
	if to == nil {
		if len(d.shadows) >= detourShadows {
			clear(d.shadows)
		}
		name := receiver.Clone().String()
		to = &Shadow{exe: e, name: name, find: func(ctx context.Context) (*route, error) { return e.askDirectory(ctx, name) }}
		d.shadows = with(d.shadows, strings.Clone(key), to)
	}
	switch route, err := to.resolve(ctx, r.message); {
	case err != nil:
		r.fail(asError(err))
	case route.object != nil:
		passed := newRequest(route.object, r.link, &r.envelope)
		passed.job.reachedBy(route.bare)
		r.link.offer(passed)
	default:
		r.link.relay(ctx, &r.envelope, address{r.message.Get(kqml.Sender).String(), receiver.String()}, route.link, route.receiver)
	}
	return true
}
