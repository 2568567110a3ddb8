package names

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
)

// This file has the names by which a link is reached.

// A Holder has the names of one link. Set Link before it is used. The table's mutex guards the rest.
type Holder[L any] struct {
	Link L

	names     []string // The oldest is first.
	peer      string   // This is folded.
	token     string
	released  bool
	signature atomic.Pointer[kqml.Value]
}

func (h *Holder[L]) linkOrNone() (none L) {
	if h == nil {
		return none
	}
	return h.Link
}

// Signature returns the link's oldest name in upper case, or nil if it has never had one or has
// unregistered them all. That is the :sender of its messages that have none.
func (h *Holder[L]) Signature() *kqml.Value { return h.signature.Load() }

// Register gives h's agent a name, unless it has it already or the claim fails. The claim is also
// told how many names h has, and must refuse once h's link is broken.
func (t *Table[O, L]) Register(h *Holder[L], name string, claim func(now Meaning[O, L], held int) error) error {
	key := fold.Case(name)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.agents.Get(key) == h {
		return nil
	}
	if err := claim(t.meaningOf(key), len(h.names)); err != nil {
		return err
	}
	t.agents.Set(key, h)
	t.setNames(h, append(h.names, name))
	t.listener.AgentChanged(name, true)
	return nil
}

// Unregister frees one of h's names, and reports whether h had it.
func (t *Table[O, L]) Unregister(h *Holder[L], name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(h.names, func(held string) bool { return fold.Case(held) == fold.Case(name) })
	if i < 0 {
		return false
	}
	t.free(h.names[i])
	t.setNames(h, slices.Delete(h.names, i, i+1))
	return true
}

func (t *Table[O, L]) free(name string) {
	t.agents.Delete(fold.Case(name))
	t.listener.AgentChanged(name, false)
}

func (t *Table[O, L]) setNames(h *Holder[L], names []string) {
	t.version.Add(1)
	h.names = names
	if len(names) == 0 {
		h.signature.Store(nil)
		return
	}
	signature := kqml.Word(strings.ToUpper(names[0]))
	h.signature.Store(&signature)
}

// NamesOf returns those that h has registered, oldest first.
func (t *Table[O, L]) NamesOf(h *Holder[L]) []string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Clone(h.names)
}

// AddPeer says that h's link leads to the Bond executable of that name.
func (t *Table[O, L]) AddPeer(h *Holder[L], executable string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h.released {
		return
	}
	h.peer = fold.Case(executable)
	t.peers[h.peer] = append(t.peers[h.peer], h)
	t.version.Add(1)
}

// Peer returns the oldest link to that executable for which accept holds, or none. A nil accept
// takes any. It is called under the mutex.
func (t *Table[O, L]) Peer(executable string, accept func(L) bool) (none L) {
	key := fold.Case(executable)
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, h := range t.peers[key] {
		if accept == nil || accept(h.Link) {
			return h.Link
		}
	}
	return none
}

// Token returns a name for h's link in return addresses. Nobody can guess it, because a client
// must get nothing that it did not ask for.
func (t *Table[O, L]) Token(h *Holder[L]) string {
	t.mu.RLock()
	token := h.token
	t.mu.RUnlock()
	if token != "" {
		return token
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if h.token == "" {
		h.token = fold.Case(rand.Text()[:12])
		if !h.released {
			t.tokens[h.token] = h
		}
	}
	return h.token
}

// ByToken returns the link that has the token, or none.
func (t *Table[O, L]) ByToken(token string) L {
	key := fold.Case(token)
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.tokens[key].linkOrNone()
}

// Release frees all the names of a link that has broken.
func (t *Table[O, L]) Release(h *Holder[L]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h.released = true
	for _, name := range h.names {
		t.free(name)
	}
	h.names = nil
	delete(t.tokens, h.token)
	others := slices.DeleteFunc(t.peers[h.peer], func(other *Holder[L]) bool { return other == h })
	if len(others) == 0 {
		delete(t.peers, h.peer)
	} else {
		t.peers[h.peer] = others
	}
	t.version.Add(1)
}
