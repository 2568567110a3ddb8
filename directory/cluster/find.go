package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/bondkqml/bond/directory/internal/scatter"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file finds who serves a name. Its error is [object.ErrSorry] only if there is no such name.

func (r registry) Find(ctx context.Context, q clusterstore.Query) (clusterstore.Claim, error) {
	ctx, cancel := context.WithTimeout(ctx, r.taskTimeout())
	defer cancel()
	name, host, qualified := strings.Cut(q.Name, "@")
	d := nameRecord{Name: kqml.Symbol(name)}
	var err error
	if qualified {
		d.holder, err = r.findQualified(ctx, name, host)
	} else {
		d, err = r.findOrPlace(ctx, q)
	}
	return clusterstore.Claim{Name: d.Name, Member: r.member(d.holder)}, err
}

// findQualified finds name@host, which may be stored there although host is not serving it.
func (c *Cluster) findQualified(ctx context.Context, name, host string) (holder, error) {
	h, absent := c.findAt(ctx, host, name+"@"+host)
	if !errors.Is(absent, object.ErrSorry) {
		return h, absent
	}
	if _, listed := c.memberList.named(host); !listed {
		kept, err := c.isKeptFor(ctx, name, host)
		if err != nil {
			return h, err
		}
		if kept {
			return h, errDown(name, host)
		}
	}
	last, err := c.checkpoints.holderOf(ctx, fold.Case(name))
	switch {
	case errors.Is(err, object.ErrSorry):
		return h, absent
	case err != nil:
		return h, err
	case fold.Case(last.Executable) != fold.Case(host):
		return h, absent
	}
	h, err = c.askMember(ctx, last.Executable, askTakeOver, name)
	// Another executable has taken it over meanwhile.
	if errors.Is(err, object.ErrNameTaken) {
		return h, absent
	}
	return h, err
}

// isKeptFor reports whether an executable's data directory has an object, be it the name's owner or not.
func (c *Cluster) isKeptFor(ctx context.Context, name, executable string) (bool, error) {
	r, err := c.readReservation(ctx, name)
	if err != nil || r.isFor(executable) {
		return err == nil, err
	}
	mark, err := c.names.fetch(ctx, clashKey(name, token(executable)))
	return mark.value != nil, err
}

func errDown(name, executable string) error {
	return fault.Errorf(object.ErrUnreachable, "%.80s is stored in %.80s, which is down", name, executable)
}

// findAt asks one executable whether it has a name.
func (c *Cluster) findAt(ctx context.Context, host, name string) (holder, error) {
	asking, cancel := context.WithTimeout(ctx, 2*scatter.Timeout)
	defer cancel()
	h, err := c.askMember(asking, kqml.Symbol(host), askHas, name)
	if !errors.Is(err, object.ErrUnreachable) || !c.nats.IsConnected() {
		return h, err
	}
	if err := c.memberList.catchUp(ctx); err != nil {
		return h, err
	}
	if _, listed := c.memberList.named(host); !listed {
		return h, fault.Errorf(object.ErrSorry, "no executable named %.80s is in the cluster", host)
	}
	return h, err
}

// findOwner looks for a name record, then for a stored object, and then asks every member.
func (c *Cluster) findOwner(ctx context.Context, name string, fresh bool) (nameRecord, error) {
	d, err := c.findKept(ctx, name, fresh)
	if errors.Is(err, object.ErrSorry) {
		d.holder, err = c.search(ctx, name)
	}
	if errors.Is(err, object.ErrSorry) {
		err = cmp.Or(c.lossOf(name), err)
	}
	return d, err
}

// findKept looks for a name record, and then for a stored object.
func (c *Cluster) findKept(ctx context.Context, name string, fresh bool) (nameRecord, error) {
	d, err := c.findClaimed(ctx, name, fresh)
	if !errors.Is(err, object.ErrSorry) {
		return d, err
	}
	d = nameRecord{Name: kqml.Symbol(name)}
	d.holder, err = c.findReserved(ctx, name)
	if errors.Is(err, object.ErrSorry) {
		d.holder, err = c.revive(ctx, name)
	}
	return d, err
}

// lossOf returns an error if a name that nobody has may be that of a lost object.
func (c *Cluster) lossOf(name string) error {
	if loss := c.history.problem(); loss != nil {
		return fault.Errorf(ErrDataLost, "cannot tell whether there was an object named %.80s: %v", name, loss)
	}
	return nil
}

// findClaimed returns the name record of a name, if its lease lasts.
func (c *Cluster) findClaimed(ctx context.Context, name string, fresh bool) (d nameRecord, err error) {
	found, err := c.names.fetch(ctx, nameKey(name))
	if err != nil {
		return d, err
	}
	if found.value == nil || decode(found.value, &d) != nil {
		return d, errNoSuchName(name)
	}
	if !fresh && c.memberList.has(d.holder) {
		return d, nil
	}
	alive, err := c.isAlive(ctx, d.holder)
	if err != nil {
		return d, err
	}
	if !alive {
		return d, errNoSuchName(name)
	}
	_, err = c.findAt(ctx, string(d.Executable), name)
	return d, err
}

