package cluster_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
)

// catchUp returns once each has heard what the others have listed.
func catchUp(servers ...*bond.Server) {
	for _, s := range servers {
		is.Must(directory.Executables.Call(ctx, s.Local(directory.Name), struct{}{}))
	}
}

func TestPatternsSeeTheWholeCluster(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha, beta := w.member("alpha", listening), w.member("beta", listening)
	ann, bob, cat := w.agent(alpha, "ann"), w.agent(beta, "bob"), w.agent(beta, "cat")
	bob.Send("(subscribe :content (request &key :content (parse . *)))")
	bob.Send("(subscribe :content (tell &key :content (news . *)))")
	cat.Send("(subscribe :content (* &key :sender ann))")
	w.settle(beta, bob)
	w.settle(beta, cat)
	gamma := w.member("gamma", listening) // later than the subscriptions
	dan := w.agent(gamma, "dan")
	catchUp(alpha, gamma)

	for n := range 100 {
		ann.Send(fmt.Sprintf("(tell :content (news %d))", n))
	}
	for n := range 100 {
		want := fmt.Sprintf("(tell :content (news %d) :sender ANN@alpha)", n)
		is.Equal(t, []string{bob.Receive().String(), cat.Receive().String()}, []string{want, want})
	}
	dan.Send("(tell :content (gossip))")
	dan.Send("(request :reply-with q :content (parse hello))")
	is.Equal(t, bob.Receive().String(), "(request :reply-with q :content (parse hello) :sender DAN@gamma)")
	bob.Send("(reply :receiver DAN@gamma :in-reply-to q :content (word hello))")
	is.Equal(t, dan.Receive().String(), "(reply :receiver DAN :in-reply-to q :content (word hello) :sender BOB@beta)")

	question := kqml.MustParseMessage("(request :content (parse again))")
	asked := is.Must(gamma.Facilitator.Subscribers().Start(ctx, question))
	q := bob.Receive()
	bob.Send(fmt.Sprintf("(reply :receiver %s :in-reply-to %s :content (word again))", q.Get(kqml.Sender), q.Get(kqml.ReplyWith)))
	is.Equal(t, is.Must(asked.Next(ctx)).Content().String(), "(word again)")

	bob.Send("(unsubscribe :content (request &key :content (parse . *)))")
	w.settle(beta, bob)
	catchUp(gamma)
	is.Failure(t, is.Err(gamma.Facilitator.Subscribers().Ask(ctx, question)), object.ErrSorry, "nobody")
}

func TestVeryManyPatternsStillSeeEverything(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha, beta := w.member("alpha", listening), w.member("beta", listening)
	ann, bob := w.agent(alpha, "ann"), w.agent(beta, "bob")
	for n := range 3000 {
		bob.Send(fmt.Sprintf("(subscribe :content (tell &key :content (topic-%d . *)))", n))
	}
	w.settle(beta, bob)
	catchUp(alpha)
	ann.Send("(tell :content (other)) (tell :content (topic-2999))")
	is.Mentions(t, bob.Receive().String(), "topic-2999")
}

func TestZonesSpanTheCluster(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"tables", "server"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 1)
			config := roles.Config{Resolver: roles.Tables(""), Timeout: 5 * time.Second}
			if name == "server" {
				config.Resolver = roles.Server(w.member("office", func(c *bond.Config) { c.Locations = new(roles.ServerConfig) }).URLs()[0])
			}
			shopkeeper := roles.NewRole[string, string]("shopkeeper")
			for name, position := range map[string]int{"baker": 10, "grocer": 100} {
				shop := is.Must(roles.Host(w.member(name).Executable, config))
				is.OK(t, shop.Set("position", position))
				is.OK(t, shopkeeper.Serve(shop, func(_ context.Context, greeting string) (string, error) { return greeting + " to you", nil }))
				is.OK(t, shop.Flush(ctx))
			}
			van := is.Must(roles.Host(w.member("van").Executable, config))
			is.OK(t, van.Set("position", 0))
			session := is.Must(shopkeeper.Start(ctx, van, roles.Where("distance(self.position, peer.position) < 20").Others(), "good day"))
			defer session.Close()
			expect := func(news ...string) {
				for len(news) > 0 {
					if got := fmt.Sprint(is.Must(session.Next(ctx))); got != "complete" {
						is.Equal(t, got, news[0])
						news = news[1:]
					}
				}
			}
			expect("baker entered", "baker said good day to you")
			is.OK(t, van.Set("position", 50))
			expect("baker left")
			is.OK(t, van.Set("position", 90))
			expect("grocer entered", "grocer said good day to you")
		})
	}
}
