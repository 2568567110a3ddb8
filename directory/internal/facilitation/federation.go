package facilitation

import (
	"maps"
	"slices"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// inletName takes the messages that other facilitators have matched for subscribers here.
const inletName = "facilitator.inlet"

// A Federation lets the patterns at each of several facilitators see the messages at all. Package
// cluster has one. Its methods are safe for concurrent use.
type Federation struct {
	f       *Facilitator
	changed func()
	reach   func(executable string) *core.Link
	// others has the subscriptions of each executable, by its folded name. f.mu guards it.
	others map[string][]*subscription
}

// Federate has changed called, under a lock, when [Federation.Patterns] may be different. reach
// returns a link to another executable, or nil; it may wait for a moment.
func (f *Facilitator) Federate(changed func(), reach func(executable string) *core.Link) (*Federation, error) {
	kind, err := object.NewKind("facilitator", object.Unlisted(), object.Routes((*Facilitator).routeFromRemote))
	if err == nil {
		_, err = f.exe.Add(inletName, kind, f)
	}
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.federation = &Federation{f: f, changed: changed, reach: reach, others: map[string][]*subscription{}}
	return f.federation, nil
}

// Patterns returns the different patterns that are subscribed to here, in order.
func (x *Federation) Patterns() []string {
	x.f.mu.RLock()
	defer x.f.mu.RUnlock()
	texts := map[string]bool{}
	for _, s := range x.f.subscriptions.here() {
		texts[s.pattern.String()] = true
	}
	return slices.Sorted(maps.Keys(texts))
}

// Set replaces the patterns of another executable. It leaves out any that cannot be read.
func (x *Federation) Set(executable string, patterns []string) {
	var now []*subscription
	for _, text := range patterns {
		v, _ := kqml.Parse(text)
		// An empty name would stand for this executable.
		if p, err := compilePattern(v); err == nil && executable != "" {
			s := newSubscription(p)
			s.remote = fold.Case(executable)
			now = append(now, s)
		}
	}
	x.f.mu.Lock()
	defer x.f.mu.Unlock()
	for _, s := range x.others[fold.Case(executable)] {
		x.f.subscriptions.remove(s)
	}
	for _, s := range now {
		x.f.subscriptions.add(s)
	}
	x.others[fold.Case(executable)] = now
	if now == nil {
		delete(x.others, fold.Case(executable))
	}
}

// announce says that the patterns here may have changed. It is called with f.mu held. Without a
// federation x is nil, and it does nothing.
func (x *Federation) announce() {
	if x != nil {
		x.changed()
	}
}

// send gives one copy to each of the executables, which may be named more than once.
func (x *Federation) send(r *object.Request, m kqml.Message, executables []string) (copies int) {
	slices.Sort(executables)
	for _, name := range slices.Compact(executables) {
		if l := x.reach(name); l != nil && r.Forward(inside.ShadowOn(l, inletName), m) == nil {
			copies++
		}
	}
	return copies
}

func (f *Facilitator) routeFromRemote(r *object.Request) (taken bool) {
	m := r.Message().With(kqml.Receiver, kqml.Value{})
	f.publishHere(r, m, fold.Case(m.Verb()), m.Content())
	return true
}
