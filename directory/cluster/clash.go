package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A store that holds an object whose name another store had first says so under a key of its own.

const (
	clashKeys = "clash.*.*"

	// inJetStream ends the key for a record in JetStream, which has no lasting holder. It is the
	// token of no name.
	inJetStream = "==jetstream"

	// scanTimeout bounds the reading of all the keys of one kind.
	scanTimeout = 10 * time.Minute
)

func clashKey(name, storeToken string) string { return "clash." + token(name) + "." + storeToken }

// markClash says whether this executable's store has lost a name to another.
func (c *Cluster) markClash(ctx context.Context, name string, lost bool) error {
	var key string
	switch {
	case c.checkpoints.isInUse():
		key = clashKey(name, inJetStream)
	case c.local.isLasting():
		key = clashKey(name, token(c.exe.Name()))
	default:
		return nil
	}
	var wanted []byte
	if lost {
		wanted = encodeStoredName(name, c.exe.Name())
	}
	return c.retry(ctx, func(ctx context.Context) error {
		found, err := c.names.read(ctx, key)
		if err != nil || (found.value != nil) == lost {
			return err
		}
		_, err = c.names.write(ctx, key, wanted, found.revision)
		return err
	})
}

// losers returns the marks under some clash keys, the oldest first. It leaves out those of records
// in JetStream, which speak for themselves.
func losers(cells map[string]cell) (all []reservation) {
	for key, found := range cells {
		mark := reservationOf(key, found)
		if mark.unreadable == nil && lastToken(key) != inJetStream {
			all = append(all, mark)
		}
	}
	slices.SortFunc(all, func(a, b reservation) int { return cmp.Compare(a.revision, b.revision) })
	return all
}

// successor returns the reservation for the store that has waited longest for a name which an
// executable gives up. It is nil if none waits, or if JetStream has an object of that name.
func (c *Cluster) successor(ctx context.Context, name, executable string) ([]byte, error) {
	keys := clashKey(name, "*")
	latest, err := c.names.fetch(ctx, keys)
	if err != nil || latest.revision == 0 {
		return nil, err
	}
	record, err := c.checkpoints.bucket.fetch(ctx, token(name))
	if err != nil || record.value != nil {
		return nil, err
	}
	cells, err := c.names.scan(ctx, keys)
	for _, mark := range losers(cells) {
		if !mark.isFor(executable) {
			return encode(mark.storedName), err
		}
	}
	return nil, err
}

func (r registry) Clashes(ctx context.Context) ([]clusterstore.Clash, error) {
	ctx, cancel := context.WithTimeout(ctx, r.exe.Limits().Wait)
	defer cancel()
	cells, err := r.names.scan(ctx, clashKeys)
	if err != nil {
		return nil, err
	}
	byName := map[string]*clusterstore.Clash{}
	for key, found := range cells {
		if mark := reservationOf(key, found); mark.unreadable == nil {
			byName[fold.Case(mark.Name)] = &clusterstore.Clash{Name: mark.Name}
		}
	}
	for _, mark := range losers(cells) {
		clash := byName[fold.Case(mark.Name)]
		clash.Others = append(clash.Others, mark.Executable)
	}
	if err := inParallel(ctx, slices.Collect(maps.Values(byName)), r.taskTimeout(), r.completeClash); err != nil {
		return nil, err
	}
	var all []clusterstore.Clash
	for _, clash := range byName {
		if clash.Owner != "" && len(clash.Others) > 0 {
			all = append(all, *clash)
		}
	}
	return all, nil
}

// completeClash adds the owner, and the holder of any record in JetStream.
func (c *Cluster) completeClash(ctx context.Context, clash *clusterstore.Clash) error {
	name := string(clash.Name)
	r, err := c.readReservation(ctx, name)
	if err != nil {
		return err
	}
	clash.Owner = r.Executable
	clash.Others = slices.DeleteFunc(clash.Others, func(other kqml.Symbol) bool { return r.isFor(string(other)) })
	h, err := c.checkpoints.holderOf(ctx, fold.Case(name))
	switch {
	case errors.Is(err, object.ErrSorry) || isUnreadable(err):
	case err != nil:
		return err
	case r.exists():
		clash.Others = append(clash.Others, h.Executable)
	default:
		clash.Owner = h.Executable
	}
	slices.SortFunc(clash.Others, func(a, b kqml.Symbol) int { return strings.Compare(fold.Case(a), fold.Case(b)) })
	return nil
}
