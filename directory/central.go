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

	"github.com/bondkqml/bond/internal/transport"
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
	open   bool // others may join
	broker broker

	mu      sync.Mutex // as leases and links end outside handlers
	members map[string]*member
	claims  map[string]*claim // by folded name
	count   int
}

type member struct {
	Member
	link   *object.Link // nil for this executable
	names  map[string]struct{}
	expiry *time.Timer
	unhook func() bool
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
	c.broker.init(config.Policies, c.offers)
	c.members[fold(d.self.Executable)] = &member{Member: d.self}
	kind, err := object.NewKind("central-directory", object.Unlisted(),
		object.Handle(join, (*central).join), object.Handle(update, (*central).update),
		object.HandleLater(Find, (*central).find), object.HandleLater(List, (*central).list),
		object.Handle(Executables, (*central).executables))
	if err != nil {
		return nil, err
	}
	return d.exe.Add(centralName, kind, c)
}

func (c *central) join(ctx context.Context, who Member) (none struct{}, err error) {
	l := object.LinkOf(ctx)
	switch {
	case !c.open:
		return none, object.ErrDenied.Errorf("%s is not a central directory: start it with --central", c.d.exe.Name())
	case l != nil && !strings.EqualFold(l.Peer(), string(who.Executable)):
		return none, object.ErrDenied.Errorf("only the Bond executable %.80s itself can join under that name", who.Executable)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.members[fold(who.Executable)]; old != nil {
		if old.Incarnation != who.Incarnation && (old.link == nil || old.link.Context().Err() == nil) || old.link == nil && l != nil {
			return none, object.ErrNameTaken.Errorf("an executable named %s is already in the directory", old.Executable)
		}
		c.dropLocked(old)
	}
	m := &member{Member: who, link: l, names: map[string]struct{}{}}
	c.members[fold(who.Executable)] = m
	if l != nil {
		m.URLs = seenFrom(l.Host(), who.URLs)
		drop := func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.dropLocked(m)
		}
		m.expiry, m.unhook = time.AfterFunc(lease, drop), context.AfterFunc(l.Context(), drop)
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
	if c.members[fold(m.Executable)] != m {
		return
	}
	delete(c.members, fold(m.Executable))
	for key := range m.names {
		c.release(m, key)
	}
	if m.link != nil {
		m.expiry.Stop()
		m.unhook()
	}
}

func (c *central) update(ctx context.Context, ch changes) (held []Entry, err error) {
	l, name := object.LinkOf(ctx), c.d.exe.Name()
	if l != nil {
		name = l.Peer()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.members[fold(name)]
	switch {
	case m == nil || m.link != l || m.names == nil:
		return nil, errNotJoined.Errorf("the lease has run out: join again")
	case c.count+len(ch.Claim) > maxClaims:
		return nil, object.ErrLimit.Errorf("too many names: the directory's limit is %d", maxClaims)
	case l != nil:
		m.expiry.Reset(lease)
	}
	for _, name := range ch.Release {
		c.release(m, fold(name))
	}
	var forbidden []kqml.Symbol
	for _, name := range ch.Claim {
		if len(name) > 255 {
			return nil, object.ErrBadArgument.Errorf("the name %.80s... is too long", name)
		}
		if l != nil && l.MayName(string(name)) != nil {
			forbidden = append(forbidden, name)
		} else if owner := c.claim(m, name); owner.by != m {
			held = append(held, owner.entry())
		}
	}
	if len(forbidden) > 0 {
		c.d.exe.Logger().Warn("a member may not take these names; they are reached only with its own added", "member", name, "names", forbidden[:min(len(forbidden), 10)])
	}
	return held, nil
}

// claim puts m in line for a name, and returns the owner.
func (c *central) claim(m *member, name kqml.Symbol) *claim {
	name = kqml.Symbol(strings.Clone(string(name)))
	key := fold(name)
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
	if *place = (*place).next; first == nil {
		delete(c.claims, key)
	} else {
		c.claims[key] = first
	}
}

func (c *central) currentMembers() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.members), func(a, b *member) int { return cmp.Compare(fold(a.Executable), fold(b.Executable)) })
}

func (c *central) executables(context.Context, struct{}) (all []Member, _ error) {
	for _, m := range c.currentMembers() {
		all = append(all, m.Member)
	}
	return all, nil
}
