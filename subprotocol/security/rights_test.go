package security_test

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/patterns/views"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/security"
)

// Each test here has identities play their parts with only their sets of rights. A set is enough if
// the part's work gets done and nothing is denied. It is no wider than it needs if the part has used
// every operation that it allows, apart from those that the test lists as needed only after a fault.

// A trial is a realm whose servers record what each identity uses.
type trial struct {
	*realm
	log    lockedLog
	mu     sync.Mutex
	usedBy map[string][]string // "object operation", by identity
}

func newTrial(t *testing.T) *trial {
	t.Parallel()
	return &trial{realm: newRealm(t, security.Config{}), usedBy: map[string][]string{}}
}

func grant(identity string, rights ...security.Rights) security.Rule {
	return security.Rule{Identity: identity, Rights: rights}
}

// host starts a server at which every identity may take any name.
func (r *trial) host(name string, config bond.Config, allow ...security.Rule) *bond.Server {
	trust := is.Must(security.New(security.Config{Key: r.key(name), Allow: allow, Names: map[string][]string{"*": {"*"}}}))
	config.Name = name
	config.Guard = recordingGuard{trust, r}
	config.Listen = []string{"tls://127.0.0.1:0"}
	config.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	s := is.Must(bond.Start(config))
	r.Cleanup(func() { _ = s.Close() })
	return s
}

type recordingGuard struct {
	*security.Trust
	trial *trial
}

func (g recordingGuard) Admit(ctx context.Context, c object.Channel) (object.Principal, error) {
	p, err := g.Trust.Admit(ctx, c)
	if err != nil {
		return nil, err
	}
	return recordingPrincipal{p, p.(access.Reporter), g.trial}, nil
}

type recordingPrincipal struct {
	object.Principal
	access.Reporter
	trial *trial
}

func (p recordingPrincipal) May(object, subprotocol, operation string) bool {
	allowed := p.Principal.May(object, subprotocol, operation)
	if allowed {
		p.trial.mu.Lock()
		defer p.trial.mu.Unlock()
		p.trial.usedBy[p.Name()] = append(p.trial.usedBy[p.Name()], object+" "+operation)
	}
	return allowed
}

// builtInOperations returns the subprotocol and the name of every operation that Bond declares.
func builtInOperations() map[[2]string]bool {
	all := map[[2]string]bool{{"", "anything"}: true, {"facilitator", "tell"}: true}
	for line := range strings.Lines(string(is.Must(os.ReadFile("../../internal/testing/compat/testdata/vocabulary.txt")))) {
		head, _, _ := strings.Cut(line, ":")
		if words := strings.Fields(head); len(words) == 2 {
			all[[2]string(words)] = true
		}
	}
	return all
}

var someObjects = strings.Fields(`agvents agvents.peers authority counter counter@beta directory directory.central
	directory.cluster dispatcher dispatcher.peers facilitator locations resident resident.arrivals roles scheduler view-registry`)

