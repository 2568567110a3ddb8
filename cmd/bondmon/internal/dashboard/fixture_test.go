package dashboard_test

import (
	"context"
	"log/slog"
	"net"
	"net/http/httptest"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

// A site is two executables on loopback, and a dashboard that was given the
// address of one. alpha is the directory and hosts the demo's objects.
type site struct {
	alpha, beta *bond.Server
	fleet       *fleet.Fleet
	url         string
}

func newSite(t *testing.T, config dashboard.Config) *site {
	t.Helper()
	s := &site{alpha: startServer(t, "alpha", directory.Config{Central: true})}
	is.OK(t, demo.Host(s.alpha.Executable))
	s.beta = s.join(t, "beta")
	s.fleet, s.url = startDashboard(t, s.alpha, config)
	return s
}

func startDashboard(t *testing.T, watched *bond.Server, config dashboard.Config) (f *fleet.Fleet, url string) {
	f = is.Must(fleet.Watch(watched.URLs(), object.Config{}))
	t.Cleanup(f.Close)
	server := httptest.NewUnstartedServer(dashboard.New(f, config))
	server.Config.BaseContext = func(net.Listener) context.Context { return t.Context() }
	server.Start()
	t.Cleanup(server.Close)
	return f, server.URL
}

// join returns once the directory lists the new executable.
func (s *site) join(t *testing.T, name string) *bond.Server {
	t.Helper()
	server := startServer(t, name, directory.Config{URL: s.alpha.URLs()[0]})
	is.Eventually(t, name+" joins", func() bool { return is.Err(s.alpha.Find(t.Context(), "resident@"+name)) == nil })
	return server
}

func startServer(t *testing.T, name string, d directory.Config) *bond.Server {
	t.Helper()
	server := is.Must(bond.Start(bond.Config{Directory: d, Config: object.Config{
		Name: name, Listen: []string{"tcp://127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler),
	}}))
	t.Cleanup(func() { _ = server.Close() })
	return server
}

// A diner, told to dine, waits for the others and then asks its neighbour to.
type diner struct {
	neighbour string
	seated    chan struct{}
	ready     <-chan struct{}
	done      context.Context
}

var (
	dine      = object.Achieve[struct{}, struct{}](object.NewSubprotocol("dining"), "dine")
	dinerKind = is.Must(object.NewKind("diner", object.Handle(dine, (*diner).dine)))
)

func (d *diner) dine(ctx context.Context, none struct{}) (struct{}, error) {
	if d.done.Err() != nil {
		return none, nil
	}
	d.seated <- none
	<-d.ready
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.done, cancel)()
	neighbour, err := object.Self(ctx).Executable().Find(ctx, d.neighbour)
	if err != nil {
		return none, err
	}
	return dine.Call(ctx, neighbour, none)
}

// deadlock leaves left@alpha and right@beta waiting for each other until ctx ends.
func (s *site) deadlock(ctx context.Context) {
	seated, ready := make(chan struct{}, 4), make(chan struct{})
	defer close(ready)
	for _, o := range []*object.Object{
		is.Must(s.alpha.Add("left", dinerKind, &diner{"right@beta", seated, ready, ctx})),
		is.Must(s.beta.Add("right", dinerKind, &diner{"left@alpha", seated, ready, ctx})),
	} {
		is.Must(dine.Start(ctx, o.Shadow(), struct{}{}))
		<-seated
	}
}
