package facilitator

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/frame"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Companions agent opens a connection for each message, and listens for its
// own messages on a port. It never unregisters, so it is pinged.
const (
	pingPeriod   = 30 * time.Second
	pingPatience = 2 * time.Second
)

var ping = kqml.MustParseMessage("(ping :sender facilitator)")

// registerCompanion serves (register :sender Ag :content ("socket://HOST:PORT"
// nil nil PORT)). That HOST is the facilitator's own, so it is ignored.
func (f *Facilitator) registerCompanion(r *object.Request) error {
	content := r.Message().Content()
	port := content.At(3).String()
	if _, ok := content.At(3).Int(); !ok {
		_, port = splitAddress(content.At(0).Text())
	}
	return f.dialBack(r, r.Sender(), port)
}

// transportAddress serves (transport-address :name N :content "tcp://HOST:PORT").
func (f *Facilitator) transportAddress(r *object.Request) error {
	m := r.Message()
	where := m.Content()
	host, port := splitAddress(cmp.Or(where.At(0), where).Text())
	if given := where.Get("port"); !given.IsZero() {
		host, port = where.Get("host").Text(), given.Text()
	}
	if l := r.Link(); l != nil && host != "" && !strings.EqualFold(host, l.Host()) && (!transport.IsLoopback(host) || !transport.IsLoopback(l.Host())) {
		return object.ErrBadArgument.Errorf("an agent is dialled only at the address that it connects from, which is %s and not %.80s", l.Host(), host)
	}
	return f.dialBack(r, cmp.Or(m.Get(kqml.Name), where.Get(kqml.Name), r.Sender()), port)
}

func splitAddress(text string) (host, port string) {
	if _, rest, ok := strings.Cut(text, "://"); ok {
		text = rest
	}
	host, port, _ = net.SplitHostPort(text)
	return host, port
}

// dialBack gives a name to a port on the host that r came from.
func (f *Facilitator) dialBack(r *object.Request, name kqml.Value, portText string) error {
	from := r.Link()
	port, err := strconv.ParseUint(portText, 10, 16)
	switch {
	case from == nil || from.Host() == "":
		return object.ErrBadArgument.Errorf("only an agent that connects over the network can be dialled back")
	case err != nil || port == 0:
		return object.ErrBadArgument.Errorf(`%s needs the port that the agent listens on, as in "socket://localhost:8950"`, r.Message().Verb())
	case name.IsZero():
		return object.ErrBadArgument.Errorf("%s needs a :sender or :name", r.Message().Verb())
	case f.listensOn(from.Host(), portText):
		return object.ErrBadArgument.Errorf("port %d is the facilitator's own", port)
	}
	if old := f.describe(from).port; old != 0 { // it claims a name of its host's
		if old == int(port) {
			return nil
		} else if answersPing(from) {
			return object.ErrNameTaken.Errorf("an agent named %.80s is running on port %d", name, old)
		}
		from.Close()
	}
	from.Unregister(name.Text())
	address := net.JoinHostPort(from.Host(), strconv.Itoa(int(port)))
	l, err := f.exe.Attach(address, newDialler(f.exe.Network(), address))
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.client(l).port = int(port)
	f.mu.Unlock()
	l.Adopt(from)
	if err := l.Register(name.Text()); err != nil {
		l.Close()
		return err
	}
	f.exe.Go(func(ctx context.Context) { keepPinging(ctx, l) })
	return nil
}

// listensOn reports whether dialling there would reach this executable, which
// would then pass a message to itself for ever.
func (f *Facilitator) listensOn(host, port string) bool {
	for _, url := range f.exe.URLs() {
		if a, _ := transport.Parse(url); a.Port == port && (strings.EqualFold(a.Host, host) || transport.IsLoopback(host)) {
			return true
		}
	}
	return false
}

func answersPing(l *object.Link) bool {
	ctx, cancel := context.WithTimeout(context.Background(), pingPatience)
	defer cancel()
	_, err := l.Shadow("").Ask(ctx, ping)
	return err == nil
}

// keepPinging makes the link dial, which closes it if the agent has gone.
func keepPinging(ctx context.Context, l *object.Link) {
	for {
		select {
		case <-time.After(pingPeriod):
			answersPing(l)
		case <-l.Context().Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

func (f *Facilitator) answerPing(r *object.Request) error {
	return r.Reply(kqml.NewMessage("update", kqml.MustParse("(:agent facilitator :status :OK :state idle)")))
}

// A dialler is the stream to an agent that takes one message a connection.
type dialler struct {
	network object.Network
	address string
	ctx     context.Context
	stop    context.CancelFunc

	scanner frame.Scanner
	pending []byte

	answers *io.PipeReader // what the agent wrote back on those connections
	answer  *io.PipeWriter
}

func newDialler(network object.Network, address string) *dialler {
	d := &dialler{network: network, address: address}
	d.ctx, d.stop = context.WithCancel(context.Background())
	d.answers, d.answer = io.Pipe()
	return d
}

func (d *dialler) Read(p []byte) (int, error) { return d.answers.Read(p) }

func (d *dialler) Close() error {
	d.stop()
	return d.answer.Close()
}

func (d *dialler) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n, ended := d.scanner.Scan(rest)
		if d.pending, rest = append(d.pending, rest[:n]...), rest[n:]; !ended {
			continue
		}
		m, err := kqml.ParseMessage(string(d.pending))
		if d.pending = nil; err == nil && !isBareAcknowledgement(m) {
			if err := d.send(m); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

// isBareAcknowledgement reports whether m is the :ok that these agents send for
// every tell. Given one, they would send another.
func isBareAcknowledgement(m kqml.Message) bool {
	return (m.Is(kqml.Tell) || m.Is(kqml.Untell)) && m.Content().Is(":ok") && m.Get(kqml.InReplyTo).IsZero()
}

func (d *dialler) send(m kqml.Message) error {
	ctx, cancel := context.WithTimeout(d.ctx, transport.HandshakeTimeout)
	defer cancel()
	conn, err := d.network.Dial(ctx, d.address)
	if err != nil {
		return errors.New("cannot dial the agent: " + transport.Plain(err).Error())
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, m.String()+"\n"); err != nil || !m.Is("ping") {
		return err
	}
	// A ping alone is answered on the same connection.
	defer time.AfterFunc(pingPatience, cancel).Stop()
	reader := kqml.NewReader(conn)
	reader.MaxSize = 64 << 10
	if update, err := reader.Read(); err == nil {
		_, _ = io.WriteString(d.answer, update.String()) // fails only once closed
	}
	return nil
}
