package directory

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bondkqml/bond/directory/internal/claiming"
	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// claimBatch is how many names go in one message.
const claimBatch = 2000

// claims keeps the central directory told of an executable's names.
type claims struct {
	d        *Directory
	rounds   *claiming.Rounds
	stopped  chan struct{}
	reporter *reporter

	// failures belongs to the goroutine that runs the rounds.
	failures claiming.FailureLog

	mu sync.Mutex
	// link is the newest link to the central directory. It is nil if that is in this executable.
	link *core.Link
	// mustJoin says that the executable has yet to join over that link.
	mustJoin bool
	// changed is nil while the executable is not joined, since joining sends everything.
	changed claiming.Changes[change]
}

// A change says that a name has appeared or gone.
type change struct {
	name    kqml.Symbol
	present bool
}

func newClaims(d *Directory) *claims {
	c := &claims{d: d, stopped: make(chan struct{})}
	c.reporter = newReporter(c)
	c.rounds = claiming.NewRounds(claiming.Config{
		Executable:  d.exe.Name(),
		Closed:      c.stopped,
		TimeoutText: "the central directory did not answer",
		Period:      renewPeriod,
		CatchUp:     c.runRound,
		RetryAfter:  retryAfter,
	})
	return c
}

// isJoined reports whether the last round reached the central directory.
func (c *claims) isJoined() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed != nil
}

// arrive is called with each new link to the central directory, or with nil if that is here.
func (c *claims) arrive(l *core.Link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link = l
	c.mustJoin = true
	if l != nil {
		context.AfterFunc(l.Context(), c.rounds.Request)
	}
	c.rounds.Request()
}

func (c *claims) note(name string, present bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed != nil {
		c.changed.Set(name, change{name: kqml.Symbol(name), present: present})
		c.rounds.Request()
	}
}

// centralLink returns the newest link to the central directory, or nil if there is none.
func (c *claims) centralLink() *core.Link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link
}

func (c *claims) maintain(ctx context.Context) {
	defer close(c.stopped)
	c.rounds.Run(ctx)
}

// retryAfter has a round repeated soon if err may mean only that the central directory is restarting.
func retryAfter(err error) time.Duration {
	if errors.Is(err, object.ErrUnreachable) || errors.Is(err, object.ErrClosed) || errors.Is(err, object.ErrBusy) {
		return rejoinPause
	}
	return 0
}

func (c *claims) runRound(ctx context.Context) error {
	err := c.catchUp(ctx)
	if !errors.Is(err, object.ErrClosed) && c.failures.IsNew(err) {
		c.d.exe.Logger().Warn("not in the directory; will keep trying", "cause", err)
	}
	return err
}

// awaitAccepted waits for a round, and for another while the central directory is busy.
func (c *claims) awaitAccepted(ctx context.Context) error {
	for {
		err := c.rounds.Await(ctx)
		if !errors.Is(err, object.ErrBusy) || blocking.Sleep(ctx, rejoinPause) != nil {
			return err
		}
	}
}

// awaitListed returns once the central directory has had every page of the stored names too.
func (c *claims) awaitListed(ctx context.Context) error {
	for {
		if err := c.awaitAccepted(ctx); err != nil {
			return err
		}
		if listed, err := c.reporter.isListed(); listed || err != nil {
			return err
		}
	}
}

// catchUp joins if need be, and sends all changes, or just renews the lease.
func (c *claims) catchUp(ctx context.Context) (err error) {
	c.mu.Lock()
	joined := c.changed != nil && !c.mustJoin
	c.mu.Unlock()
	if joined {
		c.releaseUnused()
		err = c.flush(ctx)
		joined = !errors.Is(err, errNotJoined)
	}
	if !joined {
		err = c.join(ctx)
	}
	if err != nil {
		c.mu.Lock()
		c.changed = nil
		c.mu.Unlock()
		return err
	}
	return c.reporter.catchUp(ctx)
}

func (c *claims) releaseUnused() {
	unused := c.reporter.unusedReservations()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range unused {
		c.changed.SetIfAbsent(key, change{name: kqml.Symbol(key)})
	}
}

func (c *claims) join(ctx context.Context) error {
	c.mu.Lock()
	c.mustJoin = false
	c.changed = claiming.Changes[change]{}
	c.mu.Unlock()
	if _, err := askCentral(ctx, c.d, join, c.d.self); err != nil {
		return err
	}
	c.reporter.listAgain()
	names := claiming.LocalNames(c.d.exe)
	c.mu.Lock()
	for _, name := range names {
		c.changed.SetIfAbsent(name, change{name: kqml.Symbol(name), present: true})
	}
	c.mu.Unlock()
	return c.flush(ctx)
}

// flush sends all changes, in batches. It sends at least one, since that renews the lease.
func (c *claims) flush(ctx context.Context) error {
	c.mu.Lock()
	pending := c.changed.Take()
	c.mu.Unlock()
	var batch changes
	for _, ch := range pending {
		if len(batch.Claim)+len(batch.Release) == claimBatch {
			if err := c.send(ctx, batch); err != nil {
				return err
			}
			batch = changes{}
		}
		if ch.present {
			batch.Claim = append(batch.Claim, ch.name)
		} else {
			batch.Release = append(batch.Release, ch.name)
		}
	}
	return c.send(ctx, batch)
}

func (c *claims) send(ctx context.Context, batch changes) error {
	held, err := askCentral(ctx, c.d, update, batch)
	for _, owner := range held[:min(len(held), 10)] {
		c.d.exe.Logger().Warn("the directory refused a name; until it is free, add this executable's name to reach it",
			"name", owner.Name, "owner", owner.Executable)
	}
	return err
}

// Sync returns once the central directory has heard of the names that are here
// now, those of passive objects too. Without it they are claimed in the background,
// moments after they appear.
func (d *Directory) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, d.exe.Limits().Wait)
	defer cancel()
	if d.registry != nil {
		return d.registry.Sync(ctx)
	}
	if d.claims == nil {
		return nil
	}
	return d.claims.awaitListed(ctx)
}

// SyncChanges is like [Directory.Sync], but leaves a large store to be listed in the background.
// It suits a program that is starting, and must not wait for that.
func (d *Directory) SyncChanges(ctx context.Context) error {
	if d.claims == nil {
		return d.Sync(ctx)
	}
	return d.claims.rounds.Await(ctx)
}

func (d *Directory) catchUp(ctx context.Context, _ struct{}) (struct{}, error) {
	ctx, cancel := context.WithTimeout(ctx, d.exe.Limits().Wait)
	defer cancel()
	return struct{}{}, d.SyncChanges(ctx)
}

// Claim is [Directory.Sync] for one name that is here. It returns
// [object.ErrNameTaken] if another executable holds it; the claim then stands
// in line, and is granted when that one lets go.
func (d *Directory) Claim(ctx context.Context, name string) error {
	if d.exe.Local(name) == nil {
		return fault.Errorf(object.ErrUnknownReceiver, "%s has nothing named %s to claim", d.exe.Name(), name)
	}
	if err := d.Sync(ctx); err != nil {
		return err
	}
	if d.claims != nil {
		if owner := d.claims.reporter.yields.owner(fold.Case(name)); owner != "" {
			return nameTaken(kqml.Symbol(name), kqml.Symbol(owner))
		}
	}
	owner, err := askCentral(ctx, d, Find, Query{Name: name})
	if err == nil && fold.Case(owner.Executable) != fold.Case(d.exe.Name()) {
		return nameTaken(kqml.Symbol(name), owner.Executable)
	}
	return err
}
