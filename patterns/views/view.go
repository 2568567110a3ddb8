package views

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// Config describes a view.
type Config struct {
	// Name is that of the object, and the topic of its negotiation, which is held in the
	// tuplespace NAME.space.
	Name string

	// Query is SELECT columns FROM source JOIN source ON a = b ... WHERE condition.
	Query string

	// Wait lets the view start, stale, while there is no such source.
	Wait bool

	// Policy fixes one. If it is empty, the policy is negotiated.
	Policy Policy

	// Complete is a global constraint: only policies with complete consistency may be used.
	Complete bool

	// Quality is what the view itself wants. Unless it has weights, that is few messages. The
	// measures are messages, client and server, of a [Cost], and complete, which is 1 or 0.
	Quality negotiate.Quality

	// These are as in [negotiate.Config]. The parties are the view, its sources and any client.
	Priorities      map[string]float64
	Deadline, Dwell time.Duration
	Margin          float64

	// MaxRows bounds the view, and each join on the way to it: 5 million. With more than
	// MaxPending updates pending, it reloads: 100,000.
	MaxRows, MaxPending int
}

// A view's state belongs to its object, whose handlers also take the items of its feeds.
type view struct {
	config   Config
	query    *relation.Query
	exe      *object.Executable
	object   *object.Object // object is set before the view's goroutines start.
	lastFeed int64          // lastFeed belongs to the goroutine that loads.

	session     *session // session is the latest that loaded, if any.
	stale       string
	version     int64
	loads       int64
	switches    int64
	meter       meter
	syncs       []*pendingSync
	negotiation negotiationState
}

var viewKind = sync.OnceValues(func() (*object.Kind, error) {
	return object.NewKind("view", object.Speaks(viewing),
		object.Handle(Read, (*view).read),
		patterns.HandleStream(Rows, (*view).rows),
		patterns.HandleStream(Snapshot, (*view).snapshot),
		object.HandleLater(Sync, (*view).sync),
		object.Handle(AskStatus, (*view).askStatus),
		object.Handle(AskHistory, (*view).history),
		object.Handle(Revise, (*view).revise))
})

// Host adds a view to exe. It refuses a query that names an unknown source, table or column,
// or that no policy can maintain. If a source is only out of reach, the view keeps trying.
//
// The view loads in the background, and is stale until then: [Sync] waits for that.
func Host(exe *object.Executable, config Config) (*object.Object, error) {
	o, err := host(exe, config)
	if err != nil {
		return nil, fmt.Errorf("view %s: %w", config.Name, err)
	}
	return o, nil
}

func (c *Config) applyDefaults() error {
	c.MaxRows = cmp.Or(c.MaxRows, 5_000_000)
	c.MaxPending = cmp.Or(c.MaxPending, 100_000)
	if choices := allowed(c.Complete); c.Policy != "" && !slices.Contains(choices, c.Policy) {
		return fmt.Errorf("its policy cannot be %q: it may be one of %v, or none, to negotiate", c.Policy, choices)
	}
	if c.MaxRows < 0 || c.MaxPending < 0 {
		return errors.New("a limit cannot be negative")
	}
	return c.Quality.Check(measures)
}

func host(exe *object.Executable, config Config) (*object.Object, error) {
	kind, err := viewKind()
	if err = cmp.Or(err, config.applyDefaults()); err != nil {
		return nil, err
	}
	v := &view{
		config:      config,
		exe:         exe,
		stale:       "it has yet to load",
		negotiation: negotiationState{quality: config.Quality},
	}
	if v.query, err = relation.Parse(config.Query); err != nil {
		return nil, fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	v.meter = meter{
		policy:     config.Policy,
		load:       Load{Sources: len(v.query.Sources()), Inserts: 0.5},
		staleSince: time.Now(),
	}
	first, err := v.resolveAtStart()
	if err != nil {
		return nil, err
	}
	if v.object, err = exe.Add(config.Name, kind, v); err != nil {
		return nil, err
	}
	life, _ := v.object.Pin() // The context ends with the object.
	life = background.AsUpkeep(life, exe)
	if err = register(life, v); err == nil && config.Policy == "" {
		err = v.startNegotiation(life)
	}
	if err != nil {
		v.object.Remove()
		return nil, err
	}
	exe.Go(func(context.Context) { v.keepLoaded(life, first) })
	return v.object, nil
}

// resolveAtStart fails only for what waiting would not mend. Otherwise it may return nil.
func (v *view) resolveAtStart() (*session, error) {
	const timeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	s, err := v.resolveSources(ctx)
	if errors.Is(err, object.ErrUnknownReceiver) && !v.config.Wait {
		return nil, fmt.Errorf("%w; if it starts later, have the view wait", err)
	}
	if errors.Is(err, object.ErrBadArgument) || errors.Is(err, object.ErrUnknownOperation) || errors.Is(err, object.ErrDenied) {
		return nil, err
	}
	return s, nil
}

// keepLoaded runs one session after another, starting with s unless that is nil.
func (v *view) keepLoaded(life context.Context, s *session) {
	backoff := retry.Backoff{First: firstPause, Longest: longestPause}
	for {
		var err error
		if s == nil {
			s, err = v.resolveSources(life)
		}
		if err == nil {
			began := time.Now()
			err = s.run(life)
			if time.Since(began) > longestPause {
				backoff.Reset()
			}
		}
		if life.Err() != nil {
			return
		}
		// This fails only as the view ends.
		_ = background.DoWithRetry(life, v.object, func(ctx context.Context) error { v.goStale(ctx, err); return nil })
		if blocking.Sleep(life, backoff.Next()) != nil {
			return
		}
		s = nil
	}
}

func (v *view) goStale(ctx context.Context, cause error) {
	wasLive := v.stale == ""
	why := cause.Error()
	if v.stale != why {
		v.exe.Logger().Warn("a view is stale", "view", v.config.Name, "cause", why)
	}
	v.stale = why
	v.meter.setStale(time.Now(), true)
	if wasLive {
		v.announce(ctx, nil, nil)
	}
}
