package cluster_test

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/sample/natsserver"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func TestMain(m *testing.M) {
	is.Patient(5)
	goleak.VerifyTestMain(m)
}

type counter struct {
	Value int    `kqml:"value"`
	Note  string `kqml:"note"`
}

// A sum is a counter's value, and where it was reached.
type sum struct {
	Value int
	At    string
}

var (
	ctx = context.Background()

	counting    = object.NewSubprotocol("counting")
	add         = object.Achieve[struct{ N int }, sum](counting, "add")
	counterKind = is.Must(object.NewKind("counter", object.Handle(add, func(c *counter, ctx context.Context, a struct{ N int }) (sum, error) {
		c.Value += a.N
		return sum{c.Value, object.Self(ctx).Executable().Name()}, nil
	})))
	durableCounter = checkpoint.Of[counter]{Kind: counterKind, Durable: true}
)

func plus(to *object.Shadow, n int) (sum, error) { return add.Call(ctx, to, struct{ N int }{n}) }

func plusAt(s *bond.Server, name string, n int) (sum, error) {
	to, err := s.Find(ctx, name)
	if err != nil {
		return sum{}, err
	}
	return plus(to, n)
}

// A world is NATS servers, and executables that each have a cable to them.
type world struct {
	*testing.T
	servers natsserver.Servers
	url     string
	lease   time.Duration
	cables  map[string]*natstest.Cable
}

func newWorld(t *testing.T, servers int, adjust ...func(*server.Options)) *world {
	w := &world{T: t, servers: natstest.Start(t, servers, adjust...), cables: map[string]*natstest.Cable{}}
	w.url = w.servers.URL()
	return w
}

const shortLease = 4 * time.Second

func (w *world) config(name string) (c bond.Config) {
	w.cables[name] = new(natstest.Cable)
	c.Name, c.Logger = name, slog.New(slog.NewTextHandler(w.Output(), nil))
	c.Cluster.Config = w.cables[name].Config(w.url)
	c.Cluster.Lease = w.lease
	return c
}

func (w *world) member(name string, adjust ...func(*bond.Config)) *bond.Server {
	w.Helper()
	config := w.config(name)
	for _, f := range adjust {
		f(&config)
	}
	s, err := bond.Start(config)
	is.OK(w, err)
	w.Cleanup(func() { is.OK(w, s.Close()) })
	return s
}

func listening(c *bond.Config) { c.Listen = []string{"127.0.0.1:0"} }

func storing(c *bond.Config) {
	c.Cluster.Store, c.Store.Kinds, c.Creatable = true, []checkpoint.Kind{durableCounter}, []string{"counter"}
}

// onDisk gives a member a store of its own, in place of JetStream.
func onDisk(dir string) func(*bond.Config) {
	return func(c *bond.Config) {
		storing(c)
		c.Cluster.Store = false
		c.Store.Dir = dir
	}
}

func withCounter(name string) func(*bond.Config) {
	return func(c *bond.Config) {
		c.Setup = func(s *bond.Server) error { return is.Err(s.Add(name, counterKind, &counter{})) }
	}
}

// guest returns an executable that is no member, and its connection to any.
func (w *world) guest(config cluster.Config) (*object.Executable, *object.Connection) {
	w.Helper()
	exe := is.Must(object.Start(object.Config{Logger: slog.New(slog.DiscardHandler)}))
	w.Cleanup(func() { is.OK(w, exe.Close()) })
	is.OK(w, cluster.Connect(exe, config))
	return exe, is.Must(inside.Maintain(exe, w.url, nil))
}

func (w *world) agent(at *bond.Server, name string) *objecttest.Agent {
	a := objecttest.NewAgent(w, is.Must(net.Dial("tcp", strings.TrimPrefix(at.URLs()[0], "tcp://"))))
	if name != "" {
		a.Send("(register :name " + name + ")")
		w.settle(at, a)
	}
	return a
}

// settle returns once the cluster has been told of all that an agent has said.
func (w *world) settle(at *bond.Server, a *objecttest.Agent) {
	a.Send("(request :receiver facilitator :reply-with status :content (get-status))")
	is.Mentions(w, a.Receive().String(), ":in-reply-to status")
	is.OK(w, at.Directory.Sync(ctx))
}

// plain returns a client that knows nothing of Bond.
func (w *world) plain(options ...nats.Option) *nats.Conn {
	nc := is.Must(nats.Connect(w.url, options...))
	w.Cleanup(nc.Close)
	return nc
}

func request(nc *nats.Conn, subject, text string) string {
	return string(is.Must(nc.Request(subject, []byte(text), time.Minute)).Data)
}
