package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/core/storednames"
)

// Members form a ring, in the order of their leases, and each looks after the next. So a death is
// noticed within one renewal of its lease's end, at the same cost to each however many they are.

func (c *Cluster) watchNextMember(ctx context.Context) {
	select {
	case <-c.listener.accepted: // By then the executable has its store.
	case <-ctx.Done():
	}
	ticker := time.NewTicker(c.lease.period())
	review := time.NewTicker(c.lease.life())
	defer ticker.Stop()
	defer review.Stop()
	for {
		var err error
		select {
		case <-ticker.C:
			err = c.sweep(ctx)
		case <-c.someoneLeft:
			err = c.sweep(ctx)
		case <-c.reconnected:
			c.memberList.reload()
			c.claims.review()
		case <-review.C: // This is in case a watch has lost its server.
			c.claims.review()
			err = c.within(ctx, c.memberList.catchUp)
		case <-ctx.Done():
			return
		}
		if err != nil && ctx.Err() == nil {
			c.log.Debug("cannot look after the other members", "cause", err)
		}
	}
}

func (c *Cluster) isAlive(ctx context.Context, h holder) (alive bool, err error) {
	err = c.within(ctx, func(ctx context.Context) error {
		return c.retry(ctx, func(ctx context.Context) (err error) {
			alive, err = c.lease.alive(ctx, h)
			return err
		})
	})
	return alive, err
}

// sweep frees the names of the next members, as far as those are dead, and has the stored objects
// that were active there taken over. If it dies midway, they are still on the member list.
func (c *Cluster) sweep(ctx context.Context) error {
	self, serving := c.lease.current()
	ring := c.memberList.all()
	place := slices.IndexFunc(ring, func(l listing) bool { return l.holder == self })
	if !serving || place < 0 {
		return nil
	}
	dead := map[holder]bool{}
	for _, next := range slices.Concat(ring[place+1:], ring[:place]) {
		if alive, err := c.isAlive(ctx, next.holder); err != nil {
			return err
		} else if alive {
			break
		}
		dead[next.holder] = true
	}
	if len(dead) == 0 {
		return nil
	}
	if err := c.freeNames(ctx, dead); err != nil {
		return err
	}
	return inParallel(ctx, slices.Collect(maps.Keys(dead)), c.taskTimeout(), func(ctx context.Context, h holder) error {
		return c.writeListing(ctx, h, nil)
	})
}

func (c *Cluster) freeNames(ctx context.Context, dead map[holder]bool) error {
	scanning, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	cells, err := c.names.scan(scanning, nameKeys)
	if err != nil {
		return err
	}
	type abandoned struct {
		nameRecord
		revision uint64
	}
	var records []abandoned
	for _, found := range cells {
		if r := (abandoned{revision: found.revision}); decode(found.value, &r.nameRecord) == nil && dead[r.holder] {
			records = append(records, r)
		}
	}
	return inParallel(ctx, records, 2*c.taskTimeout(), func(ctx context.Context, r abandoned) error {
		// A family may have any number of objects, so each waits for its next message or wake.
		if r.Stored && !c.memberList.isHosted(storednames.FamilyOf(string(r.Name))) {
			if _, err := c.revive(ctx, string(r.Name)); err != nil {
				c.log.Warn("a stored object has not been taken over; its next message will try again", "object", r.Name, "cause", err)
			}
		}
		return c.retry(ctx, func(ctx context.Context) error {
			if _, err := c.names.write(ctx, nameKey(string(r.Name)), nil, r.revision); !errors.Is(err, errConflict) {
				return err
			}
			return nil // The name has been claimed since.
		})
	})
}
