package directory

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// claimBatch is how many names go in one message.
const claimBatch = 2000

// claims keeps the central directory told of an executable's names.
type claims struct {
	d    *Directory
	wake chan struct{}
	sync chan chan<- error

	mu      sync.Mutex
	link    *object.Link // the newest to the central directory; nil if that is here
	arrived bool         // and it has not been joined by yet
	// changed holds, by folded name, what the central directory has yet to hear.
	// It is nil while not joined, since joining sends everything.
	changed map[string]change
}

type change struct {
	name    kqml.Symbol
	present bool
}

func newClaims(d *Directory) *claims {
	return &claims{d: d, wake: make(chan struct{}, 1), sync: make(chan chan<- error)}
}

func (c *claims) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *claims) arrive(l *object.Link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link, c.arrived = l, true
	c.nudge()
}

func (c *claims) note(name string, present bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed != nil {
		c.changed[fold(name)] = change{kqml.Symbol(name), present}
		c.nudge()
	}
}

// centralLink returns nil if there is none at the moment.
func (c *claims) centralLink() *object.Link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link
}

func (c *claims) maintain(ctx context.Context) {
	renewal := time.NewTicker(renewPeriod)
	defer renewal.Stop()
	for complaint := ""; ; {
		var waiter chan<- error
		select {
		case <-c.wake:
		case <-renewal.C:
		case waiter = <-c.sync:
		case <-ctx.Done():
			return
		}
		err := c.catchUp(ctx)
		if waiter != nil {
			waiter <- err
		}
		if err == nil {
			complaint = ""
		} else if err.Error() != complaint && !errors.Is(err, object.ErrClosed) {
			complaint = err.Error()
			c.d.exe.Logger().Warn("not in the directory; will keep trying", "cause", err)
		}
	}
}

// catchUp joins if need be, and sends all changes, or just renews the lease.
func (c *claims) catchUp(ctx context.Context) (err error) {
	c.mu.Lock()
	joined := c.changed != nil && !c.arrived
	c.mu.Unlock()
	if joined {
		if err = c.flush(ctx); errors.Is(err, errNotJoined) {
			joined = false
		}
	}
	if !joined {
		err = c.join(ctx)
	}
	if err != nil {
		c.mu.Lock()
		c.changed = nil
		c.mu.Unlock()
	}
	return err
}

func (c *claims) join(ctx context.Context) error {
	c.mu.Lock()
	c.arrived, c.changed = false, map[string]change{}
	c.mu.Unlock()
	if _, err := askCentral(ctx, c.d, join, c.d.self); err != nil {
		return err
	}
	names := c.d.localNames()
	c.mu.Lock()
	for _, name := range names {
		if _, newer := c.changed[fold(name)]; !newer {
			c.changed[fold(name)] = change{name, true}
		}
	}
	c.mu.Unlock()
	return c.flush(ctx)
}

func (d *Directory) localNames() (names []kqml.Symbol) {
	for o := range d.exe.Objects() {
		names = append(names, kqml.Symbol(o.Name()))
	}
	for _, l := range d.exe.Links() {
		for _, name := range l.Names() {
			names = append(names, kqml.Symbol(name))
		}
	}
	return names
}

func (c *claims) flush(ctx context.Context) error {
	c.mu.Lock()
	pending := c.changed
	c.changed = map[string]change{}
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
// now. Without it they are claimed in the background, moments after they appear.
func (d *Directory) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, d.exe.Limits().Wait)
	defer cancel()
	if d.registry != nil {
		return d.registry.Sync(ctx)
	} else if d.claims == nil {
		return nil
	}
	done := make(chan error, 1)
	select {
	case d.claims.sync <- done:
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return object.ErrTimeout.Errorf("the central directory did not answer: %v", context.Cause(ctx))
	}
}

// Claim is [Directory.Sync] for one name that is here. It returns
// [object.ErrNameTaken] if another executable holds it; the claim then stands
// in line, and is granted when that one lets go.
func (d *Directory) Claim(ctx context.Context, name string) error {
	if d.exe.Local(name) == nil {
		return object.ErrUnknownReceiver.Errorf("%s has nothing named %s to claim", d.exe.Name(), name)
	}
	if err := d.Sync(ctx); err != nil {
		return err
	}
	owner, err := askCentral(ctx, d, Find, Query{Name: name})
	if err == nil && fold(owner.Executable) != fold(d.exe.Name()) {
		return object.ErrNameTaken.Errorf("the name %s is held by %s", name, owner.Executable)
	}
	return err
}
