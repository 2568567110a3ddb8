package compat_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdh"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/patterns/tuplespace"
	"github.com/bondkqml/bond/patterns/views"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/contractnet"
	"github.com/bondkqml/bond/roles/mutex"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/control"
	"github.com/bondkqml/bond/subprotocol/security"
)

// This file has the scenes that run on a simulated network and clock.

func withDemo(s *bond.Server) error { return demo.Host(s.Executable) }

func monitoring(s *stage) {
	alpha := s.server("alpha", bond.Config{Setup: withDemo})
	link := s.client(alpha)
	resident, counter := link.Shadow("resident"), link.Shadow("counter")
	s.say(resident, "monitoring", "subscribe (events)", "subscribe (steps)", "ask-one (operations)")
	s.say(resident, "local-directory", `ask-one (find :name "counter")`, `ask-one? (find :name "nobody")`)
	s.say(counter, "property-access", "subscribe (ask-one :content (get value))", "ask-one (get value)", "achieve (set value 5)", "ask-all (get)", "ask-one (describe counting)")
	s.say(link.Shadow("echo"), "echoing", "ask-one (echo :value (a 1))")
	s.say(link.Shadow("sleeper"), "sleeping", "achieve (sleep :ms 10)")
	s.say(link.Shadow("nobody"), "counting", "achieve? (add :n 1)")
	is.Must(demo.Sleep.Start(s.ctx, alpha.Local("sleeper"), demo.SleepArgs{MS: 100}))
	s.say(resident, "monitoring", "ask-one (status)", "ask-one (objects :limit 1)", "ask-one (inspect :object counter)", "ask-one (links)", "ask-one (slots)", "ask-one (owed)", "ask-one (operations)", "ask-one (dead-letters)", "subscribe (trace)")
	s.say(counter, "counting", "achieve (add :n 2)")
	is.Must(alpha.Store.Add(s.ctx, "hall", checkpoint.Record, nil)).Remove()

	is.Must(tuplespace.Host(alpha.Executable, "jobs", tuplespace.Limits{}))
	s.say(link.Shadow("jobs"), "tuplespace", "achieve (put :tuple (job 1))", "stream-all+ (watch :template (job *))", "ask-one (read :template (job *))",
		"achieve (replace :template (job *) :tuple (job 2))", "ask-one (read-all :template (job *))", `achieve (take :template (job *) :wait "1s")`)
}

func finding(s *stage) {
	hub := s.server("hub", bond.Config{Directory: directory.Config{Central: true}})
	member := directory.Config{URL: hub.URLs()[0]}
	alpha := s.server("alpha", bond.Config{Directory: member, Setup: withDemo})
	beta := s.server("beta", bond.Config{Directory: member})
	is.Must(object.Get[int](s.ctx, is.Must(beta.Find(s.ctx, "counter")), "value"))
	is.Must(beta.Find(s.ctx, "", kqml.MustParse("(speaks counting)"), directory.Where("value", "=", 0), directory.By(directory.First)))
	link := s.client(beta)
	s.say(link.Shadow(directory.Name), "directory", "ask-one (list :limit 1)", "ask-one (executables)", `ask-one? (find :name "nobody")`)
	is.Must(beta.Store.Ensure(s.ctx, "counter", checkpoint.Record, nil))
	is.Failure(s, beta.Directory.Claim(s.ctx, "counter"), object.ErrNameTaken)
	alpha.Object("echo").Remove()
	s.say(link.Shadow("resident"), "local-directory", `ask-one (locate :name "sleeper")`, `ask-one? (locate :name "nobody")`)

	stores := func(name string) *bond.Server {
		hall := []bond.Object{{Name: "hall", Kind: checkpoint.Record}}
		return s.server(name, bond.Config{Directory: member, Store: checkpoint.Config{Dir: s.TempDir()}, Objects: hall})
	}
	is.Must(stores("gamma").Store.Add(s.ctx, "porch", checkpoint.Record, nil))
	stores("delta")
	operator := link.Shadow(directory.Name)
	s.say(operator, "directory", "ask-one (clashes :limit 1)")
	s.net.Partition("gamma")
	defer s.net.Heal()
	time.Sleep(20 * time.Second) // for its lease to end
	s.say(operator, "directory", `ask-one? (find :name "hall")`)
	s.say(operator, "directory-administration", "achieve? (release :executable delta)", "achieve (release :executable gamma)")
}

type idler struct {
	control.Agent
	Naps int `kqml:"naps"`
}

