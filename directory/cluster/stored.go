package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/kqml"
)

// This file lists the objects of a family that are stored in JetStream.

// spareNames is how many more names are listed than are wanted, since some may be of destroyed objects.
const spareNames = 1000

func (r registry) Stored(ctx context.Context, kind, after string, limit int) (page []clusterstore.Claim, err error) {
	if err := r.within(ctx, r.memberList.catchUp); err != nil {
		return nil, err
	}
	for after = fold.Case(after); len(page) < limit; {
		wanted := limit - len(page) + spareNames
		keys, err := r.firstKeys(ctx, kind, after, wanted)
		if err != nil {
			return nil, err
		}
		isLast := len(keys) < wanted
		for len(keys) > 0 && len(page) < limit {
			count := min(len(keys), max(limit-len(page), maxWrites))
			claims, err := r.claimsOf(ctx, keys[:count])
			if err != nil {
				return nil, err
			}
			page = append(page, claims...)
			after = keys[count-1]
			keys = keys[count:]
		}
		if isLast {
			break
		}
	}
	return page[:min(len(page), max(limit, 0))], nil
}

// firstKeys returns the first folded names of a family after a given one, in order.
func (c *Cluster) firstKeys(ctx context.Context, kind, after string, limit int) (first []string, err error) {
	prefix := token(kind + "/")
	// A filter matches only whole parts of a key, and a record's key is a single part.
	err = c.checkpoints.bucket.eachPage(ctx, "*", func(tokens []string) error {
		for _, t := range tokens {
			if !strings.HasPrefix(t, prefix) {
				continue
			}
			if key, err := nameOf(t); err == nil && key > after {
				first = append(first, key)
			}
		}
		slices.Sort(first)
		first = slices.Compact(first)
		first = first[:min(len(first), limit)]
		return nil
	})
	return first, err
}

// claimsOf reads the records of some keys, and leaves out those that have been erased.
func (c *Cluster) claimsOf(ctx context.Context, keys []string) ([]clusterstore.Claim, error) {
	claims := make([]clusterstore.Claim, len(keys))
	places := make([]int, len(keys))
	for i := range places {
		places[i] = i
	}
	err := inParallel(ctx, places, c.taskTimeout(), func(ctx context.Context, i int) error {
		found, err := c.checkpoints.bucket.fetch(ctx, token(keys[i]))
		if err != nil || found.value == nil {
			return err
		}
		claims[i].Name = kqml.Symbol(spelling(keys[i]))
		last, _, unreadable := parseRecord(keys[i], found.value)
		if unreadable == nil && c.memberList.has(last.holder) {
			claims[i].Member = c.member(last.holder)
		}
		return nil
	})
	return slices.DeleteFunc(claims, func(c clusterstore.Claim) bool { return c.Name == "" }), err
}

// spelling restores the capitals in the escapes of a folded name.
func spelling(key string) string {
	name, err := trueName(key)
	if err != nil || fold.Case(name) != key {
		return key
	}
	return name
}
