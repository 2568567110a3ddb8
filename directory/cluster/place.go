package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/directory/internal/scatter"
	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file finds the object of a family, and has it made if nobody has it. Searchers agree on the
// host as long as they see the same members. That only saves work: it is the host's reservation of
// the name that rules out a second copy.

// trueName returns the name that the object has whose id is in the given one.
func trueName(name string) (string, error) {
	id, err := storednames.IDOf(name)
	if err != nil {
		return "", fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	kind, _, _ := strings.Cut(name, "/")
	return storednames.MemberName(kind, id), nil
}

// findOrPlace finds any name that has no executable in it.
func (c *Cluster) findOrPlace(ctx context.Context, q clusterstore.Query) (nameRecord, error) {
	family := storednames.FamilyOf(q.Name)
	if family == "" {
		return c.findOwner(ctx, q.Name, q.Fresh)
	}
	// Its first host may have only just joined.
	if !c.memberList.isHosted(family) {
		if err := c.memberList.catchUp(ctx); err != nil {
			return nameRecord{}, err
		}
	}
	if !c.memberList.isHosted(family) {
		return c.findOwner(ctx, q.Name, q.Fresh)
	}
	wanted, badID := trueName(q.Name)
	if fold.Case(wanted) != fold.Case(q.Name) {
		// An object that has the name as it was given stays what it is.
		if d, err := c.findKept(ctx, q.Name, q.Fresh); !errors.Is(err, object.ErrSorry) {
			return d, err
		}
	}
	if badID != nil {
		return nameRecord{}, badID
	}
	q.Name = wanted
	return c.findInFamily(ctx, q)
}

// findInFamily outlasts a race with another searcher, and the closing of the object's owner.
func (c *Cluster) findInFamily(ctx context.Context, q clusterstore.Query) (nameRecord, error) {
	name := q.Name
	backoff := retry.Backoff{First: time.Millisecond, Longest: 100 * time.Millisecond}
	for fresh := q.Fresh; ; fresh = true {
		version := c.memberList.version()
		d, err := c.findKept(ctx, name, fresh)
		if errors.Is(err, object.ErrSorry) {
			err = cmp.Or(c.lossOf(name), err)
		}
		if errors.Is(err, object.ErrSorry) && !q.Existing {
			d.holder, err = c.place(ctx, name)
		}
		switch {
		case errors.Is(err, object.ErrNameTaken):
			err = fault.Errorf(object.ErrUnreachable, "%.80s has yet to settle with one owner: %v", name, err)
		case !isAbsence(err) || !c.isChanging(ctx, storednames.FamilyOf(name), version):
			return d, err
		}
		if blocking.Sleep(ctx, backoff.Next()) != nil {
			return d, err
		}
	}
}

// isAbsence reports whether an error may only mean that a member is closing or has gone.
func isAbsence(err error) bool {
	return errors.Is(err, object.ErrUnreachable) || errors.Is(err, object.ErrClosed)
}

// isChanging reports whether a host of a family is about to hand its objects over, or the member list
// has changed since it had a version.
func (c *Cluster) isChanging(ctx context.Context, family string, version uint64) bool {
	if !c.nats.IsConnected() || c.memberList.catchUp(ctx) != nil {
		return false
	}
	isLeaving := func(l listing) bool { return l.Leaving }
	return slices.ContainsFunc(c.memberList.hosts(family), isLeaving) || c.memberList.version() != version
}

// place has the first host that answers make an object that nobody has.
func (c *Cluster) place(ctx context.Context, name string) (h holder, err error) {
	err = errNoSuchName(name)
	for _, l := range rank(name, c.memberList.hosts(storednames.FamilyOf(name))) {
		asking, cancel := context.WithTimeout(ctx, 2*scatter.Timeout)
		h, err = c.askMember(asking, l.Executable, askPlace, name)
		cancel()
		isSilent := isAbsence(err) || errors.Is(err, object.ErrTimeout)
		if !isSilent {
			return h, err
		}
		err = fault.Errorf(object.ErrUnreachable, "no executable that hosts the family of %.80s can make it: %v", name, err)
	}
	return h, err
}

// placeHere answers askPlace.
func (c *Cluster) placeHere(ctx context.Context, name string) (holder, error) {
	wanted, err := trueName(name)
	if err != nil {
		return holder{}, err
	}
	if !c.local.hosts(name) {
		return holder{}, fault.Errorf(object.ErrUnreachable, "%s does not host the family of %.80s", c.exe.Name(), name)
	}
	if err := c.local.families().Place(ctx, wanted); err != nil {
		return holder{}, err
	}
	if c.claims.isYielded(name) {
		return holder{}, fault.Errorf(object.ErrNameTaken, "%.80s is held by %s", name, c.claims.yieldedTo(name).executable)
	}
	h, _ := c.lease.current()
	return h, nil
}

// families returns nil unless the store can have families.
func (l *localStore) families() storednames.Families {
	families, _ := l.current().(storednames.Families)
	return families
}

// hosted returns the folded names of the store's families.
func (l *localStore) hosted() (names []kqml.Symbol) {
	families := l.families()
	if families == nil {
		return nil
	}
	for _, f := range families.Families() {
		names = append(names, kqml.Symbol(fold.Case(f.Name)))
	}
	slices.Sort(names)
	return names
}

// hosts reports whether a name is in one of the store's families.
func (l *localStore) hosts(name string) bool {
	family := storednames.FamilyOf(name)
	return family != "" && slices.Contains(l.hosted(), kqml.Symbol(family))
}
