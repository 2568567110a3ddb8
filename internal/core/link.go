package core

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/core/conversations"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/link"
	"github.com/bondkqml/bond/internal/core/monitor"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/routing"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/core/transport"
)

// A Link is one connection to an agent or another executable. Its methods are safe for concurrent use.
//
// It ends in two steps. It breaks when nothing more can come in: its slots fail and no question leaves
// by it. It closes when nothing more can go out. Between the two, a client that has shut down only its
// sending side gets its answers.
type Link struct {
	exe     *Executable
	wire    *link.Link
	address string
	host    string
	opening opening
	peer    peer

	pass      access.Pass
	principal atomic.Pointer[access.Principal] // This is the pass's, until the link adopts others.

	ctx    context.Context // This ends when the link breaks.
	cancel context.CancelFunc
	gone   <-chan struct{} // This is ctx.Done().

	misses      atomic.Uint32 // This counts unknown-receiver errors. A route that was found before one is in doubt.
	knowsTraces atomic.Bool   // The plain agent at its other end has sent a trace context.
	adoption    atomic.Pointer[adoption]
	fallback    atomic.Pointer[Object]

	// Each of these stands for the link in one of the parts, and only that part touches its insides.
	holder        names.Holder[*Link]
	end           routing.End[*Link]
	source        slots.Source[question]
	conversations conversations.Asker[*Request]
	discards      conversations.QueuedDiscards[*Object]
	questions     monitor.Asker[*Link, *Request]
}

// An opening says how a link came to be.
type opening uint8

const (
	accepted opening = iota
	dialled
	dialledToShare
)

func (l *Link) wasDialled() bool { return l.opening != accepted }

// dialledIn reports whether the other end came to one of the listeners.
func (l *Link) dialledIn() bool { return l.opening == accepted && !l.end.Carried }

func newLinkTable(e *Executable) *link.Table {
	return link.NewTable(link.Config{
		Links:       e.limits.Links,
		MessageSize: e.limits.MessageSize,
		Nesting:     e.limits.Nesting,
		Queue:       e.limits.Queue,
		Wait:        e.limits.Wait,
		Stall:       e.limits.Stall,
		Drain:       e.limits.Drain,
		Unfinished:  e.limits.Unfinished,
		Heartbeat:   e.limits.Heartbeat,
		Memory:      e.memory,
		Warn:        e.monitor.Warn,
	})
}

// A newLink describes a connection that has been admitted, and has a place among the links.
type newLink struct {
	conn    transport.Conn
	pass    access.Pass
	address string // This is for people to read.
	host    string // This is empty unless it is a socket.
	opening opening
	turn    *routing.NewConnection // This may be nil.
}

// startLink takes over all that n holds. It fails only when the executable is closing.
func startLink(e *Executable, n newLink) (*Link, error) {
	l := &Link{exe: e, address: n.address, host: n.host, opening: n.opening, pass: n.pass}
	l.wire = e.links.New(n.conn, n.host != "", (*linkOwner)(l))
	l.holder.Link = l
	l.questions.Link = l
	l.end.Wire = l.wire
	l.end.Names = &l.holder
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.gone = l.ctx.Done()
	if n.pass.Principal != nil {
		l.principal.Store(&l.pass.Principal)
	}
	l.peer.known = make(chan struct{})
	l.peer.since = e.now()
	if carried, ok := n.conn.(transport.Carried); ok {
		l.end.Carried = true
		carried.Watch(l.isInUse)
	}
	switch n.opening {
	case dialled:
		l.greet("")
	case dialledToShare:
		l.greet(e.connector.runParam())
	}

	if !e.links.Add(l.wire) {
		l.pass.End(e.export(errClosedHere))
		n.turn.Leave()
		return nil, e.closedError()
	}
	e.monitor.Announce(observe.LinkOpened, n.address, "")
	l.pass.OnRevoked(l.wire.Abort)
	l.wire.Run(&linkReceiver{Link: l, turn: n.turn})
	return l, nil
}

