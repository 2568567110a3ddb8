package object

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/kqml"
)

// A Link is one connection to an agent or another executable. Most programs
// never touch one; facilitators and directories do. Its methods are safe for
// concurrent use.
//
// It ends in two steps. It breaks when nothing more can come in: its slots fail
// and no question leaves by it. It closes when nothing more can go out. Between
// the two, a client that has shut down only its sending side gets its answers.
type Link struct {
	exe     *Executable
	id      uint64
	conn    transport.Conn
	address string
	host    string
	dialled bool
	carried bool // all such links have one identity, and none has heartbeats
	out     outbox
	peer    peer

	principal atomic.Pointer[Principal] // nil without a guard
	endPass   context.CancelCauseFunc   // likewise

	broken    atomic.Bool
	breakOnce sync.Once
	cause     error           // set before broken
	ctx       context.Context // ends when it breaks
	cancel    context.CancelFunc
	gone      <-chan struct{} // ctx.Done
	closeOnce sync.Once
	closed    chan struct{}

	messagesIn, bytesIn atomic.Int64

	backlog  atomic.Int64  // bytes that it has in objects' queues
	owed     atomic.Int64  // its questions that are not yet answered
	caughtUp chan struct{} // nudges the reader when either has fallen
	refused  atomic.Int32  // its requests that found no room, since the reader last paused for that
	misses   atomic.Uint32 // unknown-receiver errors: routes found before one are in doubt

	names     []string // guarded by names.mu, as token is
	token     string
	signature atomic.Pointer[kqml.Value] // the :sender of messages that have none
	adopts    atomic.Pointer[string]     // the host whose nameless links may speak for it
	fallback  atomic.Pointer[Object]
	errands   atomic.Int32 // relayed questions that it has yet to answer

	waiters map[uint64]*waiter // guarded by waiting.mu
	asked   atomic.Int32       // how many of them are not subscriptions
}

// admit takes one of the places for links. Give it back with dismiss, unless
// startLink takes it over.
func (e *Executable) admit() *Error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if int(e.admitted.Load()) >= e.limits.Links {
		return ErrLimit.errorf("%s has too many links: the limit is %d", e.name, e.limits.Links)
	}
	e.admitted.Add(1)
	return nil
}

func (e *Executable) dismiss(l *Link) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.admitted.Add(-1); l != nil {
		e.pastTraffic.add(l)
		delete(e.links, l)
	}
}

