package cluster

import (
	"context"
	"errors"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	reservationKeys = "stored.*"

	// storedNameFormat is the version of a [storedName].
	storedNameFormat = 1
)

func reservationKey(name string) string { return "stored." + token(name) }

// A storedName says that an executable stores an object. It has nothing to do with any lease.
// Under a reservation's key it makes the name that executable's, and under a clash's it does not.
type storedName struct {
	Name       kqml.Symbol `kqml:",required"`
	Executable kqml.Symbol `kqml:",required"`
	Format     int         `kqml:",required"`
}

func encodeStoredName(name, executable string) []byte {
	return encode(storedName{Name: kqml.Symbol(name), Executable: kqml.Symbol(executable), Format: storedNameFormat})
}

// A reservation is what a key of a [storedName] was found to hold.
type reservation struct {
	storedName
	revision   uint64
	unreadable error // This says why the key's value is no storedName.
}

func reservationOf(key string, found cell) reservation {
	r := reservation{revision: found.revision}
	if found.value == nil {
		return r
	}
	var s storedName
	err := decode(found.value, &s)
	switch {
	case s.Format > storedNameFormat:
		r.unreadable = errNewerKey(key, s.Format, storedNameFormat)
	case err != nil || s.Executable == "":
		r.unreadable = fault.Errorf(store.ErrDamaged, "the key %.100s in JetStream is damaged", key)
	default:
		r.storedName = s
	}
	return r
}

func (r reservation) exists() bool { return r.Executable != "" || r.unreadable != nil }

func (r reservation) isFor(executable string) bool {
	return executable != "" && fold.Case(r.Executable) == fold.Case(executable)
}

func (r reservation) rival() rival {
	if r.unreadable != nil {
		return unknownStore
	}
	return rival{executable: string(r.Executable), stores: r.exists()}
}

func (c *Cluster) readReservation(ctx context.Context, name string) (reservation, error) {
	key := reservationKey(name)
	found, err := c.names.fetch(ctx, key)
	return reservationOf(key, found), err
}

// isOwn reports whether r is for this executable's store. One that runs without its data
// directory has no say in the names that are kept for that.
func (c *Cluster) isOwn(r reservation) bool { return r.isFor(c.exe.Name()) && c.local.isLasting() }

func (c *Cluster) isAnythingStored(ctx context.Context) (bool, error) {
	latest, err := c.names.fetch(ctx, reservationKeys)
	if err == nil && latest.revision == 0 {
		latest, err = c.checkpoints.bucket.fetch(ctx, "*")
	}
	return latest.revision != 0, err
}

// storedRival returns the other store that has a name, if any.
func (c *Cluster) storedRival(ctx context.Context, name string) (rival, error) {
	r, err := c.readReservation(ctx, name)
	switch {
	case err != nil || c.isOwn(r):
		return rival{}, err
	case r.exists():
		return r.rival(), nil
	}
	return c.recordRival(ctx, name)
}

// recordRival returns the last holder of an object in JetStream that is not held here, if any.
func (c *Cluster) recordRival(ctx context.Context, name string) (rival, error) {
	h, err := c.checkpoints.holderOf(ctx, fold.Case(name))
	switch {
	case errors.Is(err, object.ErrSorry) || c.checkpoints.holds(fold.Case(name)):
		return rival{}, nil
	case isUnreadable(err):
		return unknownStore, nil
	case err != nil:
		return rival{}, err
	}
	return rival{executable: string(h.Executable), stores: true}, nil
}

// reserve makes a name this executable's, unless another store has it. If the object has just
// moved here, from is the executable whose place this one takes.
func (c *Cluster) reserve(ctx context.Context, name, from string) (other rival, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		other = rival{}
		key := reservationKey(name)
		found, err := c.names.read(ctx, key)
		r := reservationOf(key, found)
		switch {
		case err != nil || c.isOwn(r):
			return err
		case r.isFor(from):
		case errors.Is(r.unreadable, store.ErrDamaged) && !c.claims.isYielded(name):
			// The store that has the object, and has never lost its name, mends the reservation.
		case r.exists():
			other = r.rival()
			return nil
		default:
			other, err = c.recordRival(ctx, name)
			if err != nil || other.exists() {
				return retryable(err)
			}
		}
		_, err = c.names.write(ctx, key, encodeStoredName(name, c.exe.Name()), r.revision)
		return err
	})
	return other, err
}

// retryable lets an attempt of [conn.retry] be repeated when a request within it ran out of time.
func retryable(err error) error {
	if errors.Is(err, object.ErrUnreachable) {
		return errAgain
	}
	return err
}

// giveUp follows the end of a stored object here. Its name goes where the object has moved, or
// else to the next store that has one of that name, even if that is down.
func (c *Cluster) giveUp(ctx context.Context, here storednames.Name, from string) error {
	return c.retry(ctx, func(ctx context.Context) error {
		key := reservationKey(here.Name)
		found, err := c.names.read(ctx, key)
		if err != nil {
			return err
		}
		r := reservationOf(key, found)
		var next []byte
		switch {
		case here.State == storednames.Moved && (c.isOwn(r) || r.isFor(from)):
			next = encodeStoredName(here.Name, here.MovedTo)
		case c.isOwn(r):
			next, err = c.successor(ctx, here.Name, c.exe.Name())
		case !r.exists() && c.checkpoints.isInUse():
			next, err = c.successor(ctx, here.Name, "")
		default:
			return nil
		}
		if err != nil || next == nil && !r.exists() {
			return retryable(err)
		}
		_, err = c.names.write(ctx, key, next, r.revision)
		return err
	})
}
