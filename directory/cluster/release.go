package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Release frees the names that are kept for an executable's data directory. Objects in JetStream
// are no executable's, and keep their names.
func (r registry) Release(ctx context.Context, executable string) (int, error) {
	up, err := r.hasLease(ctx, executable)
	if err != nil {
		return 0, err
	}
	if up {
		return 0, fault.Errorf(object.ErrDenied, "%.80s is up, or its lease has yet to end: only the names of an executable that is gone can be released", executable)
	}
	kept, err := r.keptFor(ctx, executable)
	if err != nil {
		return 0, err
	}
	if len(kept) == 0 {
		return 0, fault.Errorf(object.ErrSorry, "the directory keeps no names for %.80s", executable)
	}
	err = inParallel(ctx, slices.Collect(maps.Keys(kept)), r.taskTimeout(), func(ctx context.Context, name string) error {
		return r.releaseName(ctx, name, executable, kept[name])
	})
	// If it has come back meanwhile, it may rely on reservations that have just been erased.
	up, failure := r.hasLease(ctx, executable)
	if up {
		failure = r.within(ctx, func(ctx context.Context) error {
			_, err := r.askMember(ctx, kqml.Symbol(executable), askAudit, executable)
			return err
		})
		if failure == nil {
			return 0, fault.Errorf(object.ErrDenied, "%.80s has come back, and is claiming its names again", executable)
		}
	}
	return len(kept), errors.Join(err, failure)
}

func (c *Cluster) hasLease(ctx context.Context, executable string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, c.taskTimeout())
	defer cancel()
	found, err := c.lease.bucket.fetch(ctx, token(executable))
	return found.value != nil, err
}

// keptFor returns the folded names that the directory has for an executable's data directory. The
// value is true if the executable is listed in a clash over the name. It reads every reservation.
func (c *Cluster) keptFor(ctx context.Context, executable string) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	kept := map[string]bool{}
	collect := func(keys string, clashed bool) error {
		return c.names.each(ctx, keys, func(key string, found cell) {
			if r := reservationOf(key, found); r.isFor(executable) {
				kept[fold.Case(r.Name)] = clashed
			}
		})
	}
	if err := collect(reservationKeys, false); err != nil {
		return nil, err
	}
	return kept, collect("clash.*."+token(executable), true)
}

func (c *Cluster) releaseName(ctx context.Context, name, executable string, clashed bool) error {
	if clashed {
		if err := c.names.erase(ctx, clashKey(name, token(executable))); err != nil {
			return err
		}
	}
	return c.retry(ctx, func(ctx context.Context) error {
		r, err := c.readReservation(ctx, name)
		if err != nil || !r.isFor(executable) {
			return retryable(err)
		}
		next, err := c.successor(ctx, name, executable)
		if err != nil {
			return retryable(err)
		}
		_, err = c.names.write(ctx, reservationKey(name), next, r.revision)
		return err
	})
}
