package compat_test

import (
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/database"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/subprotocol/wrapper"
)

// This file has the scenes that need other programs or servers, and so the real clock.

func serving(s *stage) {
	if _, err := exec.LookPath("cat"); err != nil {
		is.Missing(s, "the program cat")
	}
	alpha := s.server("alpha", bond.Config{
		Directory: directory.Config{Central: true},
		Databases: []database.Config{{Name: "db"}},
		Wrappers:  []wrapper.Config{{Name: "cat", Command: []string{"cat"}}},
	})
	link := s.client(alpha)
	s.say(link.Shadow("db"), "database", `insert (part :name "bolt" :price 3)`, `insert (part :name "nut" :price 1)`, `ask-if (part :name "bolt")`,
		"ask-one (part :name ?n :price (< 2))", "ask-all (part)", "stream-all (part)", `achieve (update :where (part :name "nut") :set (:price 2))`,
		`delete-one (part :name "nut")`, "delete-all (part)", "ask-one? (part)")

	cat := link.Shadow("cat")
	s.say(cat, "user-access", "subscribe (output)", "subscribe (exited)", `achieve (run :input "text")`)
	for _, end := range []string{`achieve (write :run %s :text "text" :close true)`, "achieve (signal :run %s :signal TERM)"} {
		run := s.say(cat, "user-access", "achieve (start)").Get("run")
		s.say(cat, "user-access", fmt.Sprintf(end, run), fmt.Sprintf("ask-one (wait :run %s)", run))
		if strings.Contains(end, "write") {
			s.say(cat, "user-access", fmt.Sprintf("stream-all (read :run %s)", run))
		}
	}

	beta := s.server("beta", bond.Config{Directory: directory.Config{URL: alpha.URLs()[0]}, Scheduler: &scheduling.Config{}})
	scheduler := is.Must(s.bare("submitter", object.Config{}).Dial(s.ctx, beta.URLs()[0])).Shadow(scheduling.Name)
	id := s.say(scheduler, "scheduling", "subscribe (progress)",
		`achieve (submit :name copy :tasks ((:name first :needs ((= program "cat")) :do (run :input "text"))))`).Get("id")
	for _, err := range scheduling.Follow(s.ctx, beta.Local(scheduling.Name), scheduling.Ref{ID: kqml.Symbol(id.Text())}) {
		is.OK(s, err)
	}
	ref := ":id " + id.String()
	s.say(scheduler, "scheduling", "ask-one (status "+ref+")", "ask-one (result "+ref+" :task first)", "ask-one (contracts)", "achieve (cancel "+ref+")")
	s.say(cat, "bidding", `ask-one (bid :do (run :input "text"))`)
}

// onNATS stands for the sender of a NATS message. Its subject and headers stand for the receiver.
const onNATS = "nats"

var number = regexp.MustCompile(`\d+`)

func (s *stage) overhear(m *nats.Msg) {
	tokens := strings.Split(m.Subject, ".") // bond.NAMESPACE.WHAT, and then names
	to := strings.Join(tokens[:3], ".") + strings.Repeat(".*", len(tokens)-3)
	for _, name := range slices.Sorted(maps.Keys(m.Header)) {
		if strings.HasPrefix(name, "Bond-") {
			to += "," + name + ":" + strings.ReplaceAll(number.ReplaceAllString(m.Header.Get(name), "N"), " ", "_")
		}
	}
	message, err := kqml.ParseMessage(string(m.Data))
	if err != nil || m.Header.Get("Bond-Link") != "" { // what a link carries is tapped at its ends
		message = kqml.NewMessage("bytes", kqml.Value{})
	}
	s.note(line{onNATS, to, message})
}

func clustering(s *stage) {
	url := natstest.Start(s, 1).URL()
	listener := is.Must(nats.Connect(url))
	s.Cleanup(listener.Close)
	is.Must(listener.Subscribe("bond.>", s.overhear))
	is.OK(s, listener.Flush())
	member := func(name string) *bond.Server {
		config := withIdlers(bond.Config{Cluster: bond.ClusterConfig{Store: true}})
		config.Cluster.URL = url
		return s.server(name, config)
	}
	alpha, beta := member("alpha"), member("beta")
	is.Must(alpha.Store.Add(s.ctx, "ann", "idler", nil))
	is.Must(object.Get[int](s.ctx, is.Must(beta.Find(s.ctx, "ann@alpha")), "naps"))
	is.Must(beta.Find(s.ctx, "", kqml.MustParse("(speaks agent-control)")))
	is.OK(s, alpha.Store.Move(s.ctx, "ann", "beta"))
	is.Must(listener.RequestWithContext(s.ctx, "bond.default.ask.ann", []byte("(ask-one :content (get naps))")))
	s.say(is.Must(beta.Dial(s.ctx, url+"/alpha")).Shadow("directory.cluster"), "clustering", `ask-one (has :name "resident@alpha")`,
		`achieve (audit :name "alpha")`, `achieve? (recheck :name "ann")`, `achieve? (place :name "idler/ann")`)
	s.say(is.Must(beta.Dial(s.ctx, url+"/alpha")).Shadow("directory.cluster"), "cluster-administration", `achieve? (accept-loss)`)

	is.OK(s, beta.Facilitator.Serve(beta.Object("ann"), kqml.MustPattern("(request &key :content (state))")))
	is.Eventually(s, "alpha knows the pattern", func() bool {
		return is.Err(alpha.Facilitator.Subscribers().Ask(s.ctx, kqml.MustParseMessage("(request :content (state))"))) == nil
	})

	exe := s.bare("client", object.Config{})
	client := is.Must(pubsub.Connect(s.ctx, exe, alpha.URLs()[0]))
	is.OK(s, client.Subscribe(s.ctx, "(tick . *)"))
	is.OK(s, client.Publish(s.ctx, kqml.MustParse("(tick :n 1)")))
	is.Must(client.Next(s.ctx))
	is.OK(s, client.Close(s.ctx))
	ended := pubsub.NewClient(exe, pubsub.ClientConfig{Ticket: client.Ticket(), Subscriptions: []string{"(tick . *)"}})
	is.Failure(s, ended.MoveIn(s.ctx, alpha.URLs()[0]), pubsub.ErrExpired)

	// A Go client may hang up before the eos that follows its end, so this one stays on the line.
	dispatcher := is.Must(exe.Dial(s.ctx, alpha.URLs()[0])).Shadow("dispatcher")
	ticket := s.say(dispatcher, "pubsub", `achieve+ (move-in :client "" :token "" :home "" :move 0 :received 0)`)
	s.say(dispatcher, "pubsub", "achieve (end :client "+ticket.Get("client").String()+" :move 1)")
}
