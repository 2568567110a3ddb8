// Package facilitation is the facilitator, and its guest at other facilitators. Package facilitator
// gives both to users, and states what each method promises. Package cluster joins the facilitators
// of its members with [Facilitator.Federate].
package facilitation

import (
	"context"
	"io"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Name is the facilitator's name, spelled as TRIPS does.
const Name = "FACILITATOR"

// subscribersName stands for an absent :receiver where one has to be given.
const subscribersName = "facilitator.subscribers"

// Config is facilitator.Config, which documents the fields.
type Config struct {
	LogDir            string
	AllowControl      bool
	AllowLoopbackExit bool
	Exit              func(code int)
	Output            io.Writer
}

// A Facilitator routes the messages that name no one receiver. It must have no exported fields, as
// they would show in facilitator.Facilitator.
type Facilitator struct {
	exe       *object.Executable
	config    Config
	groupKind *object.Kind
	log       trafficLog

	mu            sync.RWMutex
	clients       map[*core.Link]*client
	groups        map[string]*group // The keys are folded names.
	subscriptions index
	federation    *Federation // This is nil outside a cluster.
	adverts       advertIndex
	systemStatus  kqml.Value
	turn          int // The -one verbs take the adverts in turn.
}

// A client is what the facilitator knows of a link, beyond its names.
type client struct {
	status      kqml.Value
	shadow      *object.Shadow      // This is of the link as a whole, once it has subscribed.
	trusted     bool                // It may use the control requests.
	console     io.Writer           // This is its stream, if it came by Console.
	dialler     *dialler            // This is nil unless the agent listens for its messages.
	groups      map[string][]*group // The keys are the client's folded names.
	memberships int
}

// Host adds the facilitator to exe.
func Host(exe *object.Executable, config Config) (*Facilitator, error) {
	if config.Output == nil {
		config.Output = io.Discard
	}
	f := &Facilitator{exe: exe, config: config, clients: map[*core.Link]*client{}, groups: map[string]*group{}}
	var err error
	if f.groupKind, err = object.NewKind("group", object.Unlisted(), object.Routes((*group).route)); err != nil {
		return nil, err
	}
	if config.LogDir != "" {
		if err := f.log.start(exe, config.LogDir); err != nil {
			return nil, err
		}
	}
	routes := map[string]func(*Facilitator, *object.Request) bool{
		Name:            (*Facilitator).route,
		subscribersName: (*Facilitator).routeToSubscribers,
	}
	for name, route := range routes {
		kind, err := object.NewKind("facilitator", object.Unlisted(), object.Routes(route))
		if err != nil {
			return nil, err
		}
		if _, err := exe.Add(name, kind, f); err != nil {
			return nil, err
		}
	}
	inside.Executable(exe).SetDefaultReceiver(inside.Object(exe.Object(Name)))
	return f, nil
}

// Console attaches a client that may use the control requests. The error of a module that fails to
// start is written to stream even if that has been closed.
func (f *Facilitator) Console(stream io.ReadWriteCloser) error {
	_, err := f.attach("StdinClient", stream, func(l *core.Link) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.client(l).console = stream
		return nil
	})
	return err
}

// attach makes a trusted client of a stream. Nothing is read until prepare has
// returned.
func (f *Facilitator) attach(address string, stream io.ReadWriteCloser, prepare func(*core.Link) error) (*core.Link, error) {
	gated := gatedStream{stream, make(chan struct{})}
	defer close(gated.open)
	l, err := inside.Attach(f.exe, address, gated)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	f.client(l).trusted = true
	f.mu.Unlock()
	if err := prepare(l); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

type gatedStream struct {
	io.ReadWriteCloser
	open chan struct{}
}

func (s gatedStream) Read(p []byte) (int, error) {
	<-s.open
	return s.ReadWriteCloser.Read(p)
}

// client returns the record of l, which lasts until l breaks. mu is held.
func (f *Facilitator) client(l *core.Link) *client {
	c := f.clients[l]
	if c == nil {
		c = &client{groups: map[string][]*group{}}
		f.clients[l] = c
		context.AfterFunc(l.Context(), func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			for name := range c.groups {
				f.leaveGroups(l, name)
			}
			delete(f.clients, l)
		})
	}
	return c
}

