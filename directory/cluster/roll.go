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

	"github.com/bondkqml/bond/internal/blocking"
)

const memberKeys = "member.*"

func memberKey(h holder) string { return fmt.Sprint("member.", h.Term) }

// A listing is a member's record. Unlike its lease it seldom changes, so all can watch it.
type listing struct {
	holder
	Patterns []string `kqml:",omitempty"` // of its facilitator
	Left     bool     `kqml:",omitempty"` // and has stored objects for others to take over
}

// A roll is the list of members, kept current by a watch.
type roll struct {
	c *Cluster

	mu      sync.Mutex
	members map[string]listing // by key
	applied uint64             // the latest revision that has been acted on
	changed blocking.Signal
	restart context.CancelFunc
}

func (r *roll) follow(ctx context.Context) {
	for pause := time.Duration(0); blocking.Sleep(ctx, pause) == nil; pause = 100 * time.Millisecond {
		watching, restart := context.WithCancel(ctx)
		r.mu.Lock()
		r.restart = restart
		r.mu.Unlock()
		first := map[string]cell{}
		_ = r.c.names.watch(watching, []string{memberKeys}, func(key string, c cell) bool { // it is tried again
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
	}
}

// take notes some records, or all.
func (r *roll) take(cells map[string]cell, all bool) {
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
			r.members[key], news = l, append(news, l)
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
	r.applied = max(r.applied, latest)
	r.changed.Raise()
}

// reload is for a watch that may have lost its server, which it would take 10 s to notice.
func (r *roll) reload() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.restart != nil {
		r.restart()
	}
}

// catchUp returns once the roll has every change that was made before the call.
func (r *roll) catchUp(ctx context.Context) error {
	return r.c.insist(ctx, func(ctx context.Context) error {
		latest, err := r.c.names.read(ctx, memberKeys)
		for err == nil {
			r.mu.Lock()
			behind, changed := r.applied < latest.revision, r.changed.Next()
			r.mu.Unlock()
			if !behind {
				return nil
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
func (r *roll) all() []listing {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.members), func(a, b listing) int { return cmp.Compare(a.Term, b.Term) })
}

// present returns the latest listing of each executable that has not left, by folded name.
func (r *roll) present() map[string]listing {
	r.mu.Lock()
	defer r.mu.Unlock()
	byName := make(map[string]listing, len(r.members))
	for _, l := range r.members {
		if name := fold(l.Executable); !l.Left && l.Term > byName[name].Term {
			byName[name] = l
		}
	}
	return byName
}

// named is present for one executable.
func (r *roll) named(name string) (latest listing, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.members {
		if !l.Left && l.Term > latest.Term && strings.EqualFold(string(l.Executable), name) {
			latest, found = l, true
		}
	}
	return latest, found
}

func (r *roll) has(h holder) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.members[memberKey(h)]
	return l.holder == h && !l.Left
}
