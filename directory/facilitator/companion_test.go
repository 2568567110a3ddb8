package facilitator_test

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/is"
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
