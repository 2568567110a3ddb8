package directory

import (
	"context"

	"github.com/bondkqml/bond/directory/internal/scatter"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
)

// This file works out what each member must hear about stored names. A member collects that as
// the answer to its next report, which it sends with each renewal, or sooner if it is prompted.
// Apart from callCatchUp, these methods are called with the central directory's mutex held.

// A memberStore is what the central directory knows of a member's store. Its keys are folded names.
type memberStore struct {
	listed    bool // It has reported all its names since it joined.
	storeless bool // It has said that it has no data directory.

	// families has those that it hosts, by folded name.
	families map[string]hostedFamily

	lost        map[string]kqml.Symbol // lost has the owner of each name that the member must yield.
	news        map[string]struct{}    // news has the names for which it has yet to hear what lost says.
	unconfirmed map[string]struct{}    // unconfirmed has the names that it is to report again.
	// forwarded has the names that it forwards to an object which is not the owner.
	forwarded     map[string]struct{}
	storesVersion int // storesVersion is that of the last list of stores that it was given.

	reporting bool // Its report is being applied, so it needs no prompt.
	prompting bool
}

func newMemberStore() memberStore {
	return memberStore{
		lost:        map[string]kqml.Symbol{},
		news:        map[string]struct{}{},
		unconfirmed: map[string]struct{}{},
		forwarded:   map[string]struct{}{},
	}
}

// reviewAll reviews every member that has something under a name.
func (c *central) reviewAll(key string) {
	for _, executable := range c.stored.table.holders(key) {
		if m := c.members[fold.Case(executable)]; m != nil {
			c.review(m, key)
		}
	}
	for cl := c.claims[key]; cl != nil; cl = cl.next {
		c.review(cl.by, key)
	}
}

// review decides whether m must yield a name. It must if it has something of that name, and
// another executable's stored object, or object of a family, owns it.
func (c *central) review(m *member, key string) {
	owner := c.stored.table.owner(key)
	if first := c.claims[key]; owner == "" && first != nil && c.stored.table.knowsFamily(storednames.FamilyOf(key)) {
		owner = first.by.Executable
	}
	_, claims := m.names[key]
	_, forwards := m.forwarded[key]
	wants := claims || forwards || c.stored.table.holds(key, m.Executable)
	if !wants || fold.Case(owner) == fold.Case(m.Executable) {
		owner = ""
	}
	if owner == m.lost[key] {
		return
	}
	key = string(detach(kqml.Symbol(key)))
	if owner == "" {
		delete(m.lost, key)
	} else {
		m.lost[key] = owner
	}
	m.news[key] = struct{}{}
	c.prompt(m)
}

// askToConfirm has an executable report a name that the table may have for it in error. One that
// is down will list its names anyway.
func (c *central) askToConfirm(executable kqml.Symbol, key string) {
	if m := c.members[fold.Case(executable)]; m != nil {
		m.unconfirmed[key] = struct{}{}
		c.prompt(m)
	}
}

// announceStores prompts every member if the executables in the table have changed. Without a
// file, it is the members that remember them for the central directory's next run.
func (c *central) announceStores(versionBefore int) {
	if c.stored.file != nil || c.stored.table.storesVersion == versionBefore {
		return
	}
	for _, m := range c.members {
		c.prompt(m)
	}
}

func (c *central) hasNews(m *member) bool {
	return len(m.news)+len(m.unconfirmed) > 0 || c.owesStores(m)
}

func (c *central) owesStores(m *member) bool {
	return c.stored.file == nil && m.storesVersion != c.stored.table.storesVersion
}

func (c *central) takeNews(m *member) (news storeNews) {
	for key := range m.news {
		if len(news.Standings) == claimBatch {
			break
		}
		news.Standings = append(news.Standings, ownership{Name: kqml.Symbol(key), Owner: m.lost[key]})
		delete(m.news, key)
	}
	for key := range m.unconfirmed {
		if len(news.Confirm) == claimBatch {
			break
		}
		news.Confirm = append(news.Confirm, kqml.Symbol(key))
		delete(m.unconfirmed, key)
	}
	if c.owesStores(m) {
		news.Stores = &storeList{Executables: c.stored.table.executables()}
		m.storesVersion = c.stored.table.storesVersion
	}
	news.More = c.hasNews(m)
	return news
}

// prompt has m report soon. At most one goroutine does so for each member.
func (c *central) prompt(m *member) {
	if m.reporting || m.prompting || !m.hasJoined() {
		return
	}
	m.prompting = true
	c.d.exe.Go(func(ctx context.Context) {
		for again := true; again; {
			asking, cancel := context.WithTimeout(ctx, scatter.Timeout)
			answered := c.callCatchUp(asking, m)
			cancel()
			c.mu.Lock()
			again = answered && c.hasNews(m) && c.members[fold.Case(m.Executable)] == m
			m.prompting = again
			c.mu.Unlock()
		}
	})
}

// callCatchUp has m send its changes and collect its news, and reports whether it did.
func (c *central) callCatchUp(ctx context.Context, m *member) bool {
	var err error
	if m.link == nil {
		_, err = c.d.catchUp(ctx, struct{}{})
	} else {
		_, err = catchUp.Call(ctx, inside.ShadowOn(m.link, Name), struct{}{})
	}
	return err == nil
}