// startLink takes over conn and an admitted place.
func (e *Executable) startLink(conn transport.Conn, p pass, address, host string, dialled bool) (*Link, error) {
	l := &Link{
		exe: e, conn: conn, address: address, host: host, dialled: dialled,
		closed: make(chan struct{}), caughtUp: make(chan struct{}, 1),
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.gone = l.ctx.Done()
	if l.endPass = p.end; p.principal != nil {
		l.principal.Store(&p.principal)
	}
	l.out.init(l)
	l.peer.known = make(chan struct{})
	l.peer.since = e.now()
	if c, ok := conn.(transport.Carried); ok {
		l.carried = true
		c.Watch(l.engaged)
	}
	if dialled {
		l.greet()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		e.admitted.Add(-1)
		_ = conn.Close()
		l.dropPass()
		return nil, e.closedError()
	}
	if p.ctx != nil {
		context.AfterFunc(p.ctx, func() { l.abort(context.Cause(p.ctx)) })
	}
	e.lastLinkID++
	l.id, e.links[l] = e.lastLinkID, struct{}{}
	e.announce(observe.LinkOpened, address, "")
	e.goroutines.Go(l.out.write)
	e.goroutines.Add(1) // done in endReading, as readers may take turns
	go newLinkReader(l).run()
	return l, nil
}

func (l *Link) endReading(err error) {
	defer l.exe.goroutines.Done()
	defer l.exe.dismiss(l)
	if errors.Is(err, io.EOF) {
		l.breakOff(errors.New("the other end closed it"))
		l.linger()
	}
	l.abort(transport.Plain(err))
}

// linger answers what a client asked before it stopped sending.
func (l *Link) linger() {
	limit := time.NewTimer(l.exe.limits.Wait)
	defer limit.Stop()
	for l.Peer() == "" && (l.backlog.Load() > 0 || l.owed.Load() > 0) {
		select {
		case <-l.caughtUp:
		case <-limit.C:
			return
		case <-l.closed:
			return
		}
	}
	l.out.seal()
	select {
	case <-l.out.flushed:
	case <-limit.C:
	case <-l.closed:
	}
}

func (l *Link) breakOff(cause error) {
	l.breakOnce.Do(func() {
		l.cause = cause
		l.broken.Store(true)
		l.exe.report(Traffic{Link: l, Kind: Broken, Err: cause})
		l.exe.announce(observe.LinkBroken, l.describe(), cause.Error())
		l.freeNames()
		l.cancel()
		l.exe.waiting.failLink(l, l.brokenError())
		l.exe.errands.failTo(l)
	})
}

func (l *Link) brokenError() *Error {
	return ErrUnreachable.errorf("the link to %s is broken: %v", l.describe(), l.cause)
}

func (l *Link) describe() string {
	if name := l.Peer(); name != "" {
		return name + " at " + l.address
	}
	if name := l.signature.Load(); name != nil {
		return name.String() + " at " + l.address
	}
	return l.address
}

// abort closes the link at once, dropping what is queued.
func (l *Link) abort(cause error) {
	l.breakOff(cause)
	l.closeOnce.Do(func() {
		close(l.closed)
		_ = l.conn.Close() // nothing to do about it
		l.out.drop()
		l.peer.stop()
		l.dropPass()
		l.exe.conversations.endAll(l)
		l.exe.errands.discardFrom(l)
		l.exe.log.Debug("link closed", "link", l.describe(), "cause", l.cause)
	})
}

// finish sends what is queued and then says goodbye. The link closes when the
// other end does: closing first could destroy replies that it has not read.
func (l *Link) finish() {
	l.breakOff(l.exe.closedError())
	l.out.seal()
}

// send queues a message for a caller, who waits while the queue is full.
func (l *Link) send(ctx context.Context, text []byte, question bool) error {
	if l.reportSent(text); question && l.asked.Load() == 1 && l.out.writeNow(text) {
		return nil
	}
	room, err := l.out.put(text, l.exe.limits.Queue)
	if room != nil && isImpatient(ctx) {
		err = ErrBusy.errorf("the link to %s is busy: its queue limit is %d bytes", l.describe(), l.exe.limits.Queue)
	} else if room != nil {
		handOver(ctx)
		ctx, cancel := l.exe.bounded(ctx)
		defer cancel()
		err = l.out.putWhenRoom(ctx, text, l.exe.limits.Queue)
	}
	if err != nil {
		l.undelivered(text, err)
	}
	return err
}

// replyPatience is how long an object waits for a link that is far behind with
// its replies. After that, until the link catches up, they fail at once, so
// that a client that does not read cannot hold up an object that others use.
// For replyHurry nobody waits for any link, so that a thousand cannot either.
const (
	replyPatience = 50 * time.Millisecond
	replyHurry    = time.Second
)

// reply queues an answer. Answers may fill a queue to twice its limit, since
// the questions were accepted before it was full; failures always fit.
func (l *Link) reply(j *job, text []byte, failure bool) error {
	if failure {
		l.force(text)
		return nil
	}
	if l.reportSent(text); l.owed.Load() == 1 && l.backlog.Load() == int64(j.size) && l.out.writeNow(text) {
		return nil
	}
	limit := 2 * l.exe.limits.Queue
	room, err := l.out.put(text, limit)
	if e := l.exe; room != nil && !l.out.lagging.Load() && int64(e.now()) >= e.hurryUntil.Load() {
		handOver(j)
		ctx, cancel := context.WithTimeout(context.Background(), replyPatience)
		defer cancel()
		if err = l.out.putWhenRoom(ctx, text, limit); errors.Is(err, ErrTimeout) {
			e.hurryUntil.Store(int64(e.now() + replyHurry))
		} else {
			room = nil
		}
	}
	if room != nil {
		l.out.lagging.Store(true)
		err = ErrBusy.errorf("replies are not being read: the link's queue limit is %d bytes", l.exe.limits.Queue)
	}
	if err != nil {
		l.undelivered(text, err)
	}
	return err
}

func (l *Link) undelivered(text []byte, reason error) {
	m, _ := kqml.ParseMessage(string(text)) // if it cannot be read, the reason will do
	l.exe.deadLetter(l.describe(), m, reason)
}

// force queues a short message past the limits, if the link is still open.
func (l *Link) force(text []byte) {
	l.reportSent(text)
	_, _ = l.out.put(text, unlimited)
}

// Shadow returns a shadow of whatever has that name at the other end, which
// stays with this link. An empty name leaves :receiver as it is in each message.
func (l *Link) Shadow(name string) *Shadow {
	s := &Shadow{exe: l.exe, name: name}
	if s.route.Store(l.route(name)); name == "" {
		s.name = l.describe()
	}
	return s
}

// senderShadow returns a shadow of a sender on this link. A peer's objects can be
// found again by another link; other agents cannot.
func (l *Link) senderShadow(sender string) *Shadow {
	peer := l.Peer()
	if peer == "" {
		return l.Shadow(sender)
	}
	if sender == "" {
		sender = peer
	}
	return l.exe.shadowByName(sender, l.route(sender))
}