func withIdlers(config bond.Config) bond.Config {
	idle := func(_ *idler, _ context.Context, loop *control.Loop) error { return loop.Sleep(time.Hour) }
	config.Store.Kinds = []checkpoint.Kind{checkpoint.Of[idler]{Kind: is.Must(object.NewKind("idler", control.Runs(idle, control.Restart{}))), Version: 2}}
	config.Creatable = []string{"idler"}
	return config
}

func storing(s *stage) {
	alpha := s.server("alpha", withIdlers(bond.Config{Store: checkpoint.Config{Dir: s.TempDir()}, Directory: directory.Config{Central: true}}))
	s.server("beta", withIdlers(bond.Config{Store: checkpoint.Config{Dir: s.TempDir()}, Directory: directory.Config{URL: alpha.URLs()[0]}}))
	link := s.client(alpha)
	resident, ann := link.Shadow("resident"), link.Shadow("ann")
	s.say(resident, "life-cycle", "achieve (create :kind idler :name ann :state (:naps 1))")
	s.say(ann, "checkpoint", "achieve (checkpoint)", "achieve (restore)")
	s.say(ann, "copying", "ask-one (snapshot)")
	s.say(ann, "agent-control", "achieve (start)", "achieve (suspend)", "ask-one (state)", "achieve (resume)", "achieve (stop)")
	s.say(resident, "life-cycle", "achieve (realize :from ann :name bob)", "achieve (destroy :name bob)", "achieve (move :name ann :to beta)")
	s.say(link.Shadow("resident.arrivals"), "moving", `achieve (settle :id "a-move-in-doubt")`)
}

func trusting(s *stage) {
	authority := is.Must(security.CreateAuthority(s.TempDir(), "tls://authority:1"))
	key := func(name string) *security.Key { return is.Must(authority.Issue(name, time.Hour)) }
	guarded := func(name string, trust security.Config) *bond.Server {
		trust.Allow, trust.Names = []security.Rule{{Identity: "ann", Object: "*"}}, map[string][]string{"ann": {"scout"}}
		return s.server(name, withIdlers(bond.Config{Config: object.Config{Listen: []string{"tls://" + name + ":1"}}, Trust: &trust}))
	}
	guarded("authority", security.Config{Authority: authority})
	beta := guarded("beta", security.Config{Key: key("beta")})
	ann := is.Must(security.New(security.Config{Key: key("ann"), Network: s.net.Host("ann")}))
	link := is.Must(s.bare("ann", object.Config{Guard: ann}).Dial(s.ctx, beta.URLs()[0]))
	is.Must(control.StartTrusted(s.ctx, ann, link, control.Spec{Kind: "idler", Name: "scout"}))
	is.Must(beta.Trust.Verify(s.ctx, []byte("text"), is.Must(ann.Sign([]byte("text")))))
	time.Sleep(time.Minute) // for the keys in use to be checked again

	// The guards talk before there is a link to tap.
	door := is.Must(s.net.Host("door").Listen("door:1"))
	accepted := make(chan net.Conn, 1)
	go func() { accepted <- is.Must(door.Accept()) }()
	near := is.Must(s.net.Host("ann").Dial(s.ctx, "door:1"))
	far := <-accepted
	defer func() { is.OK(s, errors.Join(near.Close(), far.Close(), door.Close())) }()
	channel := object.Channel{TLS: true, Binding: bytes.Repeat([]byte{1}, 32), Close: func(error) {}}
	dialing, listening := channel, channel
	dialing.Conn, dialing.Dialed, dialing.Name = overheard{near, s, "ann", "beta"}, true, "beta"
	listening.Conn = overheard{far, s, "beta", "ann"}
	var listener sync.WaitGroup
	listener.Go(func() { is.Must(beta.Trust.Admit(s.ctx, listening)) })
	is.Must(ann.Admit(s.ctx, dialing))
	listener.Wait()

	bob := is.Must(security.New(security.Config{Key: key("bob"), Network: s.net.Host("bob")}))
	s.say(is.Must(s.bare("bob", object.Config{Guard: bob}).Dial(s.ctx, beta.URLs()[0])).Shadow("scout"), "agent-control", "achieve? (stop)")
	is.Must(is.Must(security.New(security.Config{Key: key("carl"), Network: s.net.Host("carl")})).Renew(s.ctx))
}

// overheard notes each write, which must be one message.
type overheard struct {
	net.Conn
	*stage
	from, to string
}

func (o overheard) Write(p []byte) (int, error) {
	o.note(line{o.from, o.to, kqml.MustParseMessage(string(p))})
	return o.Conn.Write(p)
}

