package tuplespace

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

var (
	subprotocol = object.NewSubprotocol("tuplespace")

	opPut     = object.Achieve[putArgs, kqml.Symbol](subprotocol, "put", object.Doc("Adds a tuple."))
	opRead    = object.Ask[findArgs, kqml.Value](subprotocol, "read", object.Doc("Gives a match, and may wait for one."))
	opTake    = object.Achieve[findArgs, kqml.Value](subprotocol, "take", object.Doc("Removes a match, and may wait for one."))
	opReadAll = object.Ask[templateArgs, []kqml.Value](subprotocol, "read-all", object.Doc("Gives every match."))
	opReplace = object.Achieve[replaceArgs, kqml.Value](subprotocol, "replace", object.Doc("Swaps a match for a tuple, in one step."))
	opWatch   = object.StreamAll[templateArgs, kqml.Value](subprotocol, "watch", object.Doc("Tells each match that comes, and untells each that goes."))
)

type (
	putArgs struct {
		Tuple kqml.Value `kqml:",required"`
	}
	templateArgs struct {
		Template kqml.Pattern `kqml:",required"`
	}
	findArgs struct {
		Template kqml.Pattern `kqml:",required"`
		Wait     time.Duration
	}
	replaceArgs struct {
		Template kqml.Pattern `kqml:",required"`
		Tuple    kqml.Value   `kqml:",required"`
	}
)

// A service is the object through which agents use a space.
type service struct{ space *Space }

var serviceKind = sync.OnceValues(func() (*object.Kind, error) {
	return object.NewKind("tuplespace",
		object.Handle(opPut, (*service).put),
		object.HandleRequest(opRead, (*service).read),
		object.HandleRequest(opTake, (*service).take),
		object.Handle(opReadAll, (*service).readAll),
		object.Handle(opReplace, (*service).replace),
		object.HandleRequest(opWatch, (*service).watch))
})

func noMatch(template kqml.Pattern) error {
	return object.ErrSorry.Errorf("no tuple matches %.80s", template)
}

func (s *service) put(_ context.Context, a putArgs) (kqml.Symbol, error) {
	return "ok", s.space.Put(a.Tuple)
}

func (s *service) readAll(_ context.Context, a templateArgs) ([]kqml.Value, error) {
	return s.space.All(a.Template), nil
}

func (s *service) replace(_ context.Context, a replaceArgs) (old kqml.Value, err error) {
	err = s.space.Update(func(tx *Tx) error {
		var ok bool
		if old, ok = tx.Take(a.Template); !ok {
			return noMatch(a.Template)
		}
		return tx.Put(a.Tuple)
	})
	return old, err
}

func (s *service) read(ctx context.Context, a findArgs, r *object.Request) error {
	return s.find(ctx, a, r, false)
}

func (s *service) take(ctx context.Context, a findArgs, r *object.Request) error {
	return s.find(ctx, a, r, true)
}

func (s *service) find(ctx context.Context, a findArgs, r *object.Request, takes bool) error {
	asked, err := r.Keep()
	if err != nil {
		return err
	}
	tuple, w, err := s.space.findOrQueue(a.Template, takes)
	answer := func() {
		wait, cancel := context.WithTimeout(asked, a.Wait)
		defer cancel()
		if link := r.Link(); takes && link != nil { // an agent that has stopped sending may be dead
			defer context.AfterFunc(link.Context(), cancel)()
		}
		if w != nil {
			tuple, err = s.space.await(wait, w)
		}
		switch gone := asked.Err() != nil; {
		case err == nil:
			if (gone || r.Reply(kqml.NewMessage(kqml.Tell, tuple)) != nil) && takes {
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

func (s *service) watch(ctx context.Context, a templateArgs, r *object.Request) error {
	asked, err := r.Keep()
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
