package object

import (
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/internal/lean"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/kqml"
)

const maxName = 255

// names is the local directory. All keys are folded.
type names struct {
	version atomic.Uint64 // changes whenever a name comes to mean another link, or none

	// These are for a cluster.
	heldUntil atomic.Int64  // by the executable's clock; 0 for ever
	yields    atomic.Uint32 // changes with yielded
	claimant  atomic.Pointer[transport.Claimant]

	mu        sync.RWMutex
	objects   lean.Map[string, *Object]
	agents    lean.Map[string, *Link]
	peers     map[string][]*Link // the oldest first
	tokens    map[string]*Link   // for return addresses
	yielded   map[string]bool    // names that belong to another executable
	directory Directory
}

// Add hosts an object. The state is a pointer to a struct that the kind's
// handlers take, or nil if they take none. From now on it belongs to the
// object: touch it only in handlers and in [Object.Do].
//
// A name is an ASCII letter, then letters, digits and punctuation such as - _
// and the dot. Case is ignored.
func (e *Executable) Add(name string, kind *Kind, state any) (*Object, error) {
	if err := checkName("an object", name); err != nil {
		return nil, err
	}
	o, err := e.newObject(name, kind, state)
	if err != nil {
		return nil, err
	}
	defer runtime.KeepAlive(e.recall(name)) // for checkFree to see
	e.names.mu.Lock()
	defer e.names.mu.Unlock()
	if err := e.checkFree(name); err != nil {
		return nil, err
	}
	if kind.routes && strings.EqualFold(name, facilitatorName) {
		e.facilitator.Store(o)
	}
	e.list(o)
	return o, nil
}

func (e *Executable) checkFree(name string) error {
	switch key, shell := fold(name), e.shells.get(name); {
	case e.closing.Load():
		return e.closedError()
	case e.names.objects.Get(key) != nil:
		return ErrNameTaken.errorf("%s already has an object named %s", e.name, name)
	case shell != nil && shell.keeping().Exists():
		return ErrNameTaken.errorf("%s already has a stored object named %s", e.name, name)
	case e.names.agents.Get(key) != nil:
		return ErrNameTaken.errorf("%s already has an agent named %s", e.name, name)
	}
	return nil
}

func (e *Executable) forget(o *Object) {
	e.names.mu.Lock()
	defer e.names.mu.Unlock()
	e.facilitator.CompareAndSwap(o, nil)
	if e.unlist(o); o.stored {
		e.shells.remove(fold(o.name), weak.Make(o))
	}
}

func (n *names) announce(name string, present bool) {
	if n.directory != nil {
		n.directory.NameChanged(name, present)
	}
}

// splitName splits name@executable. The name itself may hold an @ if it is a
// return address.
func splitName(full string) (name, host string) {
	if i := strings.LastIndexByte(full, '@'); i >= 0 {
		return full[:i], full[i+1:]
	}
	return full, ""
}

// isHere reports whether the host part of a name leaves room for e.
func (e *Executable) isHere(host string) bool { return host == "" || strings.EqualFold(host, e.name) }

// lookup returns the object that name or name@executable means here, or nil.
func (e *Executable) lookup(full string) *Object {
	name, host := splitName(full)
	if !e.isHere(host) {
		return nil
	}
	key := fold(name)
	e.names.mu.RLock()
	o, agent := e.names.objects.Get(key), e.names.agents.Get(key)
	isReturnAddress := o == nil && host != "" && e.names.tokens[key[strings.LastIndexByte(key, '~')+1:]] != nil
	yielded := host == "" && e.names.yielded[key]
	e.names.mu.RUnlock()
	switch {
	case yielded:
		return nil
	case o != nil || agent != nil || isReturnAddress:
		return o
	case strings.EqualFold(name, e.name):
		return e.procedures
	}
	return e.recall(name)
}

// locateHere returns the route to an object or registered agent here, or nil.
func (e *Executable) locateHere(full string) *route {
	name, host := splitName(full)
	yields := e.names.yields.Load()
	if o := e.lookup(full); o != nil && !o.gone() {
		return &route{object: o, bare: host == "", yields: yields}
	}
	e.names.mu.RLock()
	defer e.names.mu.RUnlock()
	if l := e.names.agent(name, host); l != nil && e.isHere(host) {
		r := l.route(name)
		r.bare, r.yields = host == "", yields
		return r
	}
	return nil
}

func (n *names) agent(name, host string) *Link {
	if key := fold(name); host != "" || !n.yielded[key] {
		return n.agents.Get(key)
	}
	return nil
}

// pinned returns a name that means what is here, even if that has been yielded.
func (e *Executable) pinned(name string) string {
	if e.names.yields.Load() == 0 || strings.Contains(name, "@") {
		return name
	}
	return name + "@" + e.name
}

