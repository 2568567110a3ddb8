package object

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/bondkqml/bond/internal/transport"
)

// Attach makes a link of a stream that the caller has opened, such as a child's
// standard input and output. The agent there is treated like one that dialled
// in. The link closes the stream, which must then end any Read or Write. The
// address is for people to read.
func (e *Executable) Attach(address string, stream io.ReadWriteCloser) (*Link, error) {
	if refusal := e.admit(); refusal != nil {
		_ = stream.Close()
		return nil, refusal
	}
	return e.startStream(transport.Stream(stream), address, false)
}

// Dial makes one link to a Bond executable, and returns once that has
// introduced itself. Unlike [Executable.Connect], it never dials again.
func (e *Executable) Dial(ctx context.Context, url string) (*Link, error) {
	address, err := transport.Parse(url)
	if err != nil {
		return nil, err
	}
	handOver(ctx)
	l, err := e.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return l.greeted(ctx)
}

// greeted returns the link once a Bond executable has introduced itself on it.
// If none does, it closes the link.
func (l *Link) greeted(ctx context.Context) (_ *Link, err error) {
	select {
	case <-l.peer.known:
		return l, nil
	case <-l.gone:
		err = l.brokenError()
	case <-time.After(greetingPatience):
		err = ErrUnreachable.errorf("no Bond executable answers at %s", l.address)
	case <-ctx.Done():
		err = waitError(ctx, "a greeting from "+l.address)
	}
	l.abort(err)
	return nil, err
}

func (e *Executable) dial(ctx context.Context, address transport.Address) (*Link, error) {
	if address.Name != "" && e.guard == nil {
		return nil, ErrDenied.errorf("cannot tell whether %s is at %s without trust: use an identity (--identity)", address.Name, address.Nameless())
	}
	if refusal := e.admit(); refusal != nil {
		return nil, refusal
	}
	if c := e.currentCarrier(); c != nil && address.IsNATS() {
		return e.dialCarried(ctx, c, address)
	}
	conn, err := transport.Dial(ctx, e.network, address, e.tls)
	if err != nil {
		e.dismiss(nil)
		return nil, ErrUnreachable.errorf("%v", err)
	}
	p, err := e.challenge(ctx, conn, address, true)
	if err != nil {
		e.dismiss(nil)
		code := ErrUnreachable
		if errors.Is(err, ErrDenied) {
			code = ErrDenied
		}
		return nil, code.errorf("cannot connect to %s: %v", address, err)
	}
	l, err := e.startLink(conn.Conn, p, address.String(), address.Host, true)
	if err == nil && conn.Binding != nil { // senders must be written as for a peer from the first
		return l.greeted(ctx)
	}
	return l, err
}

// Network returns what the executable dials and listens with.
func (e *Executable) Network() Network { return e.network }

// Guard returns [Config].Guard, which is nil unless trust is on.
func (e *Executable) Guard() Guard { return e.guard }

// Links returns the open links, in no order.
func (e *Executable) Links() []*Link { return e.currentLinks() }

// Address returns the URL that was dialled, or the address that dialled in.
func (l *Link) Address() string { return l.address }

// Host returns the host at the other end. It is empty for an attached stream,
// until [Link.Adopt].
func (l *Link) Host() string {
	if host := l.adopts.Load(); host != nil {
		return *host
	}
	return l.host
}

func hostOf(a net.Addr) string {
	host, _, _ := net.SplitHostPort(a.String())
	return host
}

// Context returns a context that ends when nothing more can come by the link.
func (l *Link) Context() context.Context { return l.ctx }

// Adopt is for an agent that opens a new connection for each message, as model
// is one. From now on, a message counts as having come by l if it comes from
// model's host on a nameless link, and its :sender is one of l's names. l takes
// on model's identity, and such a link must have it too.
func (l *Link) Adopt(model *Link) {
	l.principal.Store(model.principal.Load())
	l.adopts.Store(new(model.Host()))
}

// SetDefault names the object that gets the link's messages that are for no
// object here. Nothing from the link is relayed any more.
func (l *Link) SetDefault(o *Object) { l.fallback.Store(o) }

// Close frees the link's names and fails its slots at once. It sends what is
// queued, for up to [Limits].Drain, and then closes the link. It does not wait.
func (l *Link) Close() {
	l.breakOff(errClosedHere)
	l.out.seal()
	l.exe.spawn(func() {
		select {
		case <-l.closed:
		case <-time.After(l.exe.limits.Drain):
			l.abort(errClosedHere)
		}
	})
}

// dismissFor tells the other end why the link is closed.
func (l *Link) dismissFor(reason *Error) {
	l.force([]byte(reason.Message().String() + "\n"))
	l.breakOff(reason)
	l.Close()
}

var errClosedHere = ErrClosed.errorf("this end closed it")