// Links returns the open links, in no order.
func (e *Executable) Links() (links []*Link) {
	for _, wire := range e.links.All() {
		links = append(links, (*Link)(wire.Owner().(*linkOwner)))
	}
	return links
}

// A linkOwner is a Link as package link sees it. Its methods tell the other parts of the link's end.
type linkOwner Link

func (o *linkOwner) Describe() string { return (*Link)(o).describe() }

func (o *linkOwner) Broken(cause error) {
	l := (*Link)(o)
	e := l.exe
	e.monitor.report(Traffic{Link: l, Kind: Broken, Err: cause})
	e.monitor.Announce(observe.LinkBroken, l.describe(), cause.Error())
	e.names.Release(&l.holder)
	l.cancel()
	e.slots.FailSource(&l.source, l.brokenError())
	e.routes.Broken(&l.end, l.failRelayed)
}

func (o *linkOwner) Closed() {
	l := (*Link)(o)
	e := l.exe
	l.pass.End(e.export(errClosedHere))
	e.conversations.EndAll(&l.conversations)
	e.routes.Closed(&l.end, discardRelayed)
	e.monitor.owed.Closed(&l.questions)
	e.log.Debug("link closed", "link", l.describe(), "cause", l.wire.Cause())
}

func (o *linkOwner) TooSlow() {
	l := (*Link)(o)
	l.closeWithError(failure.Limit.Errorf("a message is unfinished after the limit of %v; close each parenthesis and string", l.exe.limits.Unfinished))
}

// isInUse reports whether anything here should learn that the other end has gone.
func (l *Link) isInUse() bool {
	if l.wire.Owes() || l.end.OwesAnswers() || l.holder.Signature() != nil {
		return true
	}
	return l.exe.slots.IsAwaited(&l.source) || l.exe.conversations.HasAny(&l.conversations)
}

// Address returns the URL that was dialled, or the address that dialled in.
func (l *Link) Address() string { return l.address }

// Host returns the host at the other end. It is empty for an attached stream, until [Link.Adopt].
func (l *Link) Host() string {
	if a := l.adoption.Load(); a != nil {
		return a.host
	}
	return l.host
}

// Context returns a context that ends when nothing more can come by the link.
func (l *Link) Context() context.Context { return l.ctx }

// SetDefault names the object that gets the link's messages that are for no object here. Nothing from
// the link is relayed any more.
func (l *Link) SetDefault(o *Object) { l.fallback.Store(o) }

var errClosedHere = failure.Closed.Errorf("this end closed it")

// Close sends what is queued and then closes the link. It does not wait.
func (l *Link) Close() { l.wire.Close(errClosedHere) }

// closeWithError tells the other end why the link is closed.
func (l *Link) closeWithError(reason *failure.Error) {
	l.force([]byte(reason.Message().String() + "\n"))
	l.wire.Close(reason)
}

func (l *Link) brokenError() *failure.Error { return failure.Of(l.wire.BrokenError()) }

func (l *Link) describe() string {
	if name := l.Peer(); name != "" {
		return name + " at " + l.address
	}
	if name := l.holder.Signature(); name != nil {
		return name.String() + " at " + l.address
	}
	return l.address
}

// noteRefusal counts a request for which there was no room. The link may be nil.
func (l *Link) noteRefusal() {
	if l != nil {
		l.wire.NoteRefusal()
	}
}

// Shadow returns a shadow of whatever has that name at the other end, which stays with this link.
func (l *Link) Shadow(name string) *Shadow {
	s := &Shadow{exe: l.exe, name: name}
	s.route.Store(l.route(name))
	if name == "" {
		s.name = l.describe()
	}
	return s
}

// senderShadow returns a shadow of a sender on this link. A peer's objects can be found again by
// another link; other agents cannot.
func (l *Link) senderShadow(sender string) *Shadow {
	peer := l.Peer()
	if peer == "" {
		return l.Shadow(sender)
	}
	sender = cmp.Or(sender, peer)
	return l.exe.finder.shadow(sender, l.route(sender))
}
