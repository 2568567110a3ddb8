package directory

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	errNotJoined object.Code = "not-joined"

	// maxClaims bounds the table, at about a gigabyte.
	maxClaims = 10_000_000
)

// central is the state of the central directory. A directory that stands alone
// has one too, with itself as the only member and no claims.
type central struct {
	d      *Directory
	open   bool // Other executables may join.
	broker broker

	mu      sync.Mutex // A mutex is needed because leases and links end outside handlers.
	members map[string]*member
	claims  map[string]*claim // The keys are folded names.
	count   int
	stored  storedNames
}

var (
	errLeaseEnded   = fault.Errorf(errNotJoined, "the lease has run out: join again")
	errTooManyNames = fault.Errorf(object.ErrLimit, "too many names: the directory's limit is %d", maxClaims)
)

type member struct {
	Member
	link   *core.Link // This is nil for this executable.
	names  map[string]struct{}
	expiry *time.Timer
	unhook func() bool
	memberStore
}

// hasJoined is false for this executable until its own claims have joined.
func (m *member) hasJoined() bool { return m.names != nil }

func (m *member) mayName(name kqml.Symbol) bool {
	return m.link == nil || m.link.MayName(string(name)) == nil
}

// A claim is the owner of a name, or one that stands in line behind it.
type claim struct {
	name kqml.Symbol
	by   *member
	next *claim
}

func (c *claim) entry() Entry { return Entry{c.name, c.by.Member} }

func hostCentral(d *Directory, config Config) (*object.Object, error) {
	c := &central{d: d, open: config.Central, members: map[string]*member{}, claims: map[string]*claim{}}
	d.listMembers = c.executables
	c.broker.init(config.Policies, c.offers)
	c.members[fold.Case(d.self.Executable)] = &member{Member: d.self, memberStore: newMemberStore()}
	if err := c.openTable(config.Dir); err != nil {
		return nil, err
	}
	kind, err := object.NewKind("central-directory", object.Unlisted(),
		object.Handle(join, (*central).join),
		object.Handle(update, (*central).update),
		object.HandleLater(reportStore, (*central).report),
		object.HandleLater(reserve, (*central).reserve),
		object.HandleLater(Find, (*central).find),
		object.HandleLater(List, (*central).list),
		object.Handle(Executables, (*central).executables),
		object.HandleLater(Clashes, (*central).clashes),
		handleRelease(d, c.releaseStored))
	if err != nil {
		return nil, err
	}
	return d.exe.Add(centralName, kind, c)
}

func (c *central) join(ctx context.Context, who Member) (none struct{}, err error) {
	l := core.LinkOf(ctx)
	switch {
	case !c.open:
		return none, fault.Errorf(object.ErrDenied, "%s is not a central directory: start it with --central", c.d.exe.Name())
	case l != nil && !strings.EqualFold(l.Peer(), string(who.Executable)):
		return none, fault.Errorf(object.ErrDenied, "only the Bond executable %.80s itself can join under that name", who.Executable)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.members[fold.Case(who.Executable)]; old != nil {
		isHost := old.link == nil
		isUp := isHost || old.link.Context().Err() == nil
		isAnotherRun := old.Incarnation != who.Incarnation
		if isUp && isAnotherRun || isHost && l != nil {
			return none, fault.Errorf(object.ErrNameTaken, "an executable named %s is already in the directory", old.Executable)
		}
		c.dropLocked(old)
	}
	m := &member{Member: who, link: l, names: map[string]struct{}{}, memberStore: newMemberStore()}
	c.members[fold.Case(who.Executable)] = m
	if l != nil {
		m.URLs = seenFrom(l.Host(), who.URLs)
		drop := func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.dropLocked(m)
		}
		m.expiry = time.AfterFunc(lease, drop)
		m.unhook = context.AfterFunc(l.Context(), drop)
	}
	return none, nil
}

// seenFrom puts the host that a member came from in place of 0.0.0.0.
func seenFrom(host string, urls []string) (reachable []string) {
	for _, url := range urls[:min(len(urls), 16)] {
		a, err := transport.Parse(url)
		if ip, _ := netip.ParseAddr(a.Host); ip.IsUnspecified() && host != "" {
			a.Host = host
		}
		if err == nil {
			reachable = append(reachable, a.Nameless().String())
		}
	}
	return reachable
}

func (c *central) dropLocked(m *member) {
	if c.members[fold.Case(m.Executable)] != m {
		return
	}
	delete(c.members, fold.Case(m.Executable))
	for key := range m.names {
		c.release(m, key)
	}
	if m.link != nil {
		m.expiry.Stop()
		m.unhook()
	}
}

// sender returns the member whose message is being handled. The mutex is held.
func (c *central) sender(ctx context.Context) (*member, error) {
	l := core.LinkOf(ctx)
	name := c.d.exe.Name()
	if l != nil {
		name = l.Peer()
	}
	m := c.members[fold.Case(name)]
	if m == nil || m.link != l || !m.hasJoined() {
		return nil, errLeaseEnded
	}
	return m, nil
}

func (c *central) update(ctx context.Context, ch changes) (held []Entry, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m, err := c.sender(ctx)
	switch {
	case err != nil:
		return nil, err
	case c.count+len(ch.Claim) > maxClaims:
		return nil, errTooManyNames
	case m.link != nil:
		m.expiry.Reset(lease)
	}
	for _, name := range ch.Release {
		c.release(m, fold.Case(name))
		c.review(m, fold.Case(name))
	}
	var forbidden []kqml.Symbol
	for _, name := range ch.Claim {
		if len(name) > maxName {
			return nil, fault.Errorf(object.ErrBadArgument, "the name %.80s... is too long", name)
		}
		if !m.mayName(name) {
			forbidden = append(forbidden, name)
			continue
		}
		first := c.claim(m, name)
		c.review(m, fold.Case(name))
		if first.by != m && c.stored.table.owner(fold.Case(name)) == "" {
			held = append(held, first.entry())
		}
	}
	if len(forbidden) > 0 {
		c.d.exe.Logger().Warn("a member may not take these names; they are reached only with its own added", "member", m.Executable, "names", forbidden[:min(len(forbidden), 10)])
	}
	return held, nil
}

// claim puts m in line for a name, and returns the owner.
func (c *central) claim(m *member, name kqml.Symbol) *claim {
	name = detach(name)
	key := fold.Case(name)
	first := c.claims[key]
	if _, inLine := m.names[key]; inLine {
		return first
	}
	m.names[key] = struct{}{}
	c.count++
	if first == nil {
		c.claims[key] = &claim{name: name, by: m}
		return c.claims[key]
	}
	last := first
	for last.next != nil {
		last = last.next
	}
	last.next = &claim{name: name, by: m}
	return first
}

func (c *central) release(m *member, key string) {
	if _, inLine := m.names[key]; !inLine {
		return
	}
	delete(m.names, key)
	c.count--
	first := c.claims[key]
	place := &first
	for (*place).by != m {
		place = &(*place).next
	}
	*place = (*place).next
	if first == nil {
		delete(c.claims, key)
	} else {
		c.claims[key] = first
		c.reviewAll(key) // The next in line may have been told to yield.
	}
}

func (c *central) currentMembers() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.members), func(a, b *member) int {
		return cmp.Compare(fold.Case(a.Executable), fold.Case(b.Executable))
	})
}

func (c *central) executables(context.Context, struct{}) (all []Member, _ error) {
	for _, m := range c.currentMembers() {
		listed := m.Member
		listed.Central = c.open && m.link == nil
		all = append(all, listed)
	}
	return all, nil
}