// Local returns a shadow of the object or registered agent that has the name
// here, or nil. Unlike [Executable.Find] it asks nobody else.
func (e *Executable) Local(name string) *Shadow {
	if r := e.locateHere(e.pinned(name)); r != nil {
		r.bare = false
		return e.shadowByName(name, r)
	}
	return nil
}

// Object returns the object that has the name here, active or passive, or nil.
func (e *Executable) Object(name string) *Object {
	if o := e.lookup(e.pinned(name)); o != e.procedures {
		return o
	}
	return nil
}

// Objects yields the active objects here, in no order, apart from [Unlisted] ones.
func (e *Executable) Objects() iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		for _, o := range e.currentObjects() {
			if !o.class.kind.unlisted && !yield(o) {
				return
			}
		}
	}
}

func (e *Executable) currentObjects() []*Object {
	e.names.mu.RLock()
	defer e.names.mu.RUnlock()
	return e.names.objects.Values()
}

// Peer returns a link to the Bond executable with that name, or nil.
func (e *Executable) Peer(name string) *Link {
	e.names.mu.RLock()
	defer e.names.mu.RUnlock()
	return e.names.peer(name)
}

func (n *names) peer(name string) *Link {
	if links := n.peers[fold(name)]; len(links) > 0 {
		return links[0]
	}
	return nil
}

func (n *names) addPeer(l *Link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if key := fold(l.Peer()); !l.broken.Load() {
		n.peers = with(n.peers, key, append(n.peers[key], l))
		n.version.Add(1)
	}
}

// Register gives the agent at the other end a name, which may be any word
// without an @, until the link breaks. Messages to that name then go down the
// link. Its oldest name becomes, in upper case, the :sender of its messages
// that have none. Registering a name that the link holds does nothing.
func (l *Link) Register(name string) error {
	e := l.exe
	if kqml.Word(name).Kind() != kqml.KindWord || strings.Contains(name, "@") || len(name) > maxName {
		return ErrBadArgument.errorf("%q cannot name an agent: use a word without @, of %d bytes at most", clip(name, 80), maxName)
	}
	if err := l.MayName(name); err != nil {
		return err
	}
	name = strings.Clone(name)
	defer runtime.KeepAlive(e.recall(name)) // for checkFree to see
	e.names.mu.Lock()
	defer e.names.mu.Unlock()
	switch {
	case e.names.agents.Get(fold(name)) == l:
		return nil
	case l.broken.Load():
		return l.brokenError()
	case len(l.names) >= e.limits.Subscriptions:
		l.noteRefusal()
		return ErrLimit.errorf("too many names: the limit for one link is %d", e.limits.Subscriptions)
	}
	if err := e.checkFree(name); err != nil {
		return err
	}
	if !e.memory.reserve(nameCost) {
		l.noteRefusal()
		return e.memory.refusal()
	}
	e.names.agents.Set(fold(name), l)
	l.setNames(append(l.names, name))
	e.names.announce(name, true)
	return nil
}

// nameCost is roughly the memory that a registered name holds.
const nameCost = 2 * maxName

// Unregister frees one of the link's names, and reports whether it had it.
func (l *Link) Unregister(name string) bool {
	n := &l.exe.names
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(l.names, func(held string) bool { return fold(held) == fold(name) })
	if i >= 0 {
		l.free(l.names[i])
		l.setNames(slices.Delete(l.names, i, i+1))
		l.misses.Add(1) // shadows look again
	}
	return i >= 0
}

func (l *Link) free(name string) {
	l.exe.names.agents.Delete(fold(name))
	l.exe.memory.release(nameCost)
	l.exe.names.announce(name, false)
}

func (l *Link) setNames(names []string) {
	l.exe.names.version.Add(1)
	if l.names = names; len(names) == 0 {
		l.signature.Store(nil)
	} else {
		l.signature.Store(new(kqml.Word(strings.ToUpper(names[0]))))
	}
}

// Names returns the link's registered names, oldest first.
func (l *Link) Names() []string {
	l.exe.names.mu.RLock()
	defer l.exe.names.mu.RUnlock()
	return slices.Clone(l.names)
}

// freeNames is called once the link is marked as broken.
func (l *Link) freeNames() {
	n := &l.exe.names
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, name := range l.names {
		l.free(name)
	}
	l.names = nil
	delete(n.tokens, l.token)
	key := fold(l.Peer())
	if links := slices.DeleteFunc(n.peers[key], func(other *Link) bool { return other == l }); len(links) > 0 {
		n.peers[key] = links
	} else {
		delete(n.peers, key)
	}
	n.version.Add(1)
}

func fold(name string) string { return strings.ToLower(name) }

func checkName(what, name string) error {
	if !fields.IsName(name) || len(name) > maxName {
		return fmt.Errorf("%q cannot name %s: %s, %d at most", clip(name, 80), what, fields.NameRule, maxName)
	}
	return nil
}