// findReserved returns who serves an object that is stored in a data directory.
func (c *Cluster) findReserved(ctx context.Context, name string) (holder, error) {
	for asked := ""; ; {
		r, err := c.readReservation(ctx, name)
		switch {
		case err != nil:
			return holder{}, err
		case r.unreadable != nil:
			return holder{}, r.unreadable
		case !r.exists() || r.isFor(asked):
			// In the second case, the object has yet to be written.
			return holder{}, errNoSuchName(name)
		}
		asked = string(r.Executable)
		h, err := c.askOwner(ctx, r.Executable, name)
		if !errors.Is(err, object.ErrSorry) {
			return h, err
		}
	}
}

// askOwner asks the executable that a name is reserved for. If the error is [object.ErrSorry],
// that one has no such object, and has passed the reservation on unless it is creating one.
func (c *Cluster) askOwner(ctx context.Context, owner kqml.Symbol, name string) (holder, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*scatter.Timeout)
	defer cancel()
	h, err := c.askMember(ctx, owner, askHas, name)
	switch {
	case errors.Is(err, object.ErrSorry):
		return c.askMember(ctx, owner, askRecheck, name)
	case errors.Is(err, object.ErrUnreachable):
		return h, fault.Errorf(object.ErrUnreachable, "%.80s is stored in %s, which is down or out of reach: %v", name, owner, err)
	}
	return h, err
}

func errNoSuchName(name string) error {
	return fault.Errorf(object.ErrSorry, "nothing in the directory is named %.80s", name)
}

// search finds what is unlisted, or has yet to be claimed. A member that refuses the question or
// does not answer may have the name, for as long as its lease lasts.
func (c *Cluster) search(ctx context.Context, name string) (holder, error) {
	if h, err := c.has(ctx, name); !errors.Is(err, object.ErrSorry) {
		return h, err
	}
	if err := c.memberList.catchUp(ctx); err != nil {
		return holder{}, err
	}
	members := c.memberList.present()
	if named, ok := members[fold.Case(name)]; ok {
		return named.holder, nil
	}
	type answer struct {
		member holder
		found  holder
		err    error
	}
	ask := func(ctx context.Context, l listing) (answer, error) {
		found, err := c.askMember(ctx, l.Executable, askHas, name)
		return answer{l.holder, found, err}, nil
	}
	var doubts []answer
	for a := range scatter.Ask(ctx, slices.Collect(maps.Values(members)), ask) {
		if a.err == nil {
			return a.found, nil
		}
		if !errors.Is(a.err, object.ErrSorry) {
			doubts = append(doubts, a)
		}
	}
	for _, a := range doubts {
		alive, err := c.isAlive(ctx, a.member)
		if err != nil {
			return holder{}, err
		}
		if !alive {
			continue
		}
		code := object.ErrUnreachable
		if errors.Is(a.err, object.ErrDenied) {
			code = object.ErrDenied
		}
		return holder{}, fault.Errorf(code, "cannot tell whether %s has anything named %.80s: %v", a.member.Executable, name, a.err)
	}
	return holder{}, errNoSuchName(name)
}

// revive returns who serves an object that is stored in JetStream, which is whoever can if its
// last holder has died. The error is [object.ErrSorry] if there is no such object.
func (c *Cluster) revive(ctx context.Context, name string) (holder, error) {
	last, unreadable := c.checkpoints.holderOf(ctx, fold.Case(name))
	if unreadable != nil && !isUnreadable(unreadable) {
		return last, unreadable
	}
	if unreadable == nil {
		alive, err := c.isAlive(ctx, last)
		if err != nil {
			return last, err
		}
		if alive {
			return c.askMember(ctx, last.Executable, askTakeOver, name)
		}
	}
	var refusal error
	for _, l := range rank(name, slices.Collect(maps.Values(c.memberList.present()))) {
		asking, cancel := context.WithTimeout(ctx, 2*scatter.Timeout)
		h, err := c.askMember(asking, l.Executable, askTakeOver, name)
		cancel()
		if err == nil || errors.Is(err, object.ErrSorry) || errors.Is(err, ErrDataLost) {
			return h, err
		}
		// Another member was quicker, or this one has the name in use.
		if errors.Is(err, object.ErrNameTaken) {
			if now, err := c.checkpoints.holderOf(ctx, fold.Case(name)); err == nil && now != last {
				return now, nil
			}
		}
		refusal = err
	}
	if unreadable != nil {
		return last, unreadable
	}
	return last, fault.Errorf(object.ErrUnreachable, "%.80s is stored, but %s has gone and no other executable can take it over: %v", name, last.Executable, refusal)
}
