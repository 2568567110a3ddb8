package bond_test

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/patterns/views"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/telemetry"
)

const (
	traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	hubURL      = "tcp://hub:6200"
)

// A mirror answers with the traceparent of its handler.
var (
	mirroring   = object.NewSubprotocol("mirroring")
	reflectOnce = object.Ask[struct{}, string](mirroring, "reflect")
	reflections = patterns.NewStream[struct{}, string](mirroring, "reflections")
	mirrorKind  = is.Must(object.NewKind("mirror", object.Handle(reflectOnce, (*mirror).reflect), patterns.HandleStream(reflections, (*mirror).stream)))
)

type mirror struct{}

func (*mirror) reflect(ctx context.Context, _ struct{}) (string, error) {
	parent, _ := object.TraceOf(ctx)
	return parent, nil
}

func (m *mirror) stream(ctx context.Context, none struct{}) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) { yield(m.reflect(ctx, none)) }
}

func startQuietly(t *testing.T, config bond.Config) *bond.Server {
	config.Logger = slog.New(slog.DiscardHandler)
	s := is.Must(bond.Start(config))
	t.Cleanup(func() { is.OK(t, s.Close()) })
	return s
}

func addMirror(s *bond.Server) error { return is.Err(s.Add("mirror", mirrorKind, &mirror{})) }

// expectReflections calls the mirror and opens its stream, with a trace and without.
func expectReflections(t *testing.T, from *bond.Server) {
	to := is.Must(from.Find(t.Context(), "mirror"))
	for _, want := range []string{traceparent, ""} {
		ctx := object.WithTrace(t.Context(), want, "")
		is.Equal(t, is.Must(reflectOnce.Call(ctx, to, struct{}{})), want)
		var streamed []string
		for parent, err := range reflections.All(ctx, to, struct{}{}) {
			streamed = append(streamed, is.Must(parent, err))
		}
		is.Equal(t, streamed, []string{want})
	}
}

func TestATraceCrossesNATS(t *testing.T) {
	url := natstest.Start(t, 1).URL()
	member := func(name string, setup func(*bond.Server) error) *bond.Server {
		config := bond.Config{Setup: setup}
		config.Name = name
		config.Cluster.URL = url
		return startQuietly(t, config)
	}
	member("far", addMirror)
	expectReflections(t, member("near", nil))
}

func TestATraceCrossesTheCentralDirectorysRelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := objecttest.NewNetwork(t, 1)
		hub := bond.Config{Config: network.Config(object.Config{Name: "hub"})}
		hub.Directory.Central = true
		startQuietly(t, hub)
		// A member that does not listen is reached only through the hub.
		member := func(name string, setup func(*bond.Server) error) *bond.Server {
			config := bond.Config{Config: object.Config{Name: name, Network: network.Host(name)}, Setup: setup}
			config.Directory.URL = hubURL
			return startQuietly(t, config)
		}
		member("far", addMirror)
		expectReflections(t, member("near", nil))
	})
}

func TestATraceCrossesTheFacilitator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := objecttest.NewNetwork(t, 1)
		hub := startQuietly(t, bond.Config{Config: network.Config(object.Config{Name: "hub"}), Setup: addMirror})
		provider := network.Dial("provider", hubURL)
		provider.Send(fmt.Sprintf("(register :name provider :traceparent %q)", traceparent))
		provider.Send("(advertise :content (ask-one :content (price ?x)))")
		synctest.Wait()
		caller := network.Start(object.Config{Name: "caller"})
		facilitator := is.Must(caller.Connect(t.Context(), hub.URLs()[0])).Shadow("facilitator")
		ctx := object.WithTrace(t.Context(), traceparent, "")

		answer := is.Must(facilitator.Ask(ctx, kqml.MustParseMessage("(forward :to mirror :content (ask-one :content (reflect)))")))
		is.Mentions(t, answer.String(), `:content "`+traceparent)
		for _, verb := range []string{"broker-one", "recruit-one"} {
			slot := is.Must(facilitator.Start(ctx, kqml.MustParseMessage("("+verb+" :content (ask-one :content (price ?x)))")))
			is.Equal(t, provider.Receive().Get(":traceparent").Text(), traceparent)
			slot.Close()
		}
	})
}

func TestAnIdleSystemMakesNoSpansAndNoSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := objecttest.NewNetwork(t, 1)
		spans := tracetest.NewSpanRecorder()
		base := func(name string) object.Config {
			tracer := telemetry.With(trace.NewTracerProvider(trace.WithSpanProcessor(spans)))
			return network.Config(object.Config{Name: name, Tracing: tracer})
		}
		hub := bond.Config{Config: base("hub"), Dispatcher: &pubsub.Config{}, Scheduler: &scheduling.Config{}, Locations: &roles.ServerConfig{}}
		hub.Directory.Central = true
		hub.Sources = []views.SourceConfig{{Name: "stock", Columns: []string{"part"}}}
		edge := bond.Config{Config: base("edge"), Dispatcher: &pubsub.Config{Neighbors: []string{hubURL}}}
		edge.Directory.URL = hubURL
		edge.Views = []views.Config{{Name: "parts", Query: "SELECT part FROM stock"}}
		servers := []*bond.Server{startQuietly(t, hub), startQuietly(t, edge)}

		ctx := object.WithTrace(t.Context(), traceparent, "")
		client := is.Must(pubsub.Connect(ctx, servers[1].Executable, hubURL))
		is.OK(t, client.Subscribe(ctx, "(tick . *)"))
		greeter := roles.NewRole[string, string]("greeter")
		for i, resolver := range []roles.Resolver{roles.Server(hubURL), roles.Tables(hubURL)} {
			node := is.Must(roles.Host(servers[i].Executable, roles.Config{Resolver: resolver, Timeout: 10 * time.Second}))
			is.OK(t, node.Set("position", i))
			is.OK(t, greeter.Serve(node, func(_ context.Context, text string) (string, error) { return text, nil }))
			defer is.Must(greeter.Start(ctx, node, roles.Where("distance(self.position, peer.position) < 20"), "hello")).Close()
		}
		var watchers []*objecttest.Agent
		for _, s := range servers {
			watcher := network.Dial("watcher", s.URLs()[0])
			watcher.Send("(subscribe :receiver resident :reply-with w :content (steps))")
			is.Equal(t, watcher.Receive().Verb(), kqml.Ready)
			watchers = append(watchers, watcher)
		}
		for _, watcher := range watchers {
			watcher.Drain(5 * time.Second)
		}

		spans.Reset()
		time.Sleep(3 * time.Minute)
		for _, watcher := range watchers {
			steps, _ := watcher.Drain(time.Second)
			for _, m := range steps {
				if strings.Contains(m.String(), ":operation") {
					t.Errorf("there was a step: %.400s", m)
					break
				}
			}
		}
		if started := spans.Started(); len(started) > 0 {
			t.Errorf("there were %d spans, of which the first is %s", len(started), started[0].Name())
		}

		// One request shows that both were being listened for.
		is.OK(t, client.Publish(ctx, kqml.MustParse("(tick)")))
		is.Equal(t, len(spans.Started()), 1)
		is.Mentions(t, watchers[1].Receive().String(), ":operation")
	})
}
