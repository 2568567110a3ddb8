// Package names says what a name means in one executable: an object, an agent that has registered
// it, a Bond executable at the other end of a link, or a return address. Case never matters.
//
// It knows nothing of objects or links. Those are its type parameters O and L, which are pointers,
// so that the zero value means none.
package names

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/lean"
	"github.com/bondkqml/bond/internal/syntax/fields"
)

// A Listener is told of changes in the order in which they are made. It is called under the table's
// mutex, so it must neither block nor use the table.
type Listener[O any] interface {
	ObjectChanged(o O, present bool)
	AgentChanged(name string, present bool)
}

// A Table is safe for concurrent use.
type Table[O, L comparable] struct {
	executable string
	lease      lease
	listener   Listener[O]
	version    atomic.Uint64
	yields     atomic.Uint32

	mu      sync.RWMutex // All keys are folded.
	objects lean.Map[string, O]
	agents  lean.Map[string, *Holder[L]]
	peers   map[string][]*Holder[L] // The oldest link is first.
	tokens  map[string]*Holder[L]
	yielded map[string]bool
}

// NewTable returns an empty one for the named executable.
func NewTable[O, L comparable](executable string, listener Listener[O]) *Table[O, L] {
	return &Table[O, L]{
		executable: executable,
		lease:      lease{started: time.Now()},
		listener:   listener,
		peers:      map[string][]*Holder[L]{},
		tokens:     map[string]*Holder[L]{},
		yielded:    map[string]bool{},
	}
}

// Version changes whenever a name comes to mean another link, or none.
func (t *Table[O, L]) Version() uint64 { return t.version.Load() }

// Split splits name@executable. The name itself may hold an @ if it is a return address.
func Split(full string) (name, executable string) {
	if i := strings.LastIndexByte(full, '@'); i >= 0 {
		return full[:i], full[i+1:]
	}
	return full, ""
}

// Executable returns the name of the executable whose table it is.
func (t *Table[O, L]) Executable() string { return t.executable }

// IsHere reports whether the executable part of a name, which may be empty, means this one.
func (t *Table[O, L]) IsHere(executable string) bool {
	return executable == "" || strings.EqualFold(executable, t.executable)
}

// Shorten drops the executable from a name, if it is this one.
func (t *Table[O, L]) Shorten(full string) string {
	if name, executable := Split(full); t.IsHere(executable) {
		return name
	}
	return full
}

const (
	// MaxLength bounds a name, in bytes.
	MaxLength = 255

	// MaxObjectLength is more, as the name of a family's object holds an id, whose bytes may each take three.
	MaxObjectLength = 1000
)

// IsValidObject reports whether the name may be given to an object.
func IsValidObject(name string) bool { return fields.IsName(name) && len(name) <= MaxObjectLength }

// CheckObject explains why it may not.
func CheckObject(name string) error {
	if !IsValidObject(name) {
		return invalid("an object", name, MaxObjectLength)
	}
	return nil
}

func invalid(what, name string, limit int) error {
	return fmt.Errorf("%q cannot name %s: %s, %d at most", clip.Text(name, 80), what, fields.NameRule, limit)
}

// IsValid reports whether the name may be given to an executable or a declaration.
func IsValid(name string) bool { return fields.IsName(name) && len(name) <= MaxLength }

// Check explains why a name is not valid for something, such as "a kind".
func Check(what, name string) error {
	if !IsValid(name) {
		return invalid(what, name, MaxLength)
	}
	return nil
}

// A Meaning is all that a name stands for at one moment.
type Meaning[O, L any] struct {
	Object  O
	Agent   L
	Yielded bool // The bare name belongs to another executable of the cluster.
}

// Lookup takes a name without an @executable.
func (t *Table[O, L]) Lookup(name string) Meaning[O, L] {
	key := fold.Case(name)
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.meaningOf(key)
}

// Agent returns the link of the agent that name@executable means here, or none. A name that has been
// yielded needs its executable.
func (t *Table[O, L]) Agent(name, executable string) (none L) {
	found := t.Lookup(name)
	if !t.IsHere(executable) || executable == "" && found.Yielded {
		return none
	}
	return found.Agent
}

func (t *Table[O, L]) meaningOf(key string) Meaning[O, L] {
	return Meaning[O, L]{Object: t.objects.Get(key), Agent: t.agents.Get(key).linkOrNone(), Yielded: t.yielded[key]}
}

// A Claim decides whether a name may be taken, given what it means now. It is called under the
// table's mutex, so nothing else can take the name meanwhile. It must not use the table.
type Claim[O, L any] func(Meaning[O, L]) error

// Decide runs a claim for something that the table does not list, such as a passive object.
func (t *Table[O, L]) Decide(name string, claim Claim[O, L]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return claim(t.meaningOf(fold.Case(name)))
}

// AddObject lists o under the name, unless the claim fails.
func (t *Table[O, L]) AddObject(name string, o O, claim Claim[O, L]) error {
	key := fold.Case(name)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := claim(t.meaningOf(key)); err != nil {
		return err
	}
	t.objects.Set(key, o)
	t.listener.ObjectChanged(o, true)
	return nil
}

// RemoveObject frees the name if it is o's. It first calls alongside, unless that is nil, under the
// mutex, so that no claim sees one without the other.
func (t *Table[O, L]) RemoveObject(name string, o O, alongside func()) {
	key := fold.Case(name)
	t.mu.Lock()
	defer t.mu.Unlock()
	if alongside != nil {
		alongside()
	}
	if t.objects.Get(key) == o {
		t.objects.Delete(key)
		t.listener.ObjectChanged(o, false)
	}
}

// CountObjects returns how many are listed.
func (t *Table[O, L]) CountObjects() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.objects.Len()
}

// Objects returns those that are listed, in no order.
func (t *Table[O, L]) Objects() []O {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.objects.Values()
}

// Yield says whether a bare name belongs to another executable of the cluster.
func (t *Table[O, L]) Yield(name string, yielded bool) {
	key := fold.Case(name)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.yielded[key] == yielded:
		return
	case yielded:
		t.yielded[key] = true
	default:
		delete(t.yielded, key)
	}
	t.yields.Add(1)
	t.version.Add(1)
}

// Yields counts the changes that Yield has made.
func (t *Table[O, L]) Yields() uint32 { return t.yields.Load() }