// dispatchers returns three in a line, and an executable for their clients.
func (s *stage) dispatchers() (urls []string, clients *object.Executable) {
	var neighbors []string
	for _, name := range []string{"a", "b", "c"} {
		neighbors = s.server(name, bond.Config{Dispatcher: &pubsub.Config{Neighbors: neighbors}, Agvents: agvent.Limits{Steps: 10_000}}).URLs()
		urls = append(urls, neighbors...)
		s.settle()
	}
	return urls, s.bare("clients", object.Config{})
}

func publishing(s *stage) {
	type Tick struct{ N int }
	at, exe := s.dispatchers()
	sub, pub := is.Must(pubsub.Connect(s.ctx, exe, at[0])), is.Must(pubsub.Connect(s.ctx, exe, at[2]))
	is.OK(s, errors.Join(sub.Subscribe(s.ctx, "(tick . *)"), pub.Subscribe(s.ctx, "(tick . *)"), sub.Subscribe(s.ctx, "rule r onEvent tock where n > 1")))
	step := func(steps ...error) { s.Helper(); is.OK(s, errors.Join(steps...)); s.settle() }
	step(pub.Publish(s.ctx, Tick{1}), is.Err(sub.Next(s.ctx)), sub.Publish(s.ctx, Tick{2}))
	old := sub.Ticket()
	step(sub.MoveOut(s.ctx), pub.Publish(s.ctx, Tick{3}))
	step(sub.MoveIn(s.ctx, at[1]), is.Err(sub.Next(s.ctx)), is.Err(sub.Next(s.ctx)))
	is.Failure(s, pubsub.NewClient(exe, pubsub.ClientConfig{Ticket: old}).MoveIn(s.ctx, at[2]), pubsub.ErrStale)

	s.net.Partition("b") // so that it has to fetch what it missed
	time.Sleep(20 * time.Second)
	step(pub.Publish(s.ctx, Tick{4}))
	s.net.Heal()
	step(is.Err(sub.Next(s.ctx)))
	s.say(is.Must(exe.Dial(s.ctx, at[1])).Shadow("dispatcher"), "pubsub-monitoring", "ask-one (overview)")
	s.say(is.Must(exe.Dial(s.ctx, at[1])).Shadow("dispatcher.peers"), "dispatching", "ask-one (identify)")
	step(sub.Unsubscribe(s.ctx, "(tick . *)"), sub.Close(s.ctx), pub.Close(s.ctx))
}

func roaming(s *stage) {
	type Lot struct{ Price int }
	at, exe := s.dispatchers()
	is.OK(s, demo.Host(exe))
	key := is.Must(ecdh.X25519().GenerateKey(nil))
	bidder := is.Must(agvent.Connect(s.ctx, exe, at[2], agvent.Config{Object: exe.Local("counter"), Open: []string{"add"}, Key: key}))
	is.OK(s, bidder.Subscribe(s.ctx, "rule cheap onAgvent lot where price < 370"))
	exe.Go(func(ctx context.Context) {
		for is.Err(bidder.Next(ctx)) == nil {
			continue
		}
	})
	seller := is.Must(agvent.Connect(s.ctx, exe, at[0], agvent.Config{}))
	is.OK(s, seller.Advertise(s.ctx, agvent.Type{Name: "lot", Attributes: []string{"price"}}))
	is.Must(seller.Types(s.ctx))
	publish := func(a agvent.Agvent, source string) error {
		a.Content, a.Behavior = Lot{300}, is.Must(agvent.Compile("lot.star", source))
		return is.Err(seller.Publish(s.ctx, a))
	}
	const haggle = "def on_subscriber(agvent, subscriber): agvent.report('offer', price = subscriber.achieve('add', n = 1))"
	is.OK(s, publish(agvent.Agvent{Goals: kqml.MustParse("(:floor 1)"), Beliefs: kqml.MustParse("(:best 0)")}, haggle))
	is.OK(s, publish(agvent.Agvent{Sealed: "reserve", For: []*ecdh.PublicKey{key.PublicKey()}}, haggle))
	is.Failure(s, publish(agvent.Agvent{}, "def on_subscriber(agvent, subscriber): fail('no')"), nil, "no")
	is.Failure(s, publish(agvent.Agvent{}, "def on_server(agvent, server): [n for n in range(100000)]"), object.ErrLimit)
	s.say(is.Must(exe.Dial(s.ctx, at[0])).Shadow("agvents"), "agvent-monitoring", "ask-one (overview)")
	is.OK(s, seller.Unadvertise(s.ctx, "lot"))
}

