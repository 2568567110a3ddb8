package agvent

import (
	"cmp"
	"context"
	"crypto/ecdh"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/internal/eventclient"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// Config describes a client. The zero value gives one that opens nothing to agvents.
type Config struct {
	pubsub.ClientConfig

	// Object is what agvents talk to, and Open names the operations that they may use.
	// They do so with this executable's own rights.
	Object *object.Shadow
	Open   []string

	// Publishers, if not empty, are the only identities whose agvents may use them. It
	// needs trust.
	Publishers []string

	// Key opens what is sealed for its public half. Make one with [ecdh.X25519].
	Key *ecdh.PrivateKey

	// MaxAge is how long after its launch a signed agvent is still taken, and so how long
	// its clones are remembered. By default it is 48 hours, twice what a backlog keeps.
	MaxAge time.Duration

	// Alert, if not nil, is called with each alert, one at a time. It must not wait for the client.
	Alert func(Alert)

	Limits Limits
}

// A Client is a client of package pubsub that also publishes and receives agvents. It
// subscribes and moves as that one does, and its advertisements move with it.
//
// Its methods are safe for concurrent use.
type Client struct {
	*pubsub.Client
	exe    *object.Executable
	config Config
	guard  signingGuard // guard is nil unless trust is on.

	taken *cloneMemory

	closed     chan struct{}
	markClosed func()

	teaching *semaphore.Weighted // teaching lets one behaviour be taught at a time.
	sending  *semaphore.Weighted // sending bounds the journeys that Send leaves under way.

	mu      sync.Mutex
	at      *serverHandle
	adverts map[string]dispatch.Advert // adverts is keyed by type. It is replaced, and never changed.
	refusal error                      // refusal is kept for the next Flush.

	alertMu    sync.Mutex
	advertised map[string]bool // advertised says which subscribed types were advertised, as last heard.

	receiver
}

// A serverHandle is what a client keeps for the server that it is at.
type serverHandle struct {
	clientName
	ctx    context.Context // ctx ends when the client leaves.
	to     *object.Shadow
	taught map[string]behavior // taught is keyed by hash. The client's teaching semaphore guards it.
}

// NewClient returns a client that has yet to move in.
func NewClient(exe *object.Executable, config Config) (*Client, error) {
	config.Limits = config.Limits.orDefaults()
	c := &Client{
		exe:      exe,
		config:   config,
		guard:    signingGuardOf(exe),
		teaching: semaphore.NewWeighted(1),
		sending:  semaphore.NewWeighted(maxSent),
		closed:   make(chan struct{}),
		receiver: receiver{turn: make(chan struct{}, 1), behaviors: newBehaviorCache()},
	}
	switch err := config.Limits.check(); {
	case err != nil:
		return nil, err
	case config.MaxAge < 0:
		return nil, errors.New("the age up to which agvents are taken cannot be negative")
	case len(config.Open) > 0 && config.Object == nil:
		return nil, errors.New("operations are opened to agvents, but no Object is given")
	case len(config.Publishers) > 0 && c.guard == nil:
		return nil, errors.New("publishers can be told apart only where trust is on")
	}
	c.taken = newCloneMemory(cmp.Or(config.MaxAge, defaultMaxAge), maxRemembered)
	c.markClosed = sync.OnceFunc(func() { close(c.closed) })
	c.Client = pubsub.NewClient(exe, config.ClientConfig)
	(*eventclient.Client)(c.Client).OnMoveIn(c.arrive)
	return c, nil
}

// Connect returns a new client that has moved in at url.
func Connect(ctx context.Context, exe *object.Executable, url string, config Config) (*Client, error) {
	c, err := NewClient(exe, config)
	if err == nil {
		err = c.MoveIn(ctx, url)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// arrive listens for alerts and renews the client's adverts, at each server that it comes to.
func (c *Client) arrive(ctx context.Context, conn eventclient.Connection) error {
	at := &serverHandle{
		clientName: clientName{conn.Client},
		ctx:        conn.Context,
		to:         c.exe.Local(agventview.Name),
		taught:     map[string]behavior{},
	}
	if conn.Link != nil {
		at.to = inside.ShadowOn(conn.Link, agventview.Name)
	}
	// A subscriber does without, as at a dispatcher that has only events.
	if err := c.attend(ctx, at); err != nil && !errors.Is(err, object.ErrUnknownReceiver) && !errors.Is(err, object.ErrDenied) {
		return err
	}
	adverts := c.ownAdverts()
	for _, name := range slices.Sorted(maps.Keys(adverts)) {
		err := c.renew(ctx, at, adverts[name])
		if errors.Is(err, object.ErrUnreachable) || errors.Is(err, object.ErrTimeout) {
			return err
		}
		if err != nil {
			c.exe.Logger().Warn("an advertisement could not be renewed, and has lapsed", "type", name, "cause", err)
			c.setAdvert(name, nil)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.at = at
	return nil
}

var errNoServer = fault.Errorf(object.ErrUnknownReceiver, "the dispatcher does not host agvents: call agvent.Host there")

// call asks a server, and explains the error of a dispatcher that hosts no agvents.
func call[A, R any](ctx context.Context, at *serverHandle, op object.Operation[A, R], args A) (result R, err error) {
	if at.to == nil {
		return result, errNoServer
	}
	if result, err = op.Call(ctx, at.to, args); errors.Is(err, object.ErrUnknownReceiver) {
		err = errNoServer
	}
	return result, err
}

func (c *Client) currentServer() (*serverHandle, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at == nil || c.at.ctx.Err() != nil {
		return nil, fault.Errorf(object.ErrUnreachable, "the client is not at a server")
	}
	return c.at, nil
}

// Close is [pubsub.Client.Close], after the journeys that Send has begun.
func (c *Client) Close(ctx context.Context) error {
	err := errors.Join(c.awaitJourneys(ctx), c.Client.Close(ctx))
	c.markClosed()
	return err
}
