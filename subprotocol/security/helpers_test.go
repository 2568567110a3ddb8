package security_test

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rules = []security.Rule

// A realm is an authority and the executables that trust it.
type realm struct {
	*testing.T
	*security.Authority
	dir     string
	server  *bond.Server // of the authority
	network func(host string) object.Network
	keys    map[string]*security.Key
}

func newRealm(t *testing.T, config security.Config) *realm {
	return newRealmOn(t, config, func(string) object.Network { return nil })
}

func newRealmOn(t *testing.T, config security.Config, network func(string) object.Network) *realm {
	r := &realm{T: t, dir: t.TempDir(), network: network, keys: map[string]*security.Key{}}
	r.Authority = is.Must(security.CreateAuthority(r.dir, "tls://127.0.0.1:0"))
	config.Authority = r.Authority
	r.server = r.serve("authority", config, bond.Config{})
	is.OK(t, r.SetURL(r.server.URLs()[0]))
	return r
}

func (r *realm) key(name string) *security.Key {
	if name == security.Anonymous {
		return r.Public()
	}
	if r.keys[name] == nil {
		r.keys[name] = is.Must(r.Issue(name, time.Hour))
	}
	return r.keys[name]
}

// secret returns what is in a key's file.
func (r *realm) secret(name string) keys.File {
	if name == keys.Authority {
		return is.Must(keys.Load(filepath.Join(r.dir, "authority.key")))
	}
	path := filepath.Join(r.TempDir(), "key")
	is.OK(r, r.key(name).Save(path))
	return is.Must(keys.Load(path))
}

// serve starts a server with the demo's objects, and a TLS listener first.
func (r *realm) serve(name string, trust security.Config, config bond.Config) *bond.Server {
	r.Helper()
	if trust.Key == nil && trust.Authority == nil {
		trust.Key = r.key(name)
	}
	config.Trust, config.Logger, config.Network = &trust, slog.New(slog.DiscardHandler), r.network(name)
	if config.Network == nil {
		config.Listen = append([]string{"tls://127.0.0.1:0"}, config.Listen...)
	} else {
		config.Listen = []string{"tls://" + name + ":1"}
	}
	if config.Setup == nil {
		config.Setup = func(s *bond.Server) error { return demo.Host(s.Executable) }
	}
	s, err := bond.Start(config)
	is.OK(r, err)
	r.Cleanup(func() { _ = s.Close() })
	return s
}

// bondmonStatus returns what the real command prints. It fails the test unless every executable answers.
func (r *realm) bondmonStatus(identity, url string) string {
	r.Helper()
	key := filepath.Join(r.TempDir(), "key")
	is.OK(r, r.key(identity).Save(key))
	output, err := exec.CommandContext(r.Context(), "go", "run", "../../cmd/bondmon", "status", "--connect", url, "--identity", key).CombinedOutput()
	if err != nil {
		r.Fatalf("bondmon status: %v\n%s", err, output)
	}
	return string(output)
}

func (r *realm) trust(key *security.Key) *security.Trust {
	return is.Must(security.New(security.Config{Key: key, Network: r.network(key.Name())}))
}

func (r *realm) start(config object.Config) *object.Executable {
	config.Logger = slog.New(slog.DiscardHandler)
	exe := is.Must(object.Start(config))
	r.Cleanup(func() { _ = exe.Close() })
	return exe
}

func (r *realm) client(key *security.Key, connect ...string) *object.Executable {
	return r.start(object.Config{Guard: r.trust(key), Network: r.network(key.Name()), Connect: connect})
}

func (r *realm) dial(name, url string) (*object.Link, error) {
	return r.client(r.key(name)).Dial(r.Context(), url)
}

func add(ctx context.Context, counter *object.Shadow) error {
	return is.Err(demo.Add.Call(ctx, counter, demo.AddArgs{N: 1}))
}

// A wire is a connection on which a test writes every byte itself.
type wire struct {
	*testing.T
	transport.Opened
	in *bufio.Reader
}

func newWire(t *testing.T, conn transport.Opened) *wire {
	hangUp := func() { _ = conn.Close() }
	limit := time.AfterFunc(20*time.Second, hangUp)
	t.Cleanup(func() { limit.Stop(); hangUp() })
	return &wire{t, conn, bufio.NewReader(conn)}
}

// wire dials, and offers to authenticate if the URL has TLS.
func (r *realm) wire(url string) *wire {
	network := cmp.Or[object.Network](r.network("wire"), transport.System{})
	return newWire(r.T, is.Must(transport.Dial(r.Context(), network, is.Must(transport.Parse(url)), transport.TLS{Authenticates: true})))
}

// wireAs is wire for someone who has authenticated properly.
func (r *realm) wireAs(name, url string) *wire {
	w := r.wire(url)
	is.Must(r.trust(r.key(name)).Admit(r.Context(), object.Channel{Conn: w.Conn, Dialed: true, TLS: true, Binding: w.Binding, Close: func(error) {}}))
	return w
}

// impostor listens for one connection, which serve gets.
func (r *realm) impostor(serve func(*wire)) (url string) {
	l := is.Must(transport.Listen(transport.System{}, is.Must(transport.Parse("tls://127.0.0.1:0")), transport.TLS{Authenticates: true}, nil))
	done := make(chan struct{})
	r.Cleanup(func() { _ = l.Close(); <-done })
	go func() {
		defer close(done)
		raw, err := l.Accept()
		if err != nil {
			return
		}
		defer func(c net.Conn) { _ = c.Close() }(raw)
		if conn, err := l.Handshake(raw); err == nil {
			serve(&wire{r.T, conn, bufio.NewReader(conn)})
		}
	}()
	return l.Address.String()
}

func (w *wire) send(text string) { _, _ = io.WriteString(w, text+"\n") }

// next returns the zero Message once the connection has ended.
func (w *wire) next() kqml.Message {
	line := "\n"
	for line == "\n" {
		line, _ = w.in.ReadString('\n')
	}
	m, _ := kqml.ParseMessage(line)
	return m
}

func (w *wire) ask(text string) kqml.Message {
	w.send(text)
	return w.next()
}

func (w *wire) allowed(text string) kqml.Message {
	w.Helper()
	m := w.ask(text)
	if m.IsZero() || object.ErrorOf(m) != nil {
		w.Errorf("%s was answered with %v", text, m)
	}
	return m
}

func (w *wire) denied(text string, says ...string) {
	w.Helper()
	is.Failure(w, object.ErrorOf(w.ask(text)), object.ErrDenied, says...)
}

// A step is one message of the handshake.
type step struct {
	Name, Wants          string     `kqml:",omitempty"`
	Challenge, Signature keys.Bytes `kqml:",omitempty"`
}

func (s step) String() string { return "(authenticate :content " + text(s) + ")" }

func stepIn(m kqml.Message) (s step) {
	_ = kqml.Unmarshal(m.Content(), &s) // a zero step fails the test soon enough
	return s
}

func text(v any) string { return is.Must(kqml.Marshal(v)).String() }

// toAuthority returns a message that calls one of the authority's operations.
func toAuthority(verb, operation string, args any) string {
	return "(" + verb + " :receiver authority :reply-with q :content (" + operation + " " + strings.TrimPrefix(text(args), "(") + ")"
}