// describe returns a copy of l's record, which is zero if there is none.
func (f *Facilitator) describe(l *core.Link) (c client) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if known := f.clients[l]; known != nil {
		c = *known
	}
	return c
}

// route takes the messages for the facilitator, and those with no receiver. Of
// the latter, subscribers also see the ones that it acts on.
func (f *Facilitator) route(r *object.Request) (taken bool) {
	verb := fold.Case(r.Verb())
	content := r.Content()
	addressed := r.Addressed()
	if addressed && isPropertyAccess(verb, content) {
		return false
	}
	if err := f.act(r, verb, content, addressed); err != nil {
		r.Fail(err)
	}
	if !addressed {
		f.publish(r, kqml.Message{}, verb, content)
	}
	return true
}

func isPropertyAccess(verb string, content kqml.Value) bool {
	if verb == kqml.Subscribe && (content.At(0).Is(kqml.AskOne) || content.At(0).Is(kqml.AskAll)) {
		return content.At(1).Is(kqml.Content) && content.Get(kqml.Content).At(0).Is("get")
	}
	return strings.HasPrefix(verb, "ask") && content.At(0).Is("get")
}

func (f *Facilitator) act(r *object.Request, verb string, content kqml.Value, addressed bool) error {
	switch verb {
	case kqml.Tell:
		return f.tell(r, content, addressed)
	case kqml.Register:
		return f.register(r)
	case kqml.Unregister:
		return f.unregister(r)
	case kqml.TransportAddress:
		return f.transportAddress(r)
	case kqml.Subscribe:
		return f.subscribe(r, content)
	case "unsubscribe":
		return f.unsubscribe(r, content)
	case kqml.Broadcast:
		return f.broadcast(r)
	case kqml.Advertise:
		return f.advertise(r)
	case kqml.Unadvertise:
		return f.unadvertise(r)
	case kqml.RecommendOne, kqml.RecommendAll, kqml.RecruitOne, kqml.RecruitAll, kqml.BrokerOne, kqml.BrokerAll:
		return f.matchmake(r, verb)
	case kqml.Forward:
		return f.forward(r, addressed)
	}
	switch {
	case !addressed, verb == "update", verb == kqml.Untell && content.Is(":ok"):
		return nil
	case verb == kqml.Request:
		return f.request(r, content)
	case verb == "ping":
		return f.answerPing(r)
	}
	return fault.Errorf(object.ErrUnknownOperation, "unknown performative: %.80s", r.Message().Verb())
}

// embedded returns the message that is the content of r.
func embedded(r *object.Request) (kqml.Message, error) {
	m := r.Message()
	if m.Content().IsZero() {
		return kqml.Message{}, fault.Errorf(object.ErrBadArgument, "%s needs a message as its :content", m.Verb())
	}
	inner, err := m.Content().Message()
	if err != nil {
		return inner, fault.Errorf(object.ErrBadArgument, "the :content of %s is not a message: %v", m.Verb(), err)
	}
	return inner.WithoutPackage(), nil
}

// A party is an agent or object that the facilitator passes messages to.
type party struct {
	link   *core.Link // This is nil for an object here.
	object string     // object is a folded name. It is empty if the party is the link as a whole.
}

// partyOf returns who sent r. An agent is its link, whatever :sender it claims.
func (f *Facilitator) partyOf(r *object.Request) (party, *object.Shadow, error) {
	l := inside.Request(r).Link()
	sender := r.Sender().Clone().Text()
	if l != nil {
		name, host, _ := strings.Cut(sender, "@")
		isPeersObject := name != "" && l.Peer() != "" && strings.EqualFold(host, l.Peer())
		if !isPeersObject {
			sender = ""
		}
		return party{l, fold.Case(sender)}, inside.ShadowOn(l, sender), nil
	}
	shadow := f.exe.Local(sender)
	if shadow == nil || strings.EqualFold(sender, f.exe.Name()) {
		return party{}, nil, fault.Errorf(object.ErrBadArgument, "only an object or an agent can %s: send with Object.Context", r.Message().Verb())
	}
	return party{nil, fold.Case(sender)}, shadow, nil
}

func upper(name string) kqml.Value { return kqml.Word(strings.ToUpper(name)) }