// unused lists, as "object operation", what the rights allow and none of the identities has used.
func (r *trial) unused(p object.Principal, operations map[[2]string]bool, identities []string) []string {
	allowed := map[string]bool{}
	for op := range operations {
		for _, name := range someObjects {
			if p.May(name, op[0], op[1]) {
				allowed[name+" "+op[1]] = true
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, identity := range identities {
		for _, use := range r.usedBy[identity] {
			delete(allowed, use)
		}
	}
	return slices.Sorted(maps.Keys(allowed))
}

// fits checks a set of rights against what the identities, separated by spaces, have done.
func (r *trial) fits(rights security.Rights, identities string, onlyAfterAFault ...string) {
	r.Helper()
	p := is.Must(trustOf(r.T, security.Config{Allow: rules{grant("x", rights)}})).Principal("x", true)
	operations := builtInOperations()
	var spare []string
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		spare = r.unused(p, operations, strings.Fields(identities)) // Some are used in the background.
		spare = slices.DeleteFunc(spare, func(use string) bool { return slices.Contains(onlyAfterAFault, use) })
		if len(spare) == 0 {
			break
		}
	}
	if len(spare) > 0 {
		r.Errorf("%s allows what its part has not used: %q", rights, spare)
	}
	if denied := r.log.denials(); len(denied) > 0 {
		r.Errorf("with %s, something was denied: %s", rights, denied)
	}
}

func withDemo(s *bond.Server) error { return demo.Host(s.Executable) }

func TestTheRightsOfTheDirectory(t *testing.T) {
	ctx, r := t.Context(), newTrial(t)
	hub := r.host("hub", bond.Config{Directory: directory.Config{Central: true, Dir: t.TempDir()}},
		grant("east", security.DirectoryMember), grant("west", security.DirectoryMember), grant("ann", security.DirectoryClient))
	member := func(name string, allow ...security.Rule) *bond.Server {
		store := checkpoint.Config{Dir: t.TempDir(), Accept: []string{"record"}, Kinds: accounts}
		config := bond.Config{Directory: directory.Config{URL: hub.URLs()[0]}, Store: store}
		return r.host(name, config, append(allow, grant("hub", security.CentralDirectory))...)
	}
	east, west := member("east"), member("west", grant("east", security.MoveSource))
	is.Must(east.Store.Add(ctx, "order", checkpoint.Record, nil))
	is.OK(t, east.Directory.Sync(ctx))
	is.OK(t, east.Store.Move(ctx, "order", "west"))
	is.OK(t, west.Directory.Sync(ctx))

	for _, d := range []*object.Shadow{east.Local(directory.Name), is.Must(r.dial("ann", hub.URLs()[0])).Shadow(directory.Name)} {
		is.Equal(t, is.Must(directory.Find.Call(ctx, d, directory.Query{Name: "order"})).Address(), "order@west")
		is.Failure(t, is.Err(directory.Find.Call(ctx, d, directory.Query{Name: "nobody"})), object.ErrSorry)
		stored := directory.Listing{Constraints: []kqml.Value{kqml.MustParse("(speaks checkpoint)")}}
		is.Equal(t, len(is.Must(directory.List.Call(ctx, d, stored))), 1)
		is.Equal(t, len(is.Must(directory.Executables.Call(ctx, d, struct{}{}))), 3)
		is.Must(directory.Clashes.Call(ctx, d, directory.ClashListing{}))
		is.Must(directory.List.Call(ctx, d, directory.Listing{Kind: "account"}))
	}
	is.Must(directory.Find.Call(ctx, east.Local(directory.Name), directory.Query{Name: "account/ann"}))
	r.fits(security.DirectoryMember, "east west")
	r.fits(security.DirectoryClient, "ann")
	r.fits(security.CentralDirectory, "hub", "directory catch-up")
	r.fits(security.MoveSource, "east", "resident.arrivals settle")
}

func TestTheRightsOfAClusterMember(t *testing.T) {
	ctx, r := t.Context(), newTrial(t)
	var config bond.Config
	config.Cluster.URL = natstest.Start(t, 1).URL()
	east := r.host("east", config, grant("nats", security.ClusterMember))
	config.Setup = withDemo
	config.Store.Kinds = accounts
	is.OK(t, r.host("west", config, grant("nats", security.ClusterMember)).Directory.Sync(ctx))

	is.Must(east.Find(ctx, "counter"))
	is.Must(east.Find(ctx, "account/ann"))
	is.Must(east.Find(ctx, "resident@west"))
	is.Failure(t, is.Err(east.Find(ctx, "nobody")), object.ErrUnknownReceiver)
	counters := directory.Listing{Constraints: []kqml.Value{kqml.MustParse("(speaks counting)")}}
	is.Equal(t, len(is.Must(directory.List.Call(ctx, east.Local(directory.Name), counters))), 1)
	is.Must(directory.List.Call(ctx, east.Local(directory.Name), directory.Listing{Kind: "account"}))
	r.fits(security.ClusterMember, "nats", "directory.cluster take-over", "directory.cluster recheck", "directory.cluster audit")
}

// dispatchers starts two that are neighbours, and returns their URLs.
func (r *trial) dispatchers(allow ...security.Rule) (a, b string) {
	allow = append(allow, grant("hub-*", security.Dispatcher))
	a = r.host("hub-a", bond.Config{Dispatcher: &pubsub.Config{}}, allow...).URLs()[0]
	b = r.host("hub-b", bond.Config{Dispatcher: &pubsub.Config{Neighbors: []string{a}}}, allow...).URLs()[0]
	return a, b
}

// roam has a client move and end.
func (r *trial) roam(c *pubsub.Client, to string) {
	is.OK(r, c.MoveOut(r.Context()))
	is.OK(r, c.MoveIn(r.Context(), to))
	is.OK(r, c.Close(r.Context()))
}

func TestTheRightsOfPublishersAndSubscribers(t *testing.T) {
	ctx, r := t.Context(), newTrial(t)
	a, b := r.dispatchers(grant("ann", security.Publisher), grant("bob", security.Subscriber))
	ann := is.Must(pubsub.Connect(ctx, r.client(r.key("ann")), a))
	bob := is.Must(pubsub.Connect(ctx, r.client(r.key("bob")), b))
	is.OK(t, bob.Subscribe(ctx, "(news . *)"))
	is.OK(t, ann.Publish(ctx, kqml.MustParse("(news :n 1)")))
	is.Equal(t, is.Must(bob.Next(ctx)).String(), "(news :n 1)")
	is.OK(t, bob.Unsubscribe(ctx, "(news . *)"))
	r.roam(ann, b)
	r.roam(bob, a)
	r.fits(security.Publisher, "ann", "dispatcher rejoin")
	r.fits(security.Subscriber, "bob", "dispatcher rejoin")
}

func TestTheRightsOfAgventsAndDispatchers(t *testing.T) {
	ctx, r := t.Context(), newTrial(t)
	a, b := r.dispatchers(grant("ann", security.AgventPublisher), grant("bob", security.AgventSubscriber))
	ann := is.Must(agvent.Connect(ctx, r.client(r.key("ann")), a, agvent.Config{}))
	home := r.serve("bob", security.Config{}, bond.Config{})
	bob := is.Must(agvent.Connect(ctx, home.Executable, b, agvent.Config{Object: home.Local("counter"), Open: []string{"add"}}))
	is.OK(t, ann.Advertise(ctx, agvent.Type{Name: "news", Attributes: []string{"n"}}))
	is.OK(t, bob.Subscribe(ctx, "(news . *)"))
	is.Must(ann.Types(ctx))
	is.Must(bob.Types(ctx))

	arrived := make(chan string, 1)
	home.Go(func(ctx context.Context) {
		arrival, _ := bob.Next(ctx) // The test shows a zero one.
		arrived <- arrival.String()
	})
	behavior := is.Must(agvent.Compile("add.star", "def on_subscriber(a, s): s.deliver('total', n = s.achieve('add', n = 5))"))
	is.Must(ann.Publish(ctx, agvent.Agvent{Content: kqml.MustParse("(news :n 1)"), Behavior: behavior}))
	is.Equal(t, <-arrived, "(total :n 5)")
	is.OK(t, bob.Unsubscribe(ctx, "(news . *)"))
	is.OK(t, ann.Client.Publish(ctx, kqml.MustParse("(plain)")))
	is.OK(t, ann.Unadvertise(ctx, "news"))
	r.roam(ann.Client, b)
	r.roam(bob.Client, a)
	r.fits(security.AgventPublisher, "ann", "dispatcher rejoin")
	r.fits(security.AgventSubscriber, "bob", "dispatcher rejoin")
	r.fits(security.Dispatcher, "hub-a hub-b", "dispatcher.peers identify", "agvents.peers abort")
}

func TestTheRightsOfRoleSessions(t *testing.T) {
	ctx, r := t.Context(), newTrial(t)
	nodes, server := grant("node-*", security.RoleNode), grant("hub", security.LocationServer)
	hub := r.host("hub", bond.Config{Locations: &roles.ServerConfig{}}, nodes)
	adding := roles.NewRole[int, int]("adding")
	node := func(name string, resolver roles.Resolver, neighbours ...string) *roles.Node {
		s := r.host(name, bond.Config{Config: object.Config{Connect: neighbours}}, nodes, server)
		return is.Must(roles.Host(s.Executable, roles.Config{Resolver: resolver, Timeout: 5 * time.Second}))
	}
	converse := func(initiator, participant *roles.Node) {
		is.OK(t, adding.Serve(participant, func(_ context.Context, n int) (int, error) { return n + 1, nil }))
		session := is.Must(adding.Start(ctx, initiator, roles.Zone{}.Others(), 1))
		defer session.Close()
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		for answers := 0; answers < 2; {
			if event := is.Must(session.Next(limited)); event.Kind == roles.Said {
				answers++
				is.OK(t, session.SendAll(ctx, event.Message))
			}
		}
	}
	converse(node("node-a", roles.Server(hub.URLs()[0])), node("node-b", roles.Server(hub.URLs()[0])))

	first := node("node-c", roles.AdHoc())
	between := node("node-d", roles.AdHoc(), first.Executable().URLs()...)
	converse(first, node("node-e", roles.AdHoc(), between.Executable().URLs()...))
	r.fits(security.RoleNode, "node-a node-b node-c node-d node-e")
	r.fits(security.LocationServer, "hub")
}

func TestTheRightsOfAMonitor(t *testing.T) {
	ctx, r := t.Context(), newTrial(t)
	hub := r.host("hub", bond.Config{
		Directory: directory.Config{Central: true}, Dispatcher: &pubsub.Config{}, Locations: &roles.ServerConfig{}, Setup: withDemo,
		Sources: []views.SourceConfig{{Name: "orders", Columns: []string{"id"}}},
		Views:   []views.Config{{Name: "all", Query: "SELECT * FROM orders"}},
	}, grant("ops", security.Monitor), security.Rule{Identity: "ops", Object: "all", Subprotocol: "view", Operations: []string{"status", "history"}})
	is.Must(roles.Host(hub.Executable, roles.Config{Resolver: roles.Server("")}))
	is.Must(object.Watch[int](ctx, hub.Local("counter"), "value")) // A monitor asks for slots only if one is open.

	is.Mentions(t, r.bondmonStatus("ops", hub.URLs()[0]), "\nhub ", "counter")
	is.Must(hub.Store.Add(ctx, "hall", checkpoint.Record, nil))
	link := is.Must(r.dial("ops", hub.URLs()[0]))
	is.Must(checkpoint.AskPending.Call(ctx, link.Shadow("hall"), struct{}{}))
	wire := r.wireAs("ops", hub.URLs()[0])
	wire.allowed(question("subscribe", "resident", "(trace)"))
	wire.allowed(question("ask-one", "resident", "(inspect :object counter)"))
	wire.allowed(question("ask-one", "resident", "(operations)"))
	wire.allowed(question("ask-one", "directory", "(list)"))
	r.wireAs("ops", hub.URLs()[0]).allowed(question("subscribe", "resident", "(steps)"))
	// Any object may be durable, so the right to (pending) covers every name.
	var pendingAnywhere []string
	for _, name := range someObjects {
		pendingAnywhere = append(pendingAnywhere, name+" pending")
	}
	r.fits(security.Monitor, "ops", pendingAnywhere...)
	// This needs a wire of its own, as the first is busy with the trace.
	r.wireAs("ops", hub.URLs()[0]).denied(question("achieve", "counter", "(set value 1)"))
	dropping := checkpoint.PostsTo{Receiver: "porch"}
	is.Failure(t, is.Err(checkpoint.DropPosts.Call(ctx, link.Shadow("hall"), dropping)), object.ErrDenied)
}
