package directory_test

import (
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

// A world is members of one directory, of which hub is the first. That is a central one on an
// in-memory network, or else they are on NATS.
type world struct {
	*objecttest.Network
	t   *testing.T
	hub *bond.Server

	nats   string
	cables map[string]*natstest.Cable
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Network: objecttest.NewNetwork(t, 1), t: t}
		w.startHub()
		test(t, w)
	})
}

func onBoth(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	t.Run("central", func(t *testing.T) { inWorld(t, test) })
	t.Run("nats", func(t *testing.T) {
		w := &world{t: t, nats: natstest.Start(t, 1).URL(), cables: map[string]*natstest.Cable{}}
		w.startHub()
		test(t, w)
	})
}

var policies = map[string]directory.Policy{"fastest": func(offers []directory.Offer, _ int) (best int) {
	for i, o := range offers {
		if ppm := o.Properties["ppm"].String(); ppm > offers[best].Properties["ppm"].String() {
			best = i
		}
	}
	return best
}}

// config is for an executable on the given host. On NATS, each is an equal.
func (w *world) config(name, host string, d directory.Config, listen ...string) (c bond.Config) {
	if w.nats == "" {
		return bond.Config{Config: w.Config(object.Config{Name: name, Listen: listen, Network: w.Host(host)}), Directory: d}
	}
	w.cables[host] = new(natstest.Cable)
	c.Cluster.Config = w.cables[host].Config(w.nats)
	c.Cluster.Lease, c.Directory.Policies = 5*time.Second, policies
	c.Name, c.Listen, c.Logger = name, []string{"127.0.0.1:0"}, slog.New(slog.NewTextHandler(w.t.Output(), nil))
	return c
}

func (w *world) start(name string, config directory.Config, listen ...string) *bond.Server {
	s := is.Must(bond.Start(w.config(name, name, config, listen...)))
	w.t.Cleanup(func() { is.OK(w.t, s.Close()) })
	return s
}

func (w *world) startHub() {
	w.hub = w.start("hub", directory.Config{Central: true, Policies: policies})
}

var viaHub = directory.Config{URL: "tcp://hub:6200"}

func (w *world) member(name string, printers ...string) *bond.Server {
	s := w.start(name, viaHub)
	for _, p := range printers {
		w.add(s, p, 10)
	}
	return s
}

func (w *world) add(s *bond.Server, name string, ppm int, tags ...string) *object.Object {
	o := is.Must(s.Add(name, printerKind, &printer{ppm, tags}))
	is.OK(w.t, s.Directory.Sync(ctx))
	return o
}

func (w *world) listed() (names []string) {
	for _, e := range is.Must(directory.List.Call(ctx, w.hub.Local(directory.Name), directory.Listing{})) {
		names = append(names, e.Address())
	}
	return names
}

func (w *world) agent(host string, at *bond.Server) *objecttest.Agent {
	if w.nats == "" {
		return w.Dial(host, at.URLs()[0])
	}
	return objecttest.NewAgent(w.t, is.Must(net.Dial("tcp", strings.TrimPrefix(at.URLs()[0], "tcp://"))))
}

// cutOff parts a host from all others, and returns what undoes that.
func (w *world) cutOff(host string) (heal func()) {
	if w.nats == "" {
		w.Partition(host)
		return w.Heal
	}
	w.cables[host].Pull()
	return w.cables[host].Plug
}

func (w *world) awaitListed(names ...string) {
	w.t.Helper()
	is.Eventually(w.t, "the directory lists "+strings.Join(names, " "), func() bool { return slices.Equal(w.listed(), names) })
}
