package agvent

import (
	"context"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file keeps behaviours by their hashes. Whoever lacks one asks the place that the
// agvent came from, so it crosses each link once.

const maxBehaviors = 512

type behaviorCache struct {
	behaviors *lru.Cache[string, *behavior]
	fetches   *singleflight.Group
}

func newBehaviorCache() behaviorCache {
	// This fails only for a size that is not positive.
	behaviors, _ := lru.New[string, *behavior](maxBehaviors)
	return behaviorCache{behaviors, new(singleflight.Group)}
}

// obtain returns a behaviour, and calls fetch only if it is neither here nor on its way.
func (l behaviorCache) obtain(hash string, fetch func() (behavior, error)) (*behavior, error) {
	if b, found := l.behaviors.Get(hash); found {
		return b, nil
	}
	fetched, err, _ := l.fetches.Do(hash, func() (any, error) {
		if b, found := l.behaviors.Get(hash); found {
			return b, nil
		}
		b, err := fetch()
		if err != nil {
			return nil, err
		}
		if len(b.Source) > script.MaxSource || script.Hash(b.Source) != hash {
			return nil, fault.Errorf(object.ErrDenied, "the behaviour does not fit its hash")
		}
		b.Hash = strings.Clone(hash)
		b.Source = strings.Clone(b.Source)
		l.behaviors.Add(b.Hash, &b)
		return &b, nil
	})
	b, _ := fetched.(*behavior)
	return b, err
}

func (s *server) known(hash string) (*behavior, error) {
	if b, found := s.behaviors.Get(hash); found {
		return b, nil
	}
	return nil, fault.Errorf(errUnknownBehavior, "%s has no behaviour with that hash", s.name)
}

func (s *server) giveBehavior(ctx context.Context, name behaviorName) (behavior, error) {
	b, err := s.known(name.Hash)
	if err != nil {
		return behavior{}, err
	}
	return *b, nil
}

// recall serves a subscriber, which may have moved since it was given the agvent.
func (s *server) recall(ctx context.Context, name behaviorName, reply object.Reply[behavior]) error {
	return answer(ctx, s, script.MaxSource, reply, func(ctx context.Context) (behavior, error) {
		if from, err := s.peer(name.Server); err == nil {
			// If this fails, the call below reports that the behaviour is unknown.
			_, _ = s.obtain(name.Hash, func() (behavior, error) { return fetchBehavior.Call(ctx, from, behaviorName{Hash: name.Hash}) })
		}
		return s.giveBehavior(ctx, name)
	})
}

// learn runs a behaviour's top level, to see which hooks it defines.
func (s *server) learn(ctx context.Context, l learnArgs, reply object.Reply[behavior]) error {
	if len(l.Source) > script.MaxSource {
		return script.Check(l.Source)
	}
	var publisher string
	err := s.withClient(ctx, l.clientName, func(_ *dispatch.Node, state *clientState) error {
		publisher = state.name
		return nil
	})
	if err != nil {
		return err
	}
	return answer(ctx, s, len(l.Source), reply, func(ctx context.Context) (behavior, error) {
		ctx, cancel := s.withinJourney(ctx, s.limits.Journey)
		defer cancel()
		hash := script.Hash(l.Source)
		b, err := s.obtain(hash, func() (behavior, error) {
			result := s.runInTurn(ctx, publisher, script.Job{Hash: hash, Source: l.Source}, func(string, kqml.Value) (kqml.Value, error) {
				return kqml.Value{}, object.ErrDenied // The top level has nobody to ask.
			})
			if result.Fault != nil {
				return behavior{}, atLine(result.Fault)
			}
			return behavior{
				Hash:         hash,
				Source:       l.Source,
				OnServer:     slices.Contains(result.Hooks, script.OnServer),
				OnSubscriber: slices.Contains(result.Hooks, script.OnSubscriber),
			}, nil
		})
		if err != nil {
			return behavior{}, err
		}
		return behavior{Hash: hash, Source: "", OnServer: b.OnServer, OnSubscriber: b.OnSubscriber}, nil
	})
}

// atLine returns a fault as an error that keeps its line on the wire.
func atLine(f *script.Fault) error {
	if f.Line == 0 {
		return f
	}
	return fault.Errorf(f.Code, "line %d: %s", f.Line, f.Comment)
}
