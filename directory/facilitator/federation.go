package facilitator

import (
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/seam"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// inletName takes the messages that other facilitators have matched for subscribers here.
const inletName = "facilitator.inlet"

// A federation lets the patterns at each of several facilitators see the messages at all. Package
// cluster has one. Its methods are safe for concurrent use.
type federation struct {
	f       *Facilitator
	changed func()
	reach   func(executable string) *object.Link
	others  map[string][]*subscription // by folded executable; guarded by f.mu
}

// federator is how package cluster reaches [Facilitator.federate].
type federator = seam.Field[func(changed func(), reach func(executable string) *object.Link) (*federation, error)] //nolint:unused // seam.Of reaches it

// federate has changed called, under a lock, when [federation.Patterns] may be different. reach
// returns a link to another executable, or nil; it may wait for a moment.
func (f *Facilitator) federate(changed func(), reach func(executable string) *object.Link) (*federation, error) {
	kind, err := object.NewKind("facilitator", object.Unlisted(), object.Routes((*Facilitator).routeFromAfar))
	if err == nil {
		_, err = f.exe.Add(inletName, kind, f)
	}
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.federation = &federation{f, changed, reach, map[string][]*subscription{}}
	return f.federation, nil
}

// Patterns returns the different patterns that are subscribed to here, in order.
func (x *federation) Patterns() []string {
	x.f.mu.RLock()
	defer x.f.mu.RUnlock()
	texts := map[string]bool{}
	for _, s := range x.f.subscriptions.here() {
		texts[s.pattern.String()] = true
	}
	return slices.Sorted(maps.Keys(texts))
}

// Set replaces the patterns of another executable. It leaves out any that cannot be read.
func (x *federation) Set(executable string, patterns []string) {
	var now []*subscription
	for _, text := range patterns {
		v, _ := kqml.Parse(text)
		if p, err := compilePattern(v); err == nil && executable != "" { // which stands for this one
			s := newSubscription(p)
			s.afar, now = fold(executable), append(now, s)
		}
	}
	x.f.mu.Lock()
	defer x.f.mu.Unlock()
	for _, s := range x.others[fold(executable)] {
		x.f.subscriptions.remove(s)
	}
	for _, s := range now {
		x.f.subscriptions.add(s)
	}
	if x.others[fold(executable)] = now; now == nil {
		delete(x.others, fold(executable))
	}
}

// announce is called with f.mu held, and on nil without a federation.
func (x *federation) announce() {
	if x != nil {
		x.changed()
	}
}

// send gives one copy to each of the executables, which may be named more than once.
func (x *federation) send(r *object.Request, m kqml.Message, executables []string) (copies int) {
	slices.Sort(executables)
	for _, name := range slices.Compact(executables) {
		if l := x.reach(name); l != nil && r.Forward(l.Shadow(inletName), m) == nil {
			copies++
		}
	}
	return copies
}

func (f *Facilitator) routeFromAfar(r *object.Request) (taken bool) {
	m := r.Message().With(kqml.Receiver, kqml.Value{})
	f.publishHere(r, m, fold(m.Verb()), m.Content())
	return true
}
