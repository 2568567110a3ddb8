package cluster

import (
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
)

// This file keeps track of the names that the executable has had to yield to another.

// maxRetries bounds the yielded names that one review claims again.
const maxRetries = 1000

// tryAgain has a name claimed again, if it has been yielded.
func (t *claims) tryAgain(name string) {
	if t.isYielded(name) {
		t.amend(name, func(*change) {})
	}
}

// review has the yielded names claimed again.
func (t *claims) review() {
	for _, name := range t.yieldedNames(maxRetries) {
		t.tryAgain(name)
	}
}

// yieldedNames returns the yielded names in order. If there are more than limit, it picks some at
// random.
func (t *claims) yieldedNames(limit int) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name := range t.yielded {
		if len(names) == limit {
			break
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// yieldedTo returns the zero rival unless the name has been yielded.
func (t *claims) yieldedTo(name string) rival {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.yielded[fold.Case(name)]
}

func (t *claims) isYielded(name string) bool { return t.yieldedTo(name).exists() }

// yield records whose a name is, or with the zero rival that it is nobody else's. It returns how
// many names are yielded.
func (t *claims) yield(name string, to rival) int {
	key := fold.Case(name)
	if t.isYielded(key) != to.exists() {
		t.c.tenant.Yield(key, to.exists())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if to.exists() {
		t.yielded[key] = to
	} else {
		delete(t.yielded, key)
	}
	return len(t.yielded)
}
