package tuplespace

import (
	"context"
	"errors"
	"sync"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/internal/tuplewire"
)

// A service is the object through which agents use a space.
type service struct{ space *Space }

var serviceKind = sync.OnceValues(func() (*object.Kind, error) {
	return object.NewKind("tuplespace",
		object.Handle(tuplewire.Put, (*service).put),
		object.HandleRequest(tuplewire.Read, (*service).read),
		object.HandleRequest(tuplewire.Take, (*service).take),
		object.Handle(tuplewire.ReadAll, (*service).readAll),
		object.Handle(tuplewire.Replace, (*service).replace),
		object.HandleRequest(tuplewire.Watch, (*service).watch))
})

func noMatch(template kqml.Pattern) error {
	return fault.Errorf(object.ErrSorry, "no tuple matches %.80s", template)
}

func (s *service) put(_ context.Context, a tuplewire.PutArgs) (kqml.Symbol, error) {
	return "ok", s.space.Put(a.Tuple)
}

func (s *service) readAll(_ context.Context, a tuplewire.TemplateArgs) ([]kqml.Value, error) {
	return s.space.All(a.Template), nil
}

func (s *service) replace(_ context.Context, a tuplewire.ReplaceArgs) (old kqml.Value, err error) {
	err = s.space.Update(func(tx *Tx) error {
		var ok bool
		if old, ok = tx.Take(a.Template); !ok {
			return noMatch(a.Template)
		}
		return tx.Put(a.Tuple)
	})
	return old, err
}

func (s *service) read(ctx context.Context, a tuplewire.FindArgs, r *object.Request) error {
	return s.find(ctx, a, r, false)
}

func (s *service) take(ctx context.Context, a tuplewire.FindArgs, r *object.Request) error {
	return s.find(ctx, a, r, true)
}

// find answers a read or a take. If it has to wait, it does so on a goroutine of its own.
func (s *service) find(ctx context.Context, a tuplewire.FindArgs, r *object.Request, takes bool) error {
	asked, err := r.Keep()
	if err != nil {
		return err
	}
	tuple, w, err := s.space.findOrQueue(a.Template, takes)
	answer := func() {
		wait, cancel := context.WithTimeout(asked, a.Wait)
		defer cancel()
		// An agent that has stopped sending may be dead.
		if link := inside.Request(r).Link(); takes && link != nil {
			defer context.AfterFunc(link.Context(), cancel)()
		}
		if w != nil {
			tuple, err = s.space.await(wait, w)
		}
		switch gone := asked.Err() != nil; {
		case err == nil:
			if !gone {
				gone = r.Reply(kqml.NewMessage(kqml.Tell, tuple)) != nil
			}
			if gone && takes {
				s.space.putBack(tuple)
			}
		case gone:
		case errors.Is(err, wait.Err()):
			r.Fail(noMatch(a.Template))
		default:
			r.Fail(err)
		}
		r.Release()
	}
	if w == nil || a.Wait <= 0 {
		answer()
	} else {
		object.Self(ctx).Executable().Go(func(context.Context) { answer() })
	}
	return nil
}

// putBack returns a tuple whose taker has gone, even to a full space.
func (s *Space) putBack(tuple kqml.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(&entry{tuple: tuple, keys: keysOfTuple(tuple)})
}

func (s *service) watch(ctx context.Context, a tuplewire.TemplateArgs, r *object.Request) error {
	asked, err := r.KeepEndless()
	if err != nil {
		return err
	}
	w, err := s.space.beginWatch(a.Template)
	if err != nil {
		return err
	}
	object.Self(ctx).Executable().Go(func(context.Context) {
		defer r.Release()
		err := s.space.follow(asked, w, func(c Change) bool {
			verb := kqml.Tell
			if c.Taken {
				verb = kqml.Untell
			}
			return r.Stream(asked, kqml.NewMessage(verb, c.Tuple)) == nil
		})
		if err != nil && asked.Err() == nil {
			r.Fail(err)
		}
	})
	return nil
}