func voting(s *stage) {
	hub := s.server("hub", bond.Config{Locations: &roles.ServerConfig{Dir: s.TempDir()}, Dispatcher: &pubsub.Config{}})
	greeter := roles.NewRole[string, string]("greeter")
	greet := func(from *roles.Node, zone roles.Zone) {
		session := is.Must(greeter.Start(s.ctx, from, zone.Others(), "hello"))
		for event := is.Must(session.Next(s.ctx)); event.Kind != roles.Said; {
			event = is.Must(session.Next(s.ctx))
		}
		is.OK(s, session.SendAll(s.ctx, "again"))
		s.settle()
		s.say(is.Must(hub.Dial(s.ctx, from.Executable().URLs()[0])).Shadow("roles"), "roles-monitoring", "ask-one (overview)")
		session.Close()
		s.settle()
	}
	node := func(name string, resolver roles.Resolver, neighbors ...string) *roles.Node {
		n := is.Must(roles.Host(s.bare(name, object.Config{Connect: neighbors}), roles.Config{Resolver: resolver}))
		answer := func(_ context.Context, m string) (string, error) { return m, nil }
		is.OK(s, errors.Join(n.Set("position", []float64{1, 2}), greeter.Serve(n, answer), n.Flush(s.ctx)))
		return n
	}
	near := roles.Where("distance(self.position, peer.position) < 20")

	ann, bob := node("ann", roles.Server(hub.URLs()[0])), node("bob", roles.Server(hub.URLs()[0]))
	greet(ann, near)
	doors := func(n *roles.Node) *mutex.Mutex[string] {
		return is.Must(mutex.New(n, mutex.Config[string]{Name: "doors"}))
	}
	annsDoors, bobsDoors := doors(ann), doors(bob)
	is.OK(s, annsDoors.Lock(s.ctx, 1, "north"))
	is.Failure(s, bobsDoors.TryLock(s.ctx, 1, "north"), mutex.ErrTaken)
	hauling := contractnet.New[string, int, string]("hauler")
	is.OK(s, hauling.Offer(bob, contractnet.Contractor[string, int, string]{
		Bid:     func(context.Context, string) (int, bool) { return 4, true },
		Perform: func(context.Context, string) (string, error) { return "done", nil },
	}))
	is.Must(hauling.Call(s.ctx, ann, near, "piano", contractnet.Terms[int]{Compare: cmp.Compare[int]}))
	s.say(s.client(hub).Shadow("locations"), "locations-monitoring", "ask-one (overview)")
	is.OK(s, errors.Join(ann.Forget(s.ctx, "bob"), bob.Close(s.ctx)))

	node("carl", roles.Tables(hub.URLs()[0]))
	greet(node("dora", roles.Tables(hub.URLs()[0])), near)

	last := node("eve", roles.AdHoc())
	for _, name := range []string{"fred", "gina"} {
		last = node(name, roles.AdHoc(), last.Executable().URLs()...)
	}
	s.settle()
	greet(last, near.Within(roles.Hops(), 2))
}

func viewing(s *stage) {
	shop := s.server("shop", bond.Config{Directory: directory.Config{Central: true}, Sources: []views.SourceConfig{
		{Name: "orders", Columns: []string{"id", "part"}}, {Name: "stock", Columns: []string{"part", "count"}},
	}})
	link := s.client(shop)
	s.say(link.Shadow("stock"), "table-editing", `insert (:part "bolt" :count 3)`)
	office := s.server("office", bond.Config{Directory: directory.Config{URL: shop.URLs()[0]}, Views: []views.Config{
		{Name: "short", Query: "SELECT orders.id, stock.count FROM orders JOIN stock ON orders.part = stock.part"},
	}})
	s.settle()
	toOffice := is.Must(s.bare("reader", object.Config{}).Dial(s.ctx, office.URLs()[0]))
	view := toOffice.Shadow("short")
	s.say(view, "view", "subscribe (changed)")
	s.say(link.Shadow("orders"), "table-editing", `insert (:id 1 :part "bolt")`, `insert (:id 2 :part "bolt")`)
	s.say(view, "view", "achieve (sync)")
	s.say(link.Shadow("orders"), "table-editing", `delete-one (:id 1 :part "bolt")`)
	s.say(view, "view-quality", "achieve (revise :at-least (:complete 1))")
	s.settle()
	s.say(view, "view", "ask-one (read)", "stream-all (rows)", "stream-all (snapshot)", "ask-one (status)", "ask-one (history)")
	taken := kqml.MustParseMessage("(tell :ontology view-source :content (taken :feed 1 :item 1))") // A view says this only after megabytes.
	is.OK(s, link.Shadow("orders").Send(s.ctx, taken))
	s.say(toOffice.Shadow("view-registry"), "view-monitoring", "ask-one (views)")
}
