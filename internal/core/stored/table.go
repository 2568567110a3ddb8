package stored

import (
	"runtime"
	"sync"
	"weak"

	"github.com/bondkqml/bond/internal/base/fold"
)

// A Table holds the stored objects that are in memory, active or not. The zero value is ready to use.
//
// A passive object is no more than a name, a queue and a blank state. The table holds it weakly, so
// it lasts just as long as a shadow, a link or a queued message refers to it. There is thus never
// more than one queue for a name, and passivation cannot lose or reorder a message.
//
// The garbage collector's clean-ups refer to the table, so allocate it by itself. As a field, it
// would keep its holder alive.
type Table[O any] struct {
	mu     sync.Mutex
	byName map[string]weak.Pointer[O]
}

// Add lists o under the name.
func (t *Table[O]) Add(name string, o *O) {
	key := fold.Case(name)
	pointer := weak.Make(o)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName == nil {
		t.byName = map[string]weak.Pointer[O]{}
	}
	t.byName[key] = pointer
	runtime.AddCleanup(o, func(key string) { t.remove(key, pointer) }, key)
}

// Remove frees the name if it is o's.
func (t *Table[O]) Remove(name string, o *O) { t.remove(fold.Case(name), weak.Make(o)) }

func (t *Table[O]) remove(key string, pointer weak.Pointer[O]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName[key] == pointer {
		delete(t.byName, key)
	}
}

// Get returns the object with that name, or nil.
func (t *Table[O]) Get(name string) *O {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byName[fold.Case(name)].Value()
}
