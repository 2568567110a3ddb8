package bond

import (
	"cmp"

	"github.com/bondkqml/bond/subprotocol/scheduling"
)

type schedulerTable struct {
	Name                              string
	Parallel, Contracts, Keep, Memory int
}

func readScheduler(f *configFile, c *Config) error {
	given := f.Scheduler
	if given == nil {
		return nil
	}
	scheduler := *cmp.Or(c.Scheduler, new(scheduling.Config))
	override(&scheduler.Name, given.Name)
	override(&scheduler.Parallel, given.Parallel)
	override(&scheduler.Contracts, given.Contracts)
	override(&scheduler.Keep, given.Keep)
	override(&scheduler.MaxBytes, given.Memory)
	c.Scheduler = &scheduler
	return nil
}

func hostScheduler(s *Server, c *Config) error {
	if c.Scheduler == nil {
		return nil
	}
	scheduler := *c.Scheduler
	scheduler.Dir = cmp.Or(scheduler.Dir, c.Store.Dir)
	if scheduler.Principal == nil && s.Trust != nil {
		scheduler.Principal = s.Trust.Principal
	}
	_, err := scheduling.Host(s.Executable, scheduler)
	return err
}
