package directory

import (
	"context"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file has the central directory keep the names of stored objects. Unlike claims, they
// outlast their executable's membership, and they come before any claim.

// storedNames is the central directory's part in that. Its mutex guards the fields.
type storedNames struct {
	table *nameTable
	file  *nameFile // This is nil without a data directory.

	// settled holds the executables that have listed all their names in this run, or have been
	// released. What other members remember of them no longer counts.
	settled map[string]bool

	// unusable says why the table cannot be used: it is still being read, or cannot be.
	unusable error

	// ready is closed once the table has been read and the members have had time to join.
	ready chan struct{}
}

var errLoading = fault.Errorf(object.ErrBusy, "the central directory is still reading its names")

// openTable reads the first page at once, so that a small table is ready when Host returns, and
// the rest in the background.
func (c *central) openTable(dir string) error {
	c.stored = storedNames{table: newNameTable(), settled: map[string]bool{}, ready: make(chan struct{})}
	if !c.open {
		close(c.stored.ready)
		return nil
	}
	var cursor string
	if dir != "" {
		file, err := openNameFile(dir, c.stored.table, &c.mu)
		if err != nil {
			return err
		}
		if cursor, err = file.loadPage(""); err != nil {
			_ = file.db.Close() // The first error says more.
			return err
		}
		c.stored.file = file
		c.d.exe.AddHealthCheck(file.db.Failure)
	}
	if cursor != "" {
		c.stored.unusable = errLoading
	}
	c.d.exe.Go(func(ctx context.Context) { c.runTable(ctx, cursor) })
	return nil
}

func (c *central) runTable(ctx context.Context, cursor string) {
	began := time.Now()
	file := c.stored.file
	if cursor != "" {
		err := file.loadRest(ctx, cursor)
		if err != nil && ctx.Err() == nil {
			c.d.exe.Logger().Error("the central directory cannot read its names", "error", err)
		}
		c.mu.Lock()
		c.stored.unusable = err
		c.mu.Unlock()
	}
	_ = blocking.Sleep(ctx, joinGrace-time.Since(began)) // The executable may close first.
	close(c.stored.ready)
	if file == nil {
		return
	}
	<-ctx.Done()
	if err := file.db.Close(); err != nil {
		c.d.exe.Logger().Error("the central directory cannot close its names", "error", err)
	}
}

// awaitReady must come before any answer that there is no such name.
func (c *central) awaitReady(ctx context.Context) error {
	select {
	case <-c.stored.ready:
	case <-ctx.Done():
		return fault.Errorf(object.ErrUnreachable, "the central directory is not ready: %v", context.Cause(ctx))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stored.unusable
}

func (c *central) clashes(_ context.Context, l ClashListing, reply object.Reply[[]Clash]) error {
	return later(c.d, reply, func(ctx context.Context) ([]Clash, error) {
		if err := c.awaitReady(ctx); err != nil {
			return nil, err
		}
		return l.pageOf(slices.Values(c.allClashes()))
	})
}

func (c *central) allClashes() (all []Clash) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, row := range c.stored.table.clashes {
		holders := c.stored.table.holders(key)
		all = append(all, Clash{Name: row.name, Owner: holders[0], Others: holders[1:]})
	}
	return all
}

func (c *central) releaseStored(ctx context.Context, args ReleaseArgs) (int, error) {
	if err := c.awaitReady(ctx); err != nil {
		return 0, err
	}
	released, err := c.forget(args.Executable)
	if err != nil {
		return 0, err
	}
	c.d.exe.Logger().Info("the names of an executable were released", "member", args.Executable, "names", released)
	return released, c.stored.file.save()
}

func (c *central) forget(executable kqml.Symbol) (released int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.members[fold.Case(executable)] != nil:
		return 0, fault.Errorf(object.ErrDenied, "%s is up, and keeps its names: destroy or move its objects, or stop it first", executable)
	case !c.stored.table.knows(executable):
		return 0, fault.Errorf(object.ErrSorry, "the directory keeps no names for %.80s", executable)
	}
	before := c.stored.table.storesVersion
	keys := c.stored.table.forget(executable)
	c.stored.settled[fold.Case(detach(executable))] = true
	for _, key := range keys {
		c.reviewAll(key)
	}
	c.announceStores(before)
	return len(keys), nil
}
