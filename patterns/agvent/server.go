package agvent

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/internal/dispatcher"
)

const (
	// maxLoad bounds the bytes of the clones that are on a server, or are waited for there.
	maxLoad = 128 << 20
	// goroutineLoad is what each counts for, beside its text.
	goroutineLoad = 8 << 10
)

// A server gives agvents a place to run. The dispatcher has all that is shared.
type server struct {
	exe        *object.Executable
	name       string
	limits     Limits
	dispatcher *dispatcher.Dispatcher
	pool       *script.Pool
	load       *semaphore.Weighted

	epoch  string // epoch tells its serial numbers from those before a restart.
	serial atomic.Int64

	behaviorCache
	accounting
	history

	// The dispatcher's lock guards these.
	clients map[clientKey]*clientState
	visits  map[string]chan resumeArgs
}

// Host lets agvents run on exe, until it closes. exe must be a dispatcher already, and
// so should every other dispatcher of its network be an agvent server.
func Host(exe *object.Executable, limits Limits) error {
	limits = limits.orDefaults()
	if err := limits.check(); err != nil {
		return err
	}
	s := &server{
		exe:           exe,
		name:          fold.Case(exe.Name()),
		limits:        limits,
		dispatcher:    dispatcher.Of(exe),
		pool:          limits.newPool(limits.Workers),
		load:          semaphore.NewWeighted(maxLoad),
		epoch:         eventwire.RandomWord(6),
		behaviorCache: newBehaviorCache(),
		accounting:    newAccounting(),
		clients:       map[clientKey]*clientState{},
		visits:        map[string]chan resumeArgs{},
	}
	if s.dispatcher == nil {
		return errors.New("agvents need a dispatcher: call pubsub.Host first")
	}
	forClients, err := object.NewKind(agventview.Name, object.Unlisted(),
		object.Handle(listTypes, (*server).types),
		object.HandleLater(advertise, (*server).advertise),
		object.HandleLater(unadvertise, (*server).unadvertise),
		object.HandleRequest(attend, (*server).attend),
		object.HandleLater(learn, (*server).learn),
		object.HandleLater(launch, (*server).launch),
		object.HandleLater(recall, (*server).recall),
		object.Handle(resume, (*server).resume),
		object.Handle(agventview.AskOverview, (*server).overview))
	if err != nil {
		return err
	}
	forPeers, err := object.NewKind(peersName, object.Unlisted(),
		object.HandleLater(travel, (*server).travel),
		object.Handle(fetchBehavior, (*server).giveBehavior),
		object.HandleNotice(abort, (*server).abort))
	if err != nil {
		return err
	}
	if _, err := exe.Add(peersName, forPeers, s); err != nil {
		return err
	}
	if _, err := exe.Add(agventview.Name, forClients, s); err != nil {
		return err
	}
	closeWith(exe, nil, s.pool)
	return s.dispatcher.Use(func(n *dispatch.Node) error {
		n.OnAlert(s.alert)
		return nil
	})
}

// closeWith closes a pool when exe closes, or before that when done is closed.
func closeWith(exe *object.Executable, done <-chan struct{}, pool *script.Pool) {
	exe.Go(func(ctx context.Context) {
		select {
		case <-ctx.Done():
		case <-done:
		}
		pool.Close()
	})
}

// newName returns one that no server gives again.
func (s *server) newName() string {
	return s.name + "/" + s.epoch + "/" + strconv.FormatInt(s.serial.Add(1), 10)
}

func (s *server) knowledge() *dispatch.Knowledge {
	k := &dispatch.Knowledge{}
	// This fails only for a closed dispatcher, which knows nothing.
	_ = s.dispatcher.Use(func(n *dispatch.Node) error {
		k = n.Knowledge()
		return nil
	})
	return k
}

func (s *server) types(context.Context, struct{}) ([]dispatch.Type, error) {
	return s.knowledge().Types, nil
}

// peer returns a shadow of another server.
func (s *server) peer(name string) (to *object.Shadow, err error) {
	err = s.dispatcher.Use(func(*dispatch.Node) error {
		link := s.dispatcher.PeerLink(name)
		if link == nil {
			return fault.Errorf(object.ErrUnreachable, "%s cannot reach the server %.80s", s.name, name)
		}
		to = inside.ShadowOn(link, peersName)
		return nil
	})
	return to, err
}

// reserve makes room for a goroutine that holds so many bytes.
func (s *server) reserve(bytes int) (release func(), err error) {
	load := int64(bytes + goroutineLoad)
	if !s.load.TryAcquire(load) {
		return nil, fault.Errorf(object.ErrBusy, "%s has too many agvents on their way: the limit is %d bytes of them", s.name, maxLoad)
	}
	return func() { s.load.Release(load) }, nil
}

// answer replies with what work gives, on a goroutine that holds so many bytes.
func answer[R any](handler context.Context, s *server, bytes int, reply object.Reply[R], work func(context.Context) (R, error)) error {
	release, err := s.reserve(bytes)
	if err == nil {
		background.GoInTrace(handler, s.exe, func(ctx context.Context) {
			defer release()
			result, err := work(ctx)
			background.Settle(reply, result, err)
		})
	}
	return err
}
