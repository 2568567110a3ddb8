package scheduling

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/internal/ownership"
)

// taskOverhead is roughly what a task takes in memory, beyond its text.
const taskOverhead = 400

// A scheduler is the state of its object. No handler waits: each contract has a goroutine, and
// that one for each task in hand.
type scheduler struct {
	Running int `kqml:"running,readonly"` // Running counts the contracts that have not ended.

	exe     *object.Executable
	config  Config
	journal journal
	self    *object.Object
	life    context.Context // life is nil until the scheduler has begun.
	checks  background.Places

	contracts map[string]*contract // contracts is keyed by folded id.
	ended     []*contract          // ended has the oldest first.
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
	return background.DoWithRetry(s.life, s.self, f)
}

var errStarting = fault.Errorf(object.ErrBusy, "the scheduler is starting")

func (s *scheduler) submit(ctx context.Context, given Contract, reply object.Reply[Ref]) error {
	if s.life == nil {
		return errStarting
	}
	a := agreement{Contract: given, Accepted: time.Now().UTC()}
	if trace := inside.Executable(s.exe).TraceOf(ctx); !trace.IsZero() {
		a.Format = tracedFormat
		a.Trace = new(trace.Clone())
	}
	principal := object.PrincipalOf(ctx)
	if !background.Answer(s.exe, s.checks, reply, func(context.Context) (Ref, error) { return s.admit(a, principal) }) {
		return fault.Errorf(object.ErrBusy, "too many contracts are being checked: the limit is %d", cap(s.checks))
	}
	return nil
}

func (s *scheduler) admit(a agreement, principal object.Principal) (Ref, error) {
	ctx, cancel := context.WithTimeoutCause(s.life, s.exe.Limits().Wait*2/3, fault.Errorf(object.ErrTimeout, "the providers of %s took too long to check", a.Contract.Name))
	defer cancel()
	if err := a.setOwner(ctx, s.exe, principal); err != nil {
		return Ref{}, err
	}
	c, err := s.newContract(a.Contract.Name+kqml.Symbol("-"+fold.Case(rand.Text()[:8])), a)
	if err != nil {
		return Ref{}, err
	}
	c.submitter.principal = principal
	text, err := kqml.Marshal(a)
	if err := cmp.Or(err, c.market.check(c.inTrace(ctx), c.tasks)); err != nil {
		return Ref{}, err
	}
	size := len(text.String()) + taskOverhead*len(c.tasks)
	if err := s.do(func(context.Context) error { return s.makeRoom(c, size) }); err != nil {
		return Ref{}, err
	}
	stored := s.journal.putAgreement(c.status.ID, a)
	return c.status.Ref, s.do(func(context.Context) error {
		if stored != nil {
			s.Running--
			s.size -= c.size
			return stored
		}
		s.contracts[fold.Case(c.status.ID)] = c
		c.start()
		return nil
	})
}

func (s *scheduler) makeRoom(c *contract, size int) error {
	if s.Running >= s.config.Contracts {
		return fault.Errorf(object.ErrBusy, "too many contracts are running: the limit is %d", s.config.Contracts)
	}
	if err := s.reserve(c, size); err != nil {
		return err
	}
	s.Running++
	return nil
}

// reserve forgets ended contracts to make room, if that will do.
func (s *scheduler) reserve(c *contract, size int) error {
	excess := s.size + size - s.config.MaxBytes
	oldest := 0
	for ; excess > 0 && oldest < len(s.ended); oldest++ {
		excess -= s.ended[oldest].size
	}
	if excess > 0 {
		return fault.Errorf(object.ErrLimit, "the scheduler is full: its limit for contracts and their results is %d bytes", s.config.MaxBytes)
	}
	s.forget(oldest)
	s.size += size
	c.size += size
	return nil
}

func (s *scheduler) retire(c *contract) {
	s.Running--
	s.ended = append(s.ended, c)
	s.forget(max(len(s.ended)-s.config.Keep, 0))
}

func (s *scheduler) forget(oldest int) {
	for _, c := range s.ended[:oldest] {
		s.size -= c.size
		delete(s.contracts, fold.Case(c.status.ID))
		s.journal.forget(c.status.ID, len(c.tasks))
	}
	s.ended = slices.Delete(s.ended, 0, oldest)
}

// find returns a contract on which the handler's caller may use an operation.
func (s *scheduler) find(ctx context.Context, ref Ref, operation string) (*contract, error) {
	if s.life == nil {
		return nil, errStarting
	}
	c := s.contracts[fold.Case(ref.ID)]
	if c == nil {
		return nil, fault.Errorf(object.ErrSorry, "the scheduler knows no contract %.120s", ref.ID)
	}
	if p := object.PrincipalOf(ctx); !c.allows(p, operation) {
		return nil, ownership.Deny(ctx, s.config.Name, scheduling.Name(), operation, "the contract "+string(c.status.ID))
	}
	return c, nil
}

func (s *scheduler) cancel(ctx context.Context, ref Ref, reply object.Reply[Status]) error {
	c, err := s.find(ctx, ref, "cancel")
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

func (s *scheduler) status(ctx context.Context, ref Ref) (Status, error) {
	c, err := s.find(ctx, ref, "status")
	if err != nil {
		return Status{}, err
	}
	return c.fullStatus(), nil
}

func (s *scheduler) result(ctx context.Context, ref TaskRef) (none kqml.Value, err error) {
	c, err := s.find(ctx, ref.Ref, "result")
	if err != nil {
		return none, err
	}
	t := c.byName[fold.Case(ref.Task)]
	if t == nil {
		return none, fault.Errorf(object.ErrSorry, "%s has no task %.100s", ref.ID, ref.Task)
	}
	if t.status.State != Done {
		return none, fault.Errorf(object.ErrSorry, "the task %s is %s, not done", t.Name, t.status.State)
	}
	return t.result, nil
}

func (s *scheduler) list(ctx context.Context, _ struct{}) (all []Status, _ error) {
	asker := object.PrincipalOf(ctx)
	for _, c := range s.contracts {
		if c.allows(asker, "contracts") {
			all = append(all, c.status)
		}
	}
	slices.SortFunc(all, func(a, b Status) int { return cmp.Or(a.Accepted.Compare(b.Accepted), cmp.Compare(a.ID, b.ID)) })
	return all, nil
}
