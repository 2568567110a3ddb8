package scheduling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/background"
	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Config describes a scheduler. A zero field takes the default given here.
type Config struct {
	Name string // of its object: [Name]

	// Dir, if not empty, is where it keeps a folder named scheduler, to carry on after a restart.
	Dir string

	Parallel  int // tasks of one contract at once: 32
	Contracts int // that run at once: 100
	Keep      int // ended contracts that can still be asked about: 1,000
	MaxBytes  int // of all contracts and their results; ended ones make room: 256 MiB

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
	config.Parallel, config.Contracts = cmp.Or(config.Parallel, 32), cmp.Or(config.Contracts, 100)
	config.Keep, config.MaxBytes = cmp.Or(config.Keep, 1000), cmp.Or(config.MaxBytes, 256<<20)
	s := &scheduler{exe: exe, config: config, contracts: map[string]*contract{}, checks: make(background.Places, 64)}
	kind, err := schedulerKind()
	if err == nil && config.Dir != "" {
		err = s.restore()
	}
	if err == nil {
		s.self, err = exe.Add(cmp.Or(config.Name, Name), kind, s)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("scheduler: %w", err), s.journal.close())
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
		if s.contracts[fold(id)], s.size = c, s.size+c.size; final.State == "" {
			s.Running++
		} else {
			c.conclude(final)
			s.ended, endedAt[c] = append(s.ended, c), final.At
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
	} else if c, err = s.newContract(id, a); err != nil {
		return nil, final, err
	}
	c.size = size + taskOverhead*len(c.tasks)
	for _, t := range c.tasks {
		var done completion
		if size, err := s.journal.get(completions, taskKey(id, t.index), &done); err != nil {
			return nil, final, err
		} else if c.size += size; size > 0 {
			c.complete(t, done)
		}
	}
	switch _, err = s.journal.get(endings, string(id), &final); {
	case a.Owner == "" || final.State != "":
	case s.config.Principal == nil:
		err = fmt.Errorf("%s submitted it under trust, whose rights cannot be given without that", a.Owner)
	default:
		c.principal = s.config.Principal(a.Owner, a.Proven)
	}
	return c, final, err
}
