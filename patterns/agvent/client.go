package agvent

import (
	"context"
	"crypto/ecdh"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/bondkqml/bond/internal/agventview"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/seam"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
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

	// Alert, if not nil, is called with each alert, one at a time. It must not wait for the client.
	Alert func(Alert)

	Limits Limits
}

// A Client is a client of package pubsub that also publishes and receives agvents. It
// subscribes and moves as that one does, and its advertisements move with it. Unread puts back
// the whole agvent, so its dialogue is held again.
//
// Its methods are safe for concurrent use.
type Client struct {
	*pubsub.Client
	exe    *object.Executable
	config Config
	notary notary // nil unless trust is on

	closed     chan struct{}
	markClosed func()

	teaching *semaphore.Weighted // one at a time
	sending  *semaphore.Weighted // see maxSent

	mu      sync.Mutex
	at      *post
	adverts map[string]dispatch.Advert // by type; replaced, never changed
	refusal error                      // for the next Flush

	alertMu    sync.Mutex
	advertised map[string]bool // the subscribed types, as last heard

	reception
}

// A post is a client's side of its seat at one server.
type post struct {
	seatName
	ctx    context.Context // ends when the client leaves
	to     *object.Shadow
	taught map[string]behavior // by hash; c.teaching guards it
}

// NewClient returns a client that has yet to move in.
func NewClient(exe *object.Executable, config Config) (*Client, error) {
	config.Limits = config.Limits.orDefaults()
	c := &Client{
		exe: exe, config: config, notary: notaryOf(exe), teaching: semaphore.NewWeighted(1), sending: semaphore.NewWeighted(maxSent),
		closed: make(chan struct{}), reception: reception{turn: make(chan struct{}, 1), library: newLibrary()},
	}
	switch err := config.Limits.check(); {
	case err != nil:
		return nil, err
	case len(config.Open) > 0 && config.Object == nil:
		return nil, errors.New("operations are opened to agvents, but no Object is given")
	case len(config.Publishers) > 0 && c.notary == nil:
		return nil, errors.New("publishers can be told apart only where trust is on")
	}
	c.markClosed = sync.OnceFunc(func() { close(c.closed) })
	riding := config.ClientConfig
	*seam.Of(&riding) = c.arrive
	c.Client = pubsub.NewClient(exe, riding)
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

// arrive takes a seat at each server that the client comes to.
func (c *Client) arrive(ctx context.Context, v dispatch.Visit) error {
	at := &post{seatName{v.Client}, v.Context, c.exe.Local(agventview.Name), map[string]behavior{}}
	if v.Link != nil {
		at.to = v.Link.Shadow(agventview.Name)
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
		} else if err != nil {
			c.exe.Logger().Warn("an advertisement could not be renewed, and has lapsed", "type", name, "cause", err)
			c.setAdvert(name, nil)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.at = at
	return nil
}

var errNoServer = object.ErrUnknownReceiver.Errorf("the dispatcher does not host agvents: call agvent.Host there")

// call asks the server of a post.
func call[A, R any](ctx context.Context, at *post, op object.Operation[A, R], args A) (result R, err error) {
	if at.to == nil {
		return result, errNoServer
	} else if result, err = op.Call(ctx, at.to, args); errors.Is(err, object.ErrUnknownReceiver) {
		err = errNoServer
	}
	return result, err
}

func (c *Client) post() (*post, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at == nil || c.at.ctx.Err() != nil {
		return nil, object.ErrUnreachable.Errorf("the client is not at a server")
	}
	return c.at, nil
}

func (c *Client) attend(ctx context.Context, at *post) error {
	if at.to == nil {
		return errNoServer
	}
	m, _ := attend.Message(at.seatName) // the name came as KQML
	alerts, err := at.to.Open(at.ctx, m)
	if err == nil {
		m, err = alerts.Next(ctx)
	}
	var now dispatch.Standing
	if err == nil {
		err = kqml.Unmarshal(m.Content(), &now)
	}
	if err != nil {
		return err
	}
	c.catchUp(now)
	alerts.Then(func(_ context.Context, m kqml.Message, err error) {
		if news := m.Content(); err == nil {
			c.alertMu.Lock()
			defer c.alertMu.Unlock()
			c.hear(Alert{news.Get("type").Clone().Text(), news.At(0).Is(advertisedWord)}, news.Get("already").IsZero())
		}
	})
	return nil
}

// catchUp gives the alerts for what has changed while the client was away. Its own memory
// comes first, as the server's last alerts may have been lost with the link.
func (c *Client) catchUp(now dispatch.Standing) {
	c.alertMu.Lock()
	defer c.alertMu.Unlock()
	before := c.advertised
	c.advertised = map[string]bool{}
	for i, name := range slices.Concat(now.Advertised, now.Unadvertised) {
		is := i < len(now.Advertised)
		c.hear(Alert{name, is}, before != nil && before[name] != is || before == nil && slices.Contains(now.Changed, name))
	}
}

func (c *Client) hear(a Alert, news bool) {
	if c.advertised[a.Type] = a.Advertised; news && c.config.Alert != nil {
		c.config.Alert(a)
	}
}

// Types returns the advertisement list, in order of name.
func (c *Client) Types(ctx context.Context) (types []Type, err error) {
	at, err := c.post()
	if err != nil {
		return nil, err
	}
	all, err := call(ctx, at, listTypes, struct{}{})
	for _, t := range all {
		types = append(types, Type{t.Name, append(t.Ancestors, "")[0], t.Attributes})
	}
	return types, err
}

// Advertise lets the client publish agvents of a type, in place of its earlier
// advertisement of that name. It returns when every server within reach knows.
//
// Publishers of one type may list different attributes, but not different parents.
func (c *Client) Advertise(ctx context.Context, t Type) error {
	at, err := c.post()
	if err != nil {
		return err
	}
	return c.advertise(ctx, at, offer{Type: t.Name, Parent: t.Parent, Attributes: t.Attributes})
}

func (c *Client) renew(ctx context.Context, at *post, a dispatch.Advert) error {
	return c.advertise(ctx, at, offer{Type: a.Type, Ancestors: a.Ancestors, Attributes: a.Attributes})
}

// checkContent looks again at the type's ancestors, which may have been advertised after it.
func (c *Client) checkContent(ctx context.Context, content kqml.Value) error {
	err := checkAgainst(c.ownAdverts(), content)
	if err == nil {
		return nil
	}
	a := c.ownAdverts()[strings.ToLower(content.At(0).String())]
	if at, away := c.post(); away == nil && len(a.Ancestors) > 0 && c.renew(ctx, at, a) == nil {
		return checkAgainst(c.ownAdverts(), content)
	}
	return err
}

func (c *Client) advertise(ctx context.Context, at *post, o offer) error {
	o.seatName = at.seatName
	a, err := call(ctx, at, advertise, o)
	if err == nil {
		c.setAdvert(a.Type, &a)
	}
	return err
}

// Unadvertise takes an advertisement back, after a Flush. So does Close, and so does the
// server while the client is away.
func (c *Client) Unadvertise(ctx context.Context, name string) error {
	at, err := c.post()
	if err == nil {
		if err = c.Flush(ctx); err == nil {
			_, err = call(ctx, at, unadvertise, withdrawal{at.seatName, name})
		}
		if err != nil {
			return err
		}
	}
	c.setAdvert(strings.ToLower(name), nil)
	return nil
}

func (c *Client) ownAdverts() map[string]dispatch.Advert {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.adverts
}

func (c *Client) setAdvert(name string, a *dispatch.Advert) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := map[string]dispatch.Advert{}
	maps.Copy(next, c.adverts)
	if delete(next, name); a != nil {
		next[name] = *a
	}
	c.adverts = next
}

// Close is [pubsub.Client.Close], after the journeys that Send has begun.
func (c *Client) Close(ctx context.Context) error {
	err := errors.Join(c.awaitJourneys(ctx), c.Client.Close(ctx))
	c.markClosed()
	return err
}
