package directory

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/storednames"
)

// maxWarnings is how many yielded names are logged, as a copied store may have millions.
const maxWarnings = 10

// yields holds the names here that another executable's stored object owns. What has such a name
// here is reached only as name@executable. Its keys are folded names.
type yields struct {
	// unsaved is what the store has yet to record. It belongs to the reporter's goroutine.
	unsaved map[string]string
	failing bool

	mu     sync.Mutex
	tenant names.Tenant
	owners map[string]string
}

func (y *yields) setTenant(t names.Tenant) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.tenant = t
	y.owners = map[string]string{}
	y.unsaved = map[string]string{}
}

// load yields what was yielded when the executable last ran.
func (y *yields) load(store storednames.Store) error {
	owners, err := store.Yielded()
	for key, owner := range owners {
		y.set(key, owner)
	}
	return err
}

// owner returns "" unless the name is yielded.
func (y *yields) owner(key string) string {
	y.mu.Lock()
	defer y.mu.Unlock()
	return y.owners[key]
}

func (y *yields) names() []string {
	y.mu.Lock()
	defer y.mu.Unlock()
	return slices.Collect(maps.Keys(y.owners))
}

// set takes a name back if the owner is empty. It returns how many names are yielded.
func (y *yields) set(key, owner string) int {
	y.mu.Lock()
	defer y.mu.Unlock()
	if owner == "" {
		delete(y.owners, key)
	} else {
		y.owners[key] = owner
	}
	y.tenant.Yield(key, owner != "")
	return len(y.owners)
}

// apply follows the central directory's word, and has the store remember it. The store may be nil.
func (y *yields) apply(ownerships []ownership, store storednames.Store, log *slog.Logger) {
	for _, s := range ownerships {
		key := fold.Case(detach(s.Name))
		owner := string(detach(s.Owner))
		if y.set(key, owner) <= maxWarnings && owner != "" {
			log.Warn("a stored object elsewhere has this name; add this executable's name to reach the one here", "name", key, "owner", owner)
		}
		if store != nil && (owner == "" || lookup(store, key).State != storednames.Absent) {
			y.unsaved[key] = owner
		}
	}
	if len(y.unsaved) == 0 {
		return
	}
	err := store.SetYielded(y.unsaved)
	if err == nil {
		clear(y.unsaved)
	} else if !y.failing {
		log.Error("cannot record which stored names belong to other executables; will keep trying", "error", err)
	}
	y.failing = err != nil
}
