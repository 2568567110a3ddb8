package agvent

import (
	"context"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file keeps behaviours by their hashes. Whoever lacks one asks the place that the
// agvent came from, so it crosses each link once.

const maxBehaviors = 512

type library struct {
	behaviors *lru.Cache[string, *behavior]
	fetches   *singleflight.Group
}

func newLibrary() library {
	behaviors, _ := lru.New[string, *behavior](maxBehaviors) // the size is good
	return library{behaviors, new(singleflight.Group)}
}

// obtain returns a behaviour, and calls fetch only if it is neither here nor on its way.
func (l library) obtain(hash string, fetch func() (behavior, error)) (*behavior, error) {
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
		} else if len(b.Source) > script.MaxSource || script.Hash(b.Source) != hash {
			return nil, object.ErrDenied.Errorf("the behaviour does not fit its hash")
		}
		b.Hash, b.Source = strings.Clone(hash), strings.Clone(b.Source)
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
	return nil, errUnknownBehavior.Errorf("%s has no behaviour with that hash", s.name)
}

func (s *server) lend(_ context.Context, name behaviorName) (behavior, error) {
	b, err := s.known(name.Hash)
	if err != nil {
		return behavior{}, err
	}
	return *b, nil
}

// recall serves a subscriber, which may have moved since it was given the agvent.
func (s *server) recall(_ context.Context, name behaviorName, reply object.Reply[behavior]) error {
	return answer(s, script.MaxSource, reply, func(ctx context.Context) (behavior, error) {
		if from, err := s.peer(name.Server); err == nil {
			_, _ = s.obtain(name.Hash, func() (behavior, error) { return borrow.Call(ctx, from, behaviorName{Hash: name.Hash}) }) // lend says it
		}
		return s.lend(ctx, name)
	})
}

// learn runs a behaviour's top level, to see which hooks it defines.
func (s *server) learn(ctx context.Context, l lesson, reply object.Reply[behavior]) error {
	if len(l.Source) > script.MaxSource {
		return script.Check(l.Source)
	}
	var publisher string
	if err := s.atSeat(ctx, l.seatName, func(_ *dispatch.Node, st *seat) error {
		publisher = st.name
		return nil
	}); err != nil {
		return err
	}
	return answer(s, len(l.Source), reply, func(ctx context.Context) (behavior, error) {
		ctx, cancel := s.withinJourney(ctx, s.limits.Journey)
		defer cancel()
		hash := script.Hash(l.Source)
		b, err := s.obtain(hash, func() (behavior, error) {
			result := s.runInTurn(ctx, publisher, script.Job{Hash: hash, Source: l.Source}, func(string, kqml.Value) (kqml.Value, error) {
				return kqml.Value{}, object.ErrDenied // the top level has nobody to ask
			})
			if result.Fault != nil {
				return behavior{}, atLine(result.Fault)
			}
			return behavior{hash, l.Source, slices.Contains(result.Hooks, script.OnServer), slices.Contains(result.Hooks, script.OnSubscriber)}, nil
		})
		if err != nil {
			return behavior{}, err
		}
		return behavior{hash, "", b.OnServer, b.OnSubscriber}, nil
	})
}

// atLine returns a fault as an error that keeps its line on the wire.
func atLine(f *script.Fault) error {
	if f.Line == 0 {
		return f
	}
	return f.Code.Errorf("line %d: %s", f.Line, f.Comment)
}
