package facilitation

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A Companions agent opens a connection for each message, and listens for its
// own messages on a port. It never unregisters, so it is pinged.
const pingPeriod = 30 * time.Second

// registerCompanion serves (register :sender Ag :content ("socket://HOST:PORT"
// nil nil PORT)). That HOST is the facilitator's own, so it is ignored.
func (f *Facilitator) registerCompanion(r *object.Request) error {
	content := r.Message().Content()
	port := content.At(3).String()
	if _, ok := content.At(3).Int(); !ok {
		_, port = splitAddress(content.At(0).Text())
	}
	return f.dialBack(r, r.Sender(), port, new(pacer))
}

// transportAddress serves (transport-address :name N :content "tcp://HOST:PORT").
func (f *Facilitator) transportAddress(r *object.Request) error {
	m := r.Message()
	where := m.Content()
	host, port := splitAddress(cmp.Or(where.At(0), where).Text())
	if given := where.Get("port"); !given.IsZero() {
		host = where.Get("host").Text()
		port = given.Text()
	}
	if l := inside.Request(r).Link(); l != nil && host != "" && !isSameHost(host, l.Host()) {
		return fault.Errorf(object.ErrBadArgument, "an agent is dialled only at the address that it connects from, which is %s and not %.80s", l.Host(), host)
	}
	return f.dialBack(r, cmp.Or(m.Get(kqml.Name), where.Get(kqml.Name), r.Sender()), port, nil)
}

func isSameHost(a, b string) bool {
	return strings.EqualFold(a, b) || transport.IsLoopback(a) && transport.IsLoopback(b)
}

func splitAddress(text string) (host, port string) {
	if _, rest, ok := strings.Cut(text, "://"); ok {
		text = rest
	}
	host, port, _ = net.SplitHostPort(text)
	return host, port
}

// dialBack gives a name to a port on the host that r came from. The pacer may be nil.
func (f *Facilitator) dialBack(r *object.Request, name kqml.Value, portText string, pacer *pacer) error {
	from := inside.Request(r).Link()
	port, err := strconv.ParseUint(portText, 10, 16)
	switch {
	case from == nil || from.Host() == "":
		return fault.Errorf(object.ErrBadArgument, "only an agent that connects over the network can be dialled back")
	case err != nil || port == 0:
		return fault.Errorf(object.ErrBadArgument, `%s needs the port that the agent listens on, as in "socket://localhost:8950"`, r.Message().Verb())
	case name.IsZero():
		return fault.Errorf(object.ErrBadArgument, "%s needs a :sender or :name", r.Message().Verb())
	case f.listensOn(from.Host(), portText):
		return fault.Errorf(object.ErrBadArgument, "port %d is the facilitator's own", port)
	}
	address := net.JoinHostPort(from.Host(), strconv.Itoa(int(port)))
	if old := f.describe(from).dialler; old != nil { // It claims the name of an agent on its host.
		if old.address == address {
			return nil
		}
		if old.answersPing() {
			return fault.Errorf(object.ErrNameTaken, "an agent named %.80s is running at %s", name, old.address)
		}
		from.Close()
	}
	from.Unregister(name.Text())
	d := newDialler(inside.Executable(f.exe).Connector().Network(), address, pacer)
	l, err := inside.Attach(f.exe, address, d)
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.client(l).dialler = d
	f.mu.Unlock()
	l.Adopt(from, d.heard)
	if err := fault.From(l.Register(name.Text())); err != nil {
		l.Close()
		return err
	}
	f.exe.Go(func(ctx context.Context) { keepPinging(ctx, l, d) })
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

// keepPinging closes the link once the agent cannot be dialled.
func keepPinging(ctx context.Context, l *core.Link, d *dialler) {
	for {
		select {
		case <-time.After(pingPeriod):
			if _, err := d.exchange(ping); err != nil {
				l.Close()
			}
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

// isBareAcknowledgement reports whether m is the :ok that these agents send for
// every tell. Given one, they would send another.
func isBareAcknowledgement(m kqml.Message) bool {
	return (m.Is(kqml.Tell) || m.Is(kqml.Untell)) && m.Content().Is(":ok") && m.Get(kqml.InReplyTo).IsZero()
}

// forCompanion turns a request, which Companions agents do not know, into the message that
// they have for its content.
func forCompanion(m kqml.Message) kqml.Message {
	if !m.Is(kqml.Request) {
		return m
	}
	content := m.Content()
	var translated kqml.Message
	switch head := content.At(0); {
	case head.Is("ping") && content.Len() == 1:
		translated = kqml.NewMessage("ping", kqml.Value{})
	case head.Is(kqml.AskOne) && content.Len() == 2:
		translated = kqml.NewMessage(kqml.AskOne, content.At(1))
	case head.Is("task"):
		translated = kqml.NewMessage(kqml.Achieve, content)
	case slices.ContainsFunc(slices.Collect(content.Items()), isQueryVariable):
		translated = kqml.NewMessage(kqml.AskOne, content)
	default:
		translated = kqml.NewMessage(kqml.Achieve, kqml.List(kqml.Word("task"), kqml.Word(":action"), content))
	}
	for key, value := range m.Params() {
		if !strings.EqualFold(key, kqml.Content) {
			translated = translated.With(key, value)
		}
	}
	return translated
}

func isQueryVariable(v kqml.Value) bool {
	return v.Kind() == kqml.KindWord && strings.HasPrefix(v.String(), "?")
}
