package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
)

// This file lists the objects of a family that are in the data directories of executables that are down.

func (r registry) StoredAway(ctx context.Context, kind, after string, limit int) ([]clusterstore.Claim, error) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	prefix := fold.Case(kind) + "/"
	found := map[string]clusterstore.Claim{}
	trim := func() []string {
		keys := slices.Sorted(maps.Keys(found))
		kept := min(len(keys), limit)
		for _, key := range keys[kept:] {
			delete(found, key)
		}
		return keys[:kept]
	}
	err := r.names.each(ctx, reservationKeys, func(key string, c cell) {
		reserved := reservationOf(key, c)
		name := fold.Case(reserved.Name)
		if !strings.HasPrefix(name, prefix) || name <= after {
			return
		}
		if _, isUp := r.memberList.named(string(reserved.Executable)); !isUp {
			found[name] = clusterstore.Claim{Name: reserved.Name, Member: clusterstore.Member{Executable: reserved.Executable}}
		}
		if len(found) > 2*limit {
			trim()
		}
	})
	if err != nil {
		return nil, err
	}
	var page []clusterstore.Claim
	for _, key := range trim() {
		page = append(page, found[key])
	}
	return page, nil
}
