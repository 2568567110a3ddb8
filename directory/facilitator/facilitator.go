// Package facilitator lets existing KQML agents use an executable as they would
// the TRIPS Facilitator, and lets an executable join a facilitator of theirs.
//
// [Host] adds the object named facilitator. Agents that connect can then
// register names, join groups, subscribe to patterns, broadcast, advertise and
// have questions brokered. Agents and objects are equals: each names the other
// in :receiver, and [object.Executable.Find] finds both.
//
//	f, err := facilitator.Host(exe, facilitator.Config{})
//	err = f.Serve(adder, kqml.MustPattern("(request &key :content (add . *))"))
//	reply, err := f.Subscribers().Ask(ctx, kqml.MustParseMessage("(request :content (parse hello))"))
//
// [Join] goes the other way, and offers objects at another facilitator.
package facilitator

import (
	"context"
	"io"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/seam"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Name is the facilitator's name, spelled as TRIPS does.
const Name = "FACILITATOR"

// subscribersName stands for an absent :receiver where one has to be given.
const subscribersName = "facilitator.subscribers"

// Config adjusts a facilitator. The zero value only routes.
type Config struct {
	// LogDir is the folder for facilitator.log. Empty means no log.
	LogDir string

	// AllowControl lets every client use start-module, chdir and exit, and so run
	// any program. Without it only [Facilitator.Console] and the programs
	// started from there may.
	AllowControl bool

	// Exit is called for (exit N), and must not block. Nil refuses that request.
	Exit func(code int)

	// Output gets what modules print and the dump requests show. Nil drops it.
	Output io.Writer
}

// A Facilitator routes the messages that name no one receiver. It ends with its
// executable. Its methods are safe for concurrent use.
type Facilitator struct {
	exe       *object.Executable
	config    Config
	groupKind *object.Kind
	log       trafficLog
	federator //nolint:unused // seam.Of reaches it

	mu            sync.RWMutex
	clients       map[*object.Link]*client
	groups        map[string]*group // by folded name
	subscriptions index
	federation    *federation // may be nil
	adverts       advertIndex
	systemStatus  kqml.Value
	turn          int // of the adverts, for the -one verbs
}

// A client is what the facilitator knows of a link, beyond its names.
type client struct {
	status      kqml.Value
	shadow      *object.Shadow      // of the link as a whole, once it has subscribed
	trusted     bool                // it may use the control requests
	port        int                 // where a Companions agent listens; 0 for any other
	groups      map[string][]*group // by its folded names
	memberships int
}

// Host adds the facilitator to exe.
func Host(exe *object.Executable, config Config) (*Facilitator, error) {
	if config.Output == nil {
		config.Output = io.Discard
	}
	f := &Facilitator{exe: exe, config: config, clients: map[*object.Link]*client{}, groups: map[string]*group{}}
	*seam.Of(f) = f.federate
	var err error
	if f.groupKind, err = object.NewKind("group", object.Unlisted(), object.Routes((*group).route)); err != nil {
		return nil, err
	}
	if config.LogDir != "" {
		if err := f.log.start(exe, config.LogDir); err != nil {
			return nil, err
		}
	}
	for name, route := range map[string]func(*Facilitator, *object.Request) bool{
		Name: (*Facilitator).route, subscribersName: (*Facilitator).routeToSubscribers,
	} {
		kind, err := object.NewKind("facilitator", object.Unlisted(), object.Routes(route))
		if err == nil {
			_, err = exe.Add(name, kind, f)
		}
		if err != nil {
			return nil, err
		}
	}
	return f, nil
}

// Console attaches a client that may use the control requests, as the TRIPS
// Facilitator's standard input is.
func (f *Facilitator) Console(stream io.ReadWriteCloser) error {
	_, err := f.attach("StdinClient", stream, func(*object.Link) error { return nil })
	return err
}

// attach makes a trusted client of a stream. Nothing is read until prepare has
// returned.
func (f *Facilitator) attach(address string, stream io.ReadWriteCloser, prepare func(*object.Link) error) (*object.Link, error) {
	gated := gatedStream{stream, make(chan struct{})}
	defer close(gated.open)
	l, err := f.exe.Attach(address, gated)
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
func (f *Facilitator) client(l *object.Link) *client {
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
func (f *Facilitator) describe(l *object.Link) (c client) {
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
	verb, content, addressed := fold(r.Verb()), r.Content(), r.Addressed()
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
	return object.ErrUnknownOperation.Errorf("unknown performative: %.80s", r.Message().Verb())
}

// embedded returns the message that is the content of r.
func embedded(r *object.Request) (kqml.Message, error) {
	m := r.Message()
	if m.Content().IsZero() {
		return kqml.Message{}, object.ErrBadArgument.Errorf("%s needs a message as its :content", m.Verb())
	}
	inner, err := m.Content().Message()
	if err != nil {
		return inner, object.ErrBadArgument.Errorf("the :content of %s is not a message: %v", m.Verb(), err)
	}
	return inner, nil
}

// A party is an agent or object that the facilitator passes messages to.
type party struct {
	link   *object.Link // nil for an object here
	object string       // folded; empty if it is the link as a whole
}

// partyOf returns who sent r. An agent is its link, whatever :sender it claims.
func (f *Facilitator) partyOf(r *object.Request) (party, *object.Shadow, error) {
	l, sender := r.Link(), r.Sender().Clone().Text()
	if l != nil {
		if name, host, _ := strings.Cut(sender, "@"); l.Peer() == "" || !strings.EqualFold(host, l.Peer()) || name == "" {
			sender = ""
		}
		return party{l, fold(sender)}, l.Shadow(sender), nil
	}
	shadow := f.exe.Local(sender)
	if shadow == nil || strings.EqualFold(sender, f.exe.Name()) {
		return party{}, nil, object.ErrBadArgument.Errorf("only an object or an agent can %s: send with Object.Context", r.Message().Verb())
	}
	return party{nil, fold(sender)}, shadow, nil
}

func fold(s string) string { return strings.ToLower(s) }

func upper(name string) kqml.Value { return kqml.Word(strings.ToUpper(name)) }
