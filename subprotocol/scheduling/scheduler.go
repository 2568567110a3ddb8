package scheduling

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/background"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// taskOverhead is roughly what a task takes in memory, beyond its text.
const taskOverhead = 400

// A scheduler is the state of its object. No handler waits: each contract has a goroutine, and
// that one for each task in hand.
type scheduler struct {
	Running int `kqml:"running,readonly"` // contracts

	exe     *object.Executable
	config  Config
	journal journal
	self    *object.Object
	life    context.Context // nil until it has begun
	checks  background.Places

	contracts map[string]*contract // by folded id
	ended     []*contract          // oldest first
	size      int
}

var schedulerKind = sync.OnceValues(func() (*object.Kind, error) {
	return object.NewKind("scheduler",
		object.HandleLater(Submit, (*scheduler).submit),
		object.HandleLater(Cancel, (*scheduler).cancel),
		object.Handle(AskStatus, (*scheduler).status),
		object.Handle(AskResult, (*scheduler).result),
		object.Handle(AskContracts, (*scheduler).list))
})

func (s *scheduler) do(f func(context.Context) error) error {
	return background.Insist(s.life, s.self, f)
}

var errStarting = object.ErrBusy.Errorf("the scheduler is starting")

func (s *scheduler) submit(ctx context.Context, given Contract, reply object.Reply[Ref]) error {
	if s.life == nil {
		return errStarting
	}
	a, principal := agreement{Contract: given, Accepted: time.Now().UTC()}, object.PrincipalOf(ctx)
	if principal != nil {
		a.Owner, a.Proven = principal.Name(), principal.Proven()
	}
	if !background.Answer(s.exe, s.checks, reply, func(context.Context) (Ref, error) { return s.admit(a, principal) }) {
		return object.ErrBusy.Errorf("too many contracts are being checked: the limit is %d", cap(s.checks))
	}
	return nil
}

func (s *scheduler) admit(a agreement, principal object.Principal) (Ref, error) {
	c, err := s.newContract(a.Contract.Name+kqml.Symbol("-"+fold(rand.Text()[:8])), a)
	if err != nil {
		return Ref{}, err
	}
	c.principal = principal
	ctx, cancel := context.WithTimeoutCause(s.life, s.exe.Limits().Wait*2/3, object.ErrTimeout.Errorf("the providers of %s took too long to check", a.Contract.Name))
	defer cancel()
	text, err := kqml.Marshal(a)
	if err := cmp.Or(err, c.market.check(ctx, c.tasks)); err != nil {
		return Ref{}, err
	}
	if err := s.do(func(context.Context) error { return s.makePlace(c, len(text.String())+taskOverhead*len(c.tasks)) }); err != nil {
		return Ref{}, err
	}
	stored := s.journal.agree(c.status.ID, a)
	return c.status.Ref, s.do(func(context.Context) error {
		if stored != nil {
			s.Running, s.size = s.Running-1, s.size-c.size
			return stored
		}
		s.contracts[fold(c.status.ID)] = c
		c.start()
		return nil
	})
}

func (s *scheduler) makePlace(c *contract, size int) error {
	if s.Running >= s.config.Contracts {
		return object.ErrBusy.Errorf("too many contracts are running: the limit is %d", s.config.Contracts)
	} else if err := s.reserve(c, size); err != nil {
		return err
	}
	s.Running++
	return nil
}

// reserve forgets ended contracts to make room, if that will do.
func (s *scheduler) reserve(c *contract, size int) error {
	excess, oldest := s.size+size-s.config.MaxBytes, 0
	for ; excess > 0 && oldest < len(s.ended); oldest++ {
		excess -= s.ended[oldest].size
	}
	if excess > 0 {
		return object.ErrLimit.Errorf("the scheduler is full: its limit for contracts and their results is %d bytes", s.config.MaxBytes)
	}
	s.forget(oldest)
	s.size, c.size = s.size+size, c.size+size
	return nil
}

func (s *scheduler) retire(c *contract) {
	s.Running, s.ended = s.Running-1, append(s.ended, c)
	s.forget(max(len(s.ended)-s.config.Keep, 0))
}

func (s *scheduler) forget(oldest int) {
	for _, c := range s.ended[:oldest] {
		s.size -= c.size
		delete(s.contracts, fold(c.status.ID))
		s.journal.forget(c.status.ID, len(c.tasks))
	}
	s.ended = slices.Delete(s.ended, 0, oldest)
}

func (s *scheduler) find(ref Ref) (*contract, error) {
	if s.life == nil {
		return nil, errStarting
	} else if c := s.contracts[fold(ref.ID)]; c != nil {
		return c, nil
	}
	return nil, object.ErrSorry.Errorf("the scheduler knows no contract %.120s", ref.ID)
}

func (s *scheduler) cancel(_ context.Context, ref Ref, reply object.Reply[Status]) error {
	c, err := s.find(ref)
	if err != nil {
		return err
	}
	c.stop(errCanceled)
	wanted, err := reply.Keep()
	if err == nil {
		background.AnswerAfter(wanted, c.ended, reply, func() (status Status, err error) {
			err = s.do(func(context.Context) error {
				status = c.fullStatus()
				return c.unsaved
			})
			return status, err
		})
	}
	return err
}

func (s *scheduler) status(_ context.Context, ref Ref) (Status, error) {
	c, err := s.find(ref)
	if err != nil {
		return Status{}, err
	}
	return c.fullStatus(), nil
}

func (s *scheduler) result(_ context.Context, ref TaskRef) (none kqml.Value, err error) {
	c, err := s.find(ref.Ref)
	if err != nil {
		return none, err
	}
	t := c.byName[fold(ref.Task)]
	if t == nil {
		return none, object.ErrSorry.Errorf("%s has no task %.100s", ref.ID, ref.Task)
	} else if t.status.State != Done {
		return none, object.ErrSorry.Errorf("the task %s is %s, not done", t.Name, t.status.State)
	}
	return t.result, nil
}

func (s *scheduler) list(context.Context, struct{}) (all []Status, _ error) {
	for _, c := range s.contracts {
		all = append(all, c.status)
	}
	slices.SortFunc(all, func(a, b Status) int { return cmp.Or(a.Accepted.Compare(b.Accepted), cmp.Compare(a.ID, b.ID)) })
	return all, nil
}
