package directory

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file has the central directory choose an owner for each new object of a family.
//
// The choice is only a proposal. The chosen host then reserves the name like any other, and it is
// the reservation that keeps a second copy from being made. So it does no harm if two searches
// choose differently, or if a host that was given up on carries on.

const (
	// maxFamilies bounds the families that the central directory remembers.
	maxFamilies = 10_000

	// placeTimeout is how long a host gets before the next one is tried.
	placeTimeout = 2 * time.Second
)

// noteFamilies records what a member hosts. The mutex is held.
func (c *central) noteFamilies(m *member, families []hostedFamily) {
	table := c.stored.table
	log := c.d.exe.Logger()
	m.families = map[string]hostedFamily{}
	for _, family := range families {
		family.Name = detach(family.Name)
		key := fold.Case(family.Name)
		switch everyName := key + "/*"; {
		case !m.mayHold(everyName):
			log.Warn("a member may not host a family; list its names in trust.names", "member", m.Executable, "names", everyName)
		case !table.knowsFamily(key) && len(table.families) >= maxFamilies:
			log.Error("too many families", "member", m.Executable, "family", key, "limit", maxFamilies)
		default:
			table.addFamily(key)
			m.families[key] = family
		}
	}
}

// mayHold is like mayName, but "no" is not logged as a denial.
func (m *member) mayHold(name string) bool {
	if m.link == nil {
		return true
	}
	principal := m.link.Principal()
	return principal == nil || principal.MayName(name)
}

func (c *central) isFromMember(ctx context.Context) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.sender(ctx)
	return err == nil
}

func (c *central) knowsFamily(family string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stored.table.knowsFamily(family)
}

// findOrPlace finds the owner of a name. Unless existing is set, it chooses one for an object of a
// family that has none.
func (c *central) findOrPlace(ctx context.Context, name string, existing bool) (Entry, error) {
	if err := c.awaitReady(ctx); err != nil {
		return Entry{}, err
	}
	family := storednames.FamilyOf(name)
	if !c.knowsFamily(family) && c.d.hostOf(family) == nil {
		return c.findOwner(ctx, name)
	}
	own, badID := trueName(name)
	// An object that has the name as it was given stays what it is. The hosts are not asked for a bad
	// id, since each would answer with a stand-in that only refuses messages.
	if fold.Case(own) != fold.Case(name) && (badID == nil || !c.open || c.hasOwner(name)) {
		if found, err := c.findOwner(ctx, name); !isNone(err) {
			return found, err
		}
	}
	switch {
	case badID != nil:
		return Entry{}, badID
	case existing || !c.open: // A lone executable makes the object as it looks for it.
		return c.findOwner(ctx, own)
	}
	return c.placeAnywhere(ctx, own)
}

// placeAnywhere returns the owner of an object of a family. If there is none, it tries the hosts in
// their order for that name.
func (c *central) placeAnywhere(ctx context.Context, name string) (Entry, error) {
	var failed []*member
	var failure error
	for refusals := 0; ; {
		// Usually nobody has the name, and then the reservation is all the search that is needed.
		if refusals > 0 || c.hasOwner(name) {
			if found, err := c.findOwner(ctx, name); !isNone(err) {
				return found, err
			}
		}
		host, err := c.chooseHost(name, failed)
		if err != nil {
			return Entry{}, err
		}
		if host == nil {
			return Entry{}, errNoHost(name, failure)
		}
		failure = c.placeAt(ctx, host, name)
		switch {
		case failure == nil:
			return Entry{Name: kqml.Symbol(name), Member: host.Member}, nil
		case errors.Is(failure, object.ErrNameTaken) && refusals < maxTries:
			refusals++
		default:
			failed = append(failed, host)
		}
	}
}

// errNoHost is given the failure of the last host that was tried, or nil if there was none.
func errNoHost(name string, failure error) error {
	switch {
	case failure == nil:
		return fault.Errorf(object.ErrUnreachable, "%.80s cannot be made, as no executable that hosts the family %s is up", name, storednames.FamilyOf(name))
	case errors.Is(failure, object.ErrLimit):
		return failure
	}
	return fault.Errorf(object.ErrUnreachable, "no host of its family could take %.80s: %v", name, failure)
}

// hasOwner reports whether a name is on record, even for an executable that is down.
func (c *central) hasOwner(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := fold.Case(name)
	return c.stored.table.owner(key) != "" || c.claims[key] != nil
}

// chooseHost returns the host with the greatest weight for a name, apart from some, or nil if there
// is none.
func (c *central) chooseHost(name string, apart []*member) (*member, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	family := storednames.FamilyOf(name)
	var chosen *member
	var greatest uint64
	for _, m := range c.hosts(family) {
		if m.families[family].Durable && !m.storeless && c.stored.file == nil {
			return nil, fault.Errorf(object.ErrFailed,
				"the durable family %s needs a central directory that remembers where its objects are: start %s with --data", family, c.d.exe.Name())
		}
		if slices.Contains(apart, m) || !m.mayHold(name) {
			continue
		}
		if w := weight(m.Executable, name); chosen == nil || w > greatest {
			chosen = m
			greatest = w
		}
	}
	return chosen, nil
}

// hosts returns the members that take new objects of a family. Those without a data directory take
// none while one that has it is up, as they would lose them. The mutex is held.
func (c *central) hosts(family string) []*member {
	var onDisk, inMemory []*member
	for _, m := range c.members {
		switch _, isHost := m.families[family]; {
		case isHost && m.storeless:
			inMemory = append(inMemory, m)
		case isHost:
			onDisk = append(onDisk, m)
		}
	}
	if len(onDisk) > 0 {
		return onDisk
	}
	return inMemory
}

// weight is that of rendezvous hashing: each host is the heaviest for an equal share of the names,
// and a host that comes or goes changes the choice only for its own share.
func weight(executable kqml.Symbol, name string) uint64 {
	sum := sha256.Sum256([]byte(fold.Case(executable) + " " + fold.Case(name)))
	return binary.BigEndian.Uint64(sum[:])
}

func (c *central) placeAt(ctx context.Context, host *member, name string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, placeTimeout)
	defer cancel()
	args := placement{Name: kqml.Symbol(name)}
	if host.link == nil {
		_, err = c.d.place(ctx, args)
	} else {
		_, err = place.Call(ctx, inside.ShadowOn(host.link, Name), args)
	}
	return err
}
