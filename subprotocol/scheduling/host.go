package scheduling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Config describes a scheduler. A zero field takes the default given here.
type Config struct {
	Name string // Name is that of the scheduler's object. The default is [Name].

	// Dir, if not empty, is where it keeps a folder named scheduler, to carry on after a restart.
	Dir string

	Parallel  int // Parallel is how many tasks of one contract run at once. The default is 32.
	Contracts int // Contracts is how many contracts run at once. The default is 100.
	Keep      int // Keep is how many ended contracts can still be asked about. The default is 1,000.

	// MaxBytes bounds all contracts and their results, and ended ones make room. The default is 256 MiB.
	MaxBytes int

	// Principal is needed under trust, with a Dir. A task has the rights of whoever submitted its
	// contract, and after a restart this gives them again, as security.Trust.Principal does.
	Principal func(name string, proven bool) object.Principal
}

// Host adds a scheduler to exe, which needs a directory for tasks with Needs. Contracts that
// were running when it last stopped go on.
func Host(exe *object.Executable, config Config) (*object.Object, error) {
	if min(config.Parallel, config.Contracts, config.Keep, config.MaxBytes) < 0 {
		return nil, errors.New("scheduler: a limit cannot be negative")
	}
	config.Name = cmp.Or(config.Name, Name)
	config.Parallel = cmp.Or(config.Parallel, 32)
	config.Contracts = cmp.Or(config.Contracts, 100)
	config.Keep = cmp.Or(config.Keep, 1000)
	config.MaxBytes = cmp.Or(config.MaxBytes, 256<<20)
	s := &scheduler{exe: exe, config: config, contracts: map[string]*contract{}, checks: make(background.Places, 64)}
	kind, err := schedulerKind()
	if err == nil && config.Dir != "" {
		err = s.restore()
	}
	if err == nil {
		s.self, err = exe.Add(config.Name, kind, s)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("scheduler: %w", err), s.journal.close())
	}
	if s.journal.store != nil {
		exe.AddHealthCheck(s.journal.store.Failure)
	}
	return s.self, s.self.Do(context.Background(), s.begin)
}

func (s *scheduler) begin(context.Context) error {
	life, unpin := s.self.Pin()
	s.life = life
	s.exe.Go(func(context.Context) {
		defer unpin()
		<-life.Done()
		if err := s.journal.close(); err != nil {
			s.exe.Logger().Error("cannot close the scheduler's store", "error", err)
		}
	})
	for _, c := range s.contracts {
		if c.status.State == Running {
			c.start()
		}
	}
	return nil
}

func (s *scheduler) restore() (err error) {
	if s.journal.store, err = store.OpenLogged(filepath.Join(s.config.Dir, Name), 0); err != nil {
		return err
	}
	ids, err := s.journal.store.Keys(agreements)
	if err != nil {
		return err
	}
	endedAt := map[*contract]time.Time{}
	for _, id := range ids {
		c, final, err := s.read(kqml.Symbol(id))
		if err != nil {
			s.exe.Logger().Error("a stored contract is left as it is", "contract", id, "error", err)
			continue
		}
		s.contracts[fold.Case(id)], s.size = c, s.size+c.size
		if final.State == "" {
			s.Running++
		} else {
			c.conclude(final)
			s.ended = append(s.ended, c)
			endedAt[c] = final.At
		}
	}
	slices.SortFunc(s.ended, func(a, b *contract) int { return endedAt[a].Compare(endedAt[b]) })
	return nil
}

// read gives an empty ending for a contract that has none yet.
func (s *scheduler) read(id kqml.Symbol) (c *contract, final ending, err error) {
	var a agreement
	size, err := s.journal.get(agreements, string(id), &a)
	if err != nil {
		return nil, final, err
	}
	if a.Format > tracedFormat {
		return nil, final, fault.Errorf(store.ErrNewer, "it has format %d, and this release reads up to %d", a.Format, tracedFormat)
	}
	if c, err = s.newContract(id, a); err != nil {
		return nil, final, err
	}
	c.size = size + taskOverhead*len(c.tasks)
	for _, t := range c.tasks {
		var done completion
		size, err := s.journal.get(completions, taskKey(id, t.index), &done)
		if err != nil {
			return nil, final, err
		}
		c.size += size
		if size > 0 {
			c.complete(t, done)
		}
	}
	_, err = s.journal.get(endings, string(id), &final)
	switch {
	case a.Owner == "" || final.State != "":
	case s.config.Principal == nil:
		err = fmt.Errorf("%s submitted it under trust, whose rights cannot be given without that", a.Owner)
	default:
		c.submitter.principal = s.config.Principal(a.Owner, a.Proven || a.Key != nil)
	}
	return c, final, err
}
