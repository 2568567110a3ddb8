package facilitator_test

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A companion behaves as companionsKQML's agents do.
type companion struct {
	w          *world
	name, host string
	listener   net.Listener
	received   chan kqml.Message
}

func (w *world) companion(name, host string, port int) *companion {
	c := &companion{w, name, host, is.Must(w.Host(host).Listen(fmt.Sprint(host, ":", port))), make(chan kqml.Message, 100)}
	w.t.Cleanup(func() { _ = c.listener.Close() })
	go func() {
		for conn, err := c.listener.Accept(); err == nil; conn, err = c.listener.Accept() {
			c.serve(conn)
		}
	}()
	c.send(`(register :sender %s :receiver facilitator :content ("socket://elsewhere:%d" nil nil %[2]d))`, name, port)
	settle()
	return c
}

func (c *companion) send(format string, args ...any) {
	if conn, err := c.w.Host(c.host).Dial(ctx, "hub:6200"); err == nil {
		_, _ = fmt.Fprintf(conn, format+"\n", args...)
		_ = conn.Close()
	}
}

func (c *companion) serve(conn net.Conn) {
	defer conn.Close()
	m, err := kqml.NewReader(conn).Read()
	if err != nil {
		return
	}
	reply := func(verb, content string) kqml.Message {
		return kqml.NewMessage(verb, kqml.MustParse(content)).With(kqml.Sender, kqml.Word(c.name)).
			With(kqml.Receiver, m.Get(kqml.Sender)).With(kqml.InReplyTo, m.Get(kqml.ReplyWith))
	}
	switch m.Verb() {
	case "ping":
		_, _ = io.WriteString(conn, reply("update", "(:status :OK)").String())
		return
	case "tell":
		c.send("%s", reply("tell", ":ok"))
	case "ask-one":
		c.send("%s", reply("tell", "(sq 3 9)"))
	}
	c.received <- m
}

func TestCompanionsAgents(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		squarer, ann := w.companion("Squarer", "lab", 8950), w.agent("ann")
		shadow := is.Must(w.hub.Find(ctx, "squarer"))
		is.Equal(t, is.Must(shadow.Ask(ctx, message("(ask-one :content (sq 3 ?y))"))).Content().String(), "(sq 3 9)")
		ann.Send("(ping :receiver squarer :reply-with p)")
		is.Mentions(t, ann.Receive().String(), "(update", ":in-reply-to p")

		squarer.send("(advertise :sender Squarer :receiver facilitator :reply-with id1 :content (ask-all :receiver Squarer :in-reply-to id1 :content (sq ?x ?y)))")
		settle()
		ann.Send("(broker-one :reply-with b :content (ask-all :content (sq 3 ?y)))")
		is.Mentions(t, ann.Receive().String(), ":from Squarer", "(sq 3 9)")

		for len(squarer.received) > 0 {
			<-squarer.received
		}
		squarer.send("(achieve :sender Squarer :receiver counter :reply-with a :content (add :n 4))")
		is.Mentions(t, (<-squarer.received).String(), ":in-reply-to a :content 4")

		other := w.companion("Other", "lab", 8951)
		other.send("(tell :sender Other :receiver Squarer :reply-with t :content (hello))")
		time.Sleep(5 * time.Second)
		is.Equal(t, [2]int{len(squarer.received), len(other.received)}, [2]int{1, 1})
	})
}

func TestACompanionsNameLastsAsLongAsItsPort(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		first := w.companion("Ag", "lab", 8950)
		rivals := []*companion{w.companion("Ag", "lab", 8951), w.companion("Ag", "afar", 8950)}
		time.Sleep(2 * time.Minute)
		is.OK(t, w.hub.Local("ag").Send(ctx, message("(hello)")))
		is.Equal(t, (<-first.received).Verb(), "error") // for the first rival, which claimed to be it
		is.Equal(t, (<-first.received).Verb(), "hello")
		is.Equal(t, len(rivals[0].received)+len(rivals[1].received), 0)

		is.OK(t, first.listener.Close())
		restarted := w.companion("Ag", "lab", 8952)
		is.OK(t, w.hub.Local("ag").Send(ctx, message("(hello)")))
		<-restarted.received

		is.OK(t, restarted.listener.Close())
		ann := w.agent("ann", "(ask-one :receiver ag :reply-with q :content (x))")
		is.Mentions(t, ann.Receive().String(), ":in-reply-to q :code unreachable", "cannot dial")
		is.Equal(t, w.hub.Local("ag") == nil, true)
	})
}

func TestTransportAddressDialsOnlyBack(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		listener := is.Must(w.Host("ann").Listen("ann:7000"))
		defer listener.Close()
		ann := w.agent("ann", `(transport-address :content "tcp://victim:7000")`)
		is.Mentions(t, ann.Receive().String(), "only at the address that it connects from")
		ann.Send(`(transport-address :name ann :content "tcp://ann:7000")`)
		settle()
		is.OK(t, ann.Close())
		w.agent("bob", "(tell :receiver ann :content (later))")
		conn := is.Must(listener.Accept())
		defer conn.Close()
		is.Equal(t, string(is.Must(io.ReadAll(conn))), "(tell :receiver ann :content (later) :sender BOB)\n")
	})
}

