package scheduling

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/internal/ownership"
)

// This file ties a contract to whoever submitted it, and to that identity's key.

// A keyChecker is the guard of an executable that has trust on, as package security makes it.
type keyChecker interface {
	KeyOf(ctx context.Context, p object.Principal) ([]byte, error)
	CheckKey(ctx context.Context, name string, key []byte) error
}

// setOwner records who is submitting. p is nil for a local sender, and without trust.
func (a *agreement) setOwner(ctx context.Context, exe *object.Executable, p object.Principal) (err error) {
	if p == nil {
		return nil
	}
	a.Format = max(a.Format, keyedFormat)
	a.Owner = string(ownership.Of(p))
	a.Proven = p.Proven()
	if checker, ok := exe.Guard().(keyChecker); ok {
		a.Key, err = checker.KeyOf(ctx, p)
	}
	return err
}

// A submitter is whom a contract belongs to.
type submitter struct {
	owner ownership.Owner

	// The tasks have the rights of principal. If it is nil, they have the executable's own.
	principal object.Principal

	checker keyChecker // checker is nil if there is no key to revoke.
	key     []byte     // key is nil in an agreement of version 1, which has only the name.

	turn    chan struct{} // turn locks the fields below. Unlike a mutex, it can be waited for until a context ends.
	askedAt time.Time
	answer  error
}

func newSubmitter(exe *object.Executable, a agreement) *submitter {
	s := &submitter{owner: ownership.Owner(a.Owner), key: a.Key, turn: make(chan struct{}, 1)}
	keyUnknown := a.Owner != "" && a.Format < keyedFormat
	if a.Key != nil || keyUnknown {
		s.checker, _ = exe.Guard().(keyChecker)
	}
	return s
}

// checkKey returns nil if the authority says, after this call began, that the key is good.
// Tasks that start together share one answer. If none comes, the error is [object.ErrBusy],
// so the task waits.
func (s *submitter) checkKey(ctx context.Context) error {
	if s.checker == nil {
		return nil
	}
	began := time.Now()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if !s.askedAt.After(began) {
		s.askedAt = time.Now()
		s.answer = s.checker.CheckKey(ctx, string(s.owner), s.key)
	}
	switch {
	case s.answer == nil:
		return nil
	case errors.Is(s.answer, object.ErrDenied):
		return fmt.Errorf("it was not started: %w", s.answer)
	}
	return fault.Errorf(object.ErrBusy, "cannot tell whether the key of %s is still good: %v", s.owner, s.answer)
}
