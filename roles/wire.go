package roles

import (
	"context"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/monitorwire/roleview"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Every message is a tell, and any may be lost: its sender repeats it until it is answered.
var (
	sessions = object.NewSubprotocol("roles")
	zones    = object.NewSubprotocol("zones")

	tellOpen   = declare[opening](sessions, "open")
	tellSay    = declare[envelope](sessions, "say")
	tellClose  = declare[closing](sessions, "close")
	tellAnswer = declare[envelope](sessions, "answer")
	tellClosed = declare[closing](sessions, "closed")

	tellPlaced  = declare[receipt](zones, "placed")
	tellMembers = declare[members](zones, "members")

	tellHello  = declare[hello](zones, "hello")
	tellCarry  = declare[routedMessage](zones, "carry")
	tellSurvey = declare[struct{}](zones, "survey")
	tellReport = declare[report](zones, "report")
)

// An envelope is what every message between an initiator and a participant holds.
type envelope struct {
	Session  string       `kqml:",required"`  // Session is new for each entry of each participant.
	Heard    int64        `kqml:",omitempty"` // Heard is how many messages the sender has taken.
	After    int64        `kqml:",omitempty"` // After is how many it has sent before these.
	Messages []kqml.Value `kqml:",omitempty"`
}

type opening struct {
	envelope
	Role      kqml.Symbol `kqml:",required"`
	TimeoutMS int64       `kqml:"timeout-ms,omitempty"`

	// These let a node keep to one participant for each of the initiator's sessions.
	Series string `kqml:",omitempty"`
	Entry  int64  `kqml:",omitempty"`
}

type closing struct {
	envelope
	Code    kqml.Symbol `kqml:",omitempty"`
	Comment string      `kqml:",omitempty"`
}

// A message is a notice that can also travel inside a routed message.
type message[A any] struct {
	name   string
	notice object.Notice[A]
}

func declare[A any](s *object.Subprotocol, name string) message[A] {
	return message[A]{name, object.Tell[A](s, name)}
}

// send reports whether the message has left. It never waits.
func (m message[A]) send(n *Node, to route, args A) bool {
	if to.path == nil {
		return to.shadow != nil && m.notice.TrySend(n.ctx, to.shadow, args) == nil
	}
	params, err := kqml.Marshal(args)
	if err != nil {
		return false
	}
	content := slices.AppendSeq([]kqml.Value{kqml.Word(m.name)}, params.Items())
	return n.carry(routedMessage{Path: to.path, Content: kqml.List(content...)})
}

// A handler takes one kind of message, as it comes or out of a routed message.
type handler struct {
	name   string
	option object.Option
	unpack func(n *Node, from route, content kqml.Value) error
}

// handledBy binds a message to a method, which runs with the node's lock.
func (m message[A]) handledBy(method func(*Node, route, A)) handler {
	option := object.HandleNotice(m.notice, func(s *service, ctx context.Context, args A) error {
		n := s.node
		from := routeBack(ctx)
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.closed == nil {
			method(n, from, args)
		}
		return nil
	})
	unpack := func(n *Node, from route, content kqml.Value) error {
		var args A
		err := kqml.Unmarshal(content, &args)
		if err == nil {
			method(n, from, args)
		}
		return err
	}
	return handler{name: m.name, option: option, unpack: unpack}
}

// routable holds the messages that a routed message may have in it.
var routable = []handler{
	tellOpen.handledBy((*Node).onOpen),
	tellSay.handledBy((*Node).onSay),
	tellClose.handledBy((*Node).onClose),
	tellAnswer.handledBy((*Node).onAnswer),
	tellClosed.handledBy((*Node).onClosed),
	tellSurvey.handledBy(forResolver((*adHoc).onSurvey)),
	tellReport.handledBy(forResolver((*adHoc).onReport)),
}

// forResolver drops a message that is meant for another kind of resolver.
func forResolver[R resolver, A any](method func(R, route, A)) func(*Node, route, A) {
	return func(n *Node, from route, args A) {
		if r, ok := n.resolver.(R); ok {
			method(r, from, args)
		}
	}
}

// A service is the object through which a node is reached.
type service struct{ node *Node }

var serviceKind = sync.OnceValues(func() (*object.Kind, error) {
	options := []object.Option{
		object.Unlisted(),
		object.Default((*service).onOther),
		object.Handle(roleview.AskNode, (*service).overview),
		tellPlaced.handledBy(forResolver((*serverClient).onPlaced)).option,
		tellMembers.handledBy(forResolver((*serverClient).onMembers)).option,
		tellHello.handledBy(forResolver((*adHoc).onHello)).option,
		tellCarry.handledBy(forResolver((*adHoc).onCarry)).option,
	}
	for _, h := range routable {
		options = append(options, h.option)
	}
	return object.NewKind("role-node", options...)
})

// onOther gets, above all, the errors that the node's own messages have caused.
func (s *service) onOther(_ context.Context, r *object.Request) error {
	err := object.ErrorOf(r.Message())
	if err == nil {
		return fault.Errorf(object.ErrUnknownOperation, "a node does not understand %.80s", r.Content())
	}
	n := s.node
	host := s.node.name
	if link := inside.Request(r).Link(); link != nil {
		host = fold.Case(link.Peer())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.noteFailure(host, err)
	return nil
}
