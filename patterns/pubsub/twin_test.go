package pubsub_test

import (
	"log/slog"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// startDispatcher hosts one on a real socket, since the made-up network has one host for a name.
func startDispatcher(t *testing.T, name string, neighbors ...string) *object.Executable {
	exe := startExecutable(t, name, "127.0.0.1:0")
	is.OK(t, pubsub.Host(exe, pubsub.Config{Neighbors: neighbors}))
	return exe
}

func startExecutable(t *testing.T, name string, listen ...string) *object.Executable {
	exe := is.Must(object.Start(object.Config{Name: name, Listen: listen, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { is.OK(t, exe.Close()) })
	return exe
}

func connect(t *testing.T, to *object.Executable) (*pubsub.Client, error) {
	return pubsub.Connect(ctx, startExecutable(t, "client"), to.URLs()[0])
}

func awaitProblem(t *testing.T, exe *object.Executable) {
	t.Helper()
	is.Eventually(t, "the twin is reported", func() bool { return len(problemsOf(exe)) > 0 })
	is.Mentions(t, problemsOf(exe)[0], "two dispatchers are named x")
}

func TestATwinRefusesClientsUntilItHasTheNameToItself(t *testing.T) {
	t.Parallel()
	hub := startDispatcher(t, "hub")
	elder := startDispatcher(t, "x", hub.URLs()...)
	twin := startDispatcher(t, "x", hub.URLs()...)
	awaitProblem(t, twin)
	awaitProblem(t, hub)
	is.Failure(t, is.Err(connect(t, twin)), object.ErrNameTaken, "two dispatchers are named x", "--name")
	sub := is.Must(connect(t, hub))
	is.OK(t, sub.Subscribe(ctx, ticks))
	expectNoMore(t, is.Must(connect(t, elder)), sub)

	is.OK(t, elder.Close())
	is.Eventually(t, "all is well", func() bool { return len(problemsOf(twin))+len(problemsOf(hub)) == 0 })
	expectUnknownGap(t, sub)
	expectNoMore(t, is.Must(connect(t, twin)), sub)
}

func TestANeighbourOfTheSameNameIsATwin(t *testing.T) {
	t.Parallel()
	elder := startDispatcher(t, "x")
	twin := startDispatcher(t, "x", elder.URLs()...)
	awaitProblem(t, twin)
	awaitProblem(t, elder)
	is.Failure(t, is.Err(connect(t, twin)), object.ErrNameTaken, "two dispatchers are named x")
	is.OK(t, is.Err(connect(t, elder)))
}

func TestWhatATwinAcceptedUnseenIsAnUnknownGap(t *testing.T) {
	t.Parallel()
	twinExe := startExecutable(t, "x", "127.0.0.1:0")
	elder := startDispatcher(t, "x")
	is.OK(t, pubsub.Host(twinExe, pubsub.Config{}))
	pub := is.Must(connect(t, twinExe))
	publish(t, pub, 1, 3, 0)
	sub := is.Must(connect(t, elder))
	is.OK(t, sub.Subscribe(ctx, ticks))

	startDispatcher(t, "hub", elder.URLs()[0], twinExe.URLs()[0])
	awaitProblem(t, twinExe)
	expectUnknownGap(t, sub)
}
