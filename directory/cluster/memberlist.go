package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
)

const memberKeys = "member.*"

func memberKey(h holder) string { return fmt.Sprint("member.", h.Term) }

// A listing is a member's record. Unlike its lease it seldom changes, so all can watch it.
type listing struct {
	holder
	Patterns []string `kqml:",omitempty"` // These are its facilitator's.
	// Left says that it has gone, and has stored objects for others to take over.
	Left bool `kqml:",omitempty"`
	// Auditing says that it may have stored names which it has yet to reserve.
	Auditing bool `kqml:",omitempty"`
	// Families has the folded names of those that it hosts.
	Families []kqml.Symbol `kqml:",omitempty"`
	// Wakes says that it serves the wakes of objects in JetStream.
	Wakes bool `kqml:",omitempty"`
	// Leaving says that it is closing, and that others can take its objects over in a moment.
	Leaving bool `kqml:",omitempty"`
}

func (l listing) hosts(family string) bool { return slices.Contains(l.Families, kqml.Symbol(family)) }

// A memberList is the list of members, kept current by a watch.
type memberList struct {
	c *Cluster

	mu      sync.Mutex
	members map[string]listing // The keys are those in the bucket.
	applied uint64             // This is the latest revision that has been acted on.
	refusal error              // This is why the server refused the last watch, if it did.
	changed blocking.Signal
	restart context.CancelFunc
}

func (r *memberList) follow(ctx context.Context) {
	for pause := time.Duration(0); blocking.Sleep(ctx, pause) == nil; pause = 100 * time.Millisecond {
		watching, restart := context.WithCancel(ctx)
		r.mu.Lock()
		r.restart = restart
		r.mu.Unlock()
		first := map[string]cell{}
		err := r.c.names.watch(watching, []string{memberKeys}, func(key string, c cell) bool {
			switch {
			case first == nil:
				r.take(map[string]cell{key: c}, false)
			case key != "":
				first[key] = c
			default:
				r.take(first, true)
				first = nil
			}
			return true
		})
		restart()
		r.mu.Lock()
		r.refusal = refusalOf(err)
		r.changed.Raise()
		r.mu.Unlock()
	}
}

// take applies the listings that a watch has brought. With all, they replace the whole list.
func (r *memberList) take(cells map[string]cell, all bool) {
	var news []listing
	var latest uint64
	r.mu.Lock()
	for key := range r.members {
		if _, listed := cells[key]; all && !listed {
			cells[key] = cell{}
		}
	}
	for key, c := range cells {
		var l listing
		if c.value != nil && decode(c.value, &l) == nil {
			r.members[key] = l
			news = append(news, l)
		} else if l, known := r.members[key]; known {
			delete(r.members, key)
			l.Left = true
			news = append(news, l)
		}
		latest = max(latest, c.revision)
	}
	r.mu.Unlock()
	for _, l := range news {
		r.c.notice(l)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if all || latest > r.applied { // A bucket that has been restored has lower revisions.
		r.applied = latest
	}
	r.refusal = nil
	r.changed.Raise()
}

// reload restarts a watch that may have lost its server, which it would take 10 s to notice.
func (r *memberList) reload() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.restart != nil {
		r.restart()
	}
}

// catchUp returns once the member list has every change that was made before the call.
func (r *memberList) catchUp(ctx context.Context) error {
	return r.c.retry(ctx, func(ctx context.Context) error {
		latest, err := r.c.names.read(ctx, memberKeys)
		for err == nil {
			r.mu.Lock()
			behind := r.applied < latest.revision
			changed := r.changed.Next()
			refusal := r.refusal
			r.mu.Unlock()
			if !behind {
				return nil
			}
			if refusal != nil {
				return fmt.Errorf("cannot watch the list of members: %w", refusal)
			}
			select {
			case <-changed:
			case <-ctx.Done():
				if err = ctx.Err(); errors.Is(err, context.DeadlineExceeded) {
					r.reload()
				}
			}
		}
		return err
	})
}

// all returns every listing, the oldest first. Some may be of leases that have ended.
func (r *memberList) all() []listing {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.members), func(a, b listing) int { return cmp.Compare(a.Term, b.Term) })
}

// present returns the latest listing of each executable that has not left, by folded name.
func (r *memberList) present() map[string]listing {
	r.mu.Lock()
	defer r.mu.Unlock()
	byName := make(map[string]listing, len(r.members))
	for _, l := range r.members {
		if name := fold.Case(l.Executable); !l.Left && l.Term > byName[name].Term {
			byName[name] = l
		}
	}
	return byName
}

// named returns the latest listing of one executable, unless that has left.
func (r *memberList) named(name string) (latest listing, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.members {
		if !l.Left && l.Term > latest.Term && strings.EqualFold(string(l.Executable), name) {
			latest = l
			found = true
		}
	}
	return latest, found
}

// auditing returns the other members that may have stored names which they have yet to reserve.
func (r *memberList) auditing() (members []listing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.members {
		if l.Auditing && l.Run != r.c.run {
			members = append(members, l)
		}
	}
	return members
}

func (r *memberList) has(h holder) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.members[memberKey(h)]
	return l.holder == h && !l.Left
}

// matching returns the listings of present that f accepts, in no order.
func (r *memberList) matching(f func(listing) bool) (members []listing) {
	for _, l := range r.present() {
		if f(l) {
			members = append(members, l)
		}
	}
	return members
}

func (r *memberList) hosts(family string) []listing {
	return r.matching(func(l listing) bool { return l.hosts(family) })
}

func (r *memberList) isHosted(family string) bool { return family != "" && len(r.hosts(family)) > 0 }

func (r *memberList) wakers() []listing {
	return r.matching(func(l listing) bool { return l.Wakes })
}

// version changes whenever the list does.
func (r *memberList) version() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.applied
}

// size counts the listings.
func (r *memberList) size() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.members)
}
