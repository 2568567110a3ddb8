package scheduling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
)

// This file finds providers, and talks to them.

const (
	searchLife   = time.Second // searchLife is how long the tasks with the same requirements share one search.
	maxProviders = 100         // maxProviders is how many providers are considered for one task.
)

type provider struct {
	address string
	shadow  *object.Shadow
	speaks  []subprotocol.Description // speaks is nil if the provider would not say.
	bids    bool

	// market.mu guards these.
	tasks  int // tasks is how many of the contract's tasks the provider has now.
	lostAt time.Time
	loss   error
}

func (p *provider) checkExcluded() error {
	if time.Since(p.lostAt) < exclusionPeriod {
		return p.loss
	}
	return nil
}

// lacks fails if the provider says that it has no such operation. A task with a verb of
// its own may be for a default handler, of which nothing is known.
func (p *provider) lacks(t Task) error {
	name := t.Do.At(0).Text()
	if p.speaks == nil || t.Verb != "" || slices.ContainsFunc(p.speaks, func(d subprotocol.Description) bool {
		op, has := d.Operation(name)
		return has && op.Verb != kqml.Subscribe
	}) {
		return nil
	}
	return fault.Errorf(object.ErrUnknownOperation, "it has no operation %.80s", cmp.Or(name, t.Do.String()))
}

// do sends the task and waits for its answer. A failure that came as a message comes with that.
func (p *provider) do(ctx context.Context, t Task, content kqml.Value, key string) (kqml.Message, error) {
	m := kqml.NewMessage(string(cmp.Or(t.Verb, kqml.Request)), content).With(envelope.KeyParam, kqml.String(key))
	if t.Ontology != "" {
		m = m.With(kqml.Ontology, kqml.Word(string(t.Ontology)))
	}
	replies := slots.OneReply
	// A provider that bids knows what to make of a discard.
	if p.bids {
		replies = slots.ManyReplies
	}
	slot, err := inside.Shadow(p.shadow).Open(ctx, m, replies)
	if err != nil {
		return kqml.Message{}, fault.From(err)
	}
	defer slot.Close()
	answer, _ := slot.Next(ctx)
	return answer.Message, fault.From(answer.Err)
}

// A search is for those that meet some requirements.
type search struct {
	done  chan struct{} // done is closed when the other fields are set.
	at    time.Time
	found []*provider
	err   error
}

// find returns at least one provider, or an error.
func (m *market) find(ctx context.Context, t Task) ([]*provider, error) {
	key := fold.Case(t.Provider) + kqml.List(t.Needs...).String()
	m.mu.Lock()
	s := m.searches[key]
	stale := s == nil || !s.at.IsZero() && time.Since(s.at) > searchLife
	if stale {
		s = &search{done: make(chan struct{})}
		m.searches[key] = s
	}
	m.mu.Unlock()
	if stale {
		s.found, s.err = m.search(ctx, t)
		m.mu.Lock()
		s.at = time.Now()
		m.mu.Unlock()
		close(s.done)
	}
	<-s.done // This ends with ctx, which the contract's tasks share.
	return s.found, s.err
}

func (m *market) search(ctx context.Context, t Task) ([]*provider, error) {
	ctx, cancel := context.WithTimeout(ctx, m.exe.Limits().Wait/3)
	defer cancel()
	addresses, err := m.addresses(ctx, t)
	if err != nil {
		return nil, err
	}
	found := make([]*provider, len(addresses))
	failures := make([]error, len(addresses))
	var meeting sync.WaitGroup
	for i, address := range addresses {
		meeting.Go(func() { found[i], failures[i] = m.lookUpProvider(ctx, address) })
	}
	meeting.Wait()
	found = slices.DeleteFunc(found, func(p *provider) bool { return p == nil })
	if len(found) == 0 {
		return nil, cmp.Or(cmp.Or(failures...), fmt.Errorf("no provider meets %.200s", kqml.List(t.Needs...)))
	}
	return found, nil
}

// addresses has the directory list the providers, as Find would give only one.
func (m *market) addresses(ctx context.Context, t Task) (addresses []string, _ error) {
	if len(t.Needs) == 0 {
		return []string{string(t.Provider)}, nil
	}
	broker := m.exe.Local(directory.Name)
	if broker == nil {
		return nil, fmt.Errorf("%s has no directory to find a service through", m.exe.Name())
	}
	entries, err := directory.List.Call(ctx, broker, directory.Listing{Constraints: t.Needs})
	for _, e := range entries {
		wanted := string(t.Provider)
		isWanted := strings.EqualFold(wanted, string(e.Name)) || strings.EqualFold(wanted, e.Address())
		if wanted == "" || isWanted {
			addresses = append(addresses, e.Address())
		}
	}
	return addresses[:min(len(addresses), maxProviders)], err
}

// lookUpProvider finds a provider, and asks what it speaks, once for a contract.
func (m *market) lookUpProvider(ctx context.Context, address string) (*provider, error) {
	m.mu.Lock()
	known := m.providers[fold.Case(address)]
	m.mu.Unlock()
	if known != nil {
		return known, nil
	}
	shadow, err := m.exe.Find(ctx, address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, bidTimeout)
	defer cancel()
	p := &provider{address: address, shadow: shadow}
	if p.speaks, err = subprotocol.DescribeAll(ctx, shadow); isLoss(err) && !errors.Is(err, object.ErrTimeout) {
		return nil, err
	}
	if err != nil || len(p.speaks) == 0 {
		p.speaks = nil
	}
	p.bids = slices.ContainsFunc(p.speaks, func(d subprotocol.Description) bool { return fold.Case(d.Name) == bidding.Name() })
	m.mu.Lock()
	defer m.mu.Unlock()
	m.providers[fold.Case(address)] = cmp.Or(m.providers[fold.Case(address)], p)
	return m.providers[fold.Case(address)], nil
}