func TestACompanionsMessagesArriveInTheOrderOfItsConnections(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		sink := w.agent("sink")
		messages := []string{
			`(register :sender Ag :receiver facilitator :content ("socket://hub:8950" nil nil 8950))`,
			"(advertise :sender Ag :receiver facilitator :content (ask-all :content (sq ?x ?y)))",
		}
		for n := range 50 {
			messages = append(messages, fmt.Sprintf("(insert :sender Ag :receiver sink :content %d)", n))
		}
		var connections []net.Conn
		for range messages {
			connections = append(connections, is.Must(w.Host("lab").Dial(ctx, "hub:6200")))
		}
		for i, conn := range slices.Backward(connections) { // The newest connection is heard first.
			is.Must(io.WriteString(conn, messages[i]+"\n"))
			is.OK(t, conn.Close())
			synctest.Wait()
		}
		for n := range 50 {
			is.Equal(t, sink.Receive().Content().String(), fmt.Sprint(n))
		}
		sink.Send("(recommend-one :reply-with r :content (ask-all :content (sq 3 ?y)))")
		is.Mentions(t, sink.Receive().String(), ":from Ag")
	})
}

func TestASilentConnectionHoldsUpItsOwnHostBriefly(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		near, far, sink := w.companion("Near", "lab", 8950), w.companion("Far", "afar", 8950), w.agent("sink")
		silent := is.Must(w.Host("lab").Dial(ctx, "hub:6200"))
		defer silent.Close()
		began := time.Now()
		near.send("(insert :sender Near :receiver sink :content near)")
		far.send("(insert :sender Far :receiver sink :content far)")
		is.Equal(t, sink.Receive().Content().String(), "far")
		is.Equal(t, time.Since(began), 0)
		is.Equal(t, sink.Receive().Content().String(), "near")
		is.Equal(t, time.Since(began), 500*time.Millisecond)
	})
}

func TestACompanionGetsOneQuestionAtATime(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		slow, ann := w.companion("Slow", "lab", 8950), w.agent("ann")
		time.Sleep(time.Second)
		next := func() (content string, waited time.Duration) {
			began := time.Now()
			content = (<-slow.received).Content().String()
			return content, time.Since(began)
		}
		ann.Send(`(achieve :receiver slow :reply-with a :content first) (reply :receiver slow :in-reply-to x :content needed)
			(achieve :receiver slow :reply-with b :content second) (achieve :receiver slow :reply-with c :content third)`)
		for _, want := range []struct {
			content string
			waited  time.Duration
		}{{"first", 0}, {"needed", 100 * time.Millisecond}, {"second", 4900 * time.Millisecond}} {
			content, waited := next()
			is.Equal(t, content, want.content)
			is.Equal(t, waited, want.waited)
		}
		slow.send("(tell :sender Slow :receiver ann :in-reply-to a :content late)")
		time.Sleep(time.Second)
		is.Equal(t, len(slow.received), 0)
		slow.send("(tell :sender Slow :receiver ann :in-reply-to b :content done)")
		content, waited := next()
		is.Equal(t, content, "third")
		is.Equal(t, waited, 20*time.Millisecond)
	})
}

func TestACompanionThatAcknowledgesNothingIsNotWaitedFor(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		quiet, ann := w.companion("Quiet", "lab", 8950), w.agent("ann")
		time.Sleep(time.Second)
		began := time.Now()
		ann.Send(strings.Repeat("(insert :receiver quiet :content (fact))", 50))
		for range 50 {
			<-quiet.received
		}
		is.Equal(t, time.Since(began), time.Second)
	})
}

func TestARequestReachesACompanionWithAVerbThatItKnows(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		squarer, ann := w.companion("Squarer", "lab", 8950), w.agent("ann")
		for content, want := range map[string]string{
			"(sq 3 ?y)":              "(ask-one :content (sq 3 ?y)",
			"(ask-one (sq 3 9))":     "(ask-one :content (sq 3 9)",
			"(add 1 2)":              "(achieve :content (task :action (add 1 2))",
			"(task :action (add 1))": "(achieve :content (task :action (add 1))",
		} {
			ann.Send("(request :receiver squarer :reply-with r :content " + content + ")")
			is.Equal(t, (<-squarer.received).String(), want+" :receiver squarer :reply-with r :sender ANN)")
		}
	})
}

func TestAVerbMayHaveALispPackage(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		w.companion("Squarer", "lab", 8950)
		ann := w.agent("ann", "(cl-user::subscribe :content (tell &key :content (news . *)))")
		for question, answer := range map[string]string{
			"(common-lisp-user::ping :receiver squarer :reply-with p)":            "(update",
			"(common-lisp-user::ping :receiver facilitator :reply-with p)":        "(update",
			"(request :receiver squarer :reply-with p :content (ping))":           "(update",
			"(KQML:ASK-ONE :receiver counter :reply-with p :content (get value))": "(tell",
			"(user::tell :content (news 1))":                                      "(tell :content (news 1)",
			"(broadcast :content (user::insert :content all))":                    "(insert :content all",
			"(|user::ping| :receiver facilitator :reply-with p)":                  "(error",
		} {
			ann.Send(question)
			is.Mentions(t, ann.Receive().String(), answer)
		}
	})
}
