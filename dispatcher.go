package bond

import (
	"cmp"
	"slices"

	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

type dispatcherTable struct {
	Neighbors                       []url
	Backlog, Backlogs, Log, Clients int
	Age, Away, Hold                 duration
}

type agventsTable struct {
	Steps, Memory, Size, Clones, Hops, Workers int
	Time, Dialogue, Journey                    duration
}

func readDispatcher(f *configFile, c *Config) error {
	override(&c.Agvents.Steps, f.Agvents.Steps)
	override(&c.Agvents.Memory, f.Agvents.Memory)
	override(&c.Agvents.Size, f.Agvents.Size)
	override(&c.Agvents.Clones, f.Agvents.Clones)
	override(&c.Agvents.Hops, f.Agvents.Hops)
	override(&c.Agvents.Workers, f.Agvents.Workers)
	override(&c.Agvents.Time, f.Agvents.Time.Duration)
	override(&c.Agvents.Dialogue, f.Agvents.Dialogue.Duration)
	override(&c.Agvents.Journey, f.Agvents.Journey.Duration)

	given := f.Dispatcher
	if given == nil {
		return nil
	}
	d := c.ownDispatcher()
	d.Neighbors = slices.Concat(d.Neighbors, texts(given.Neighbors))
	override(&d.Limits.Backlog, given.Backlog)
	override(&d.Limits.Backlogs, given.Backlogs)
	override(&d.Limits.Log, given.Log)
	override(&d.Limits.Clients, given.Clients)
	override(&d.Limits.Age, given.Age.Duration)
	override(&d.Limits.Away, given.Away.Duration)
	override(&d.Limits.Hold, given.Hold.Duration)
	return nil
}

// ownDispatcher makes c a dispatcher, with settings that it shares with no other Config.
func (c *Config) ownDispatcher() *pubsub.Config {
	c.Dispatcher = new(*cmp.Or(c.Dispatcher, new(pubsub.Config)))
	return c.Dispatcher
}

func hostDispatcher(s *Server, c *Config) error {
	if c.Dispatcher == nil {
		return nil
	}
	d := *c.Dispatcher
	d.NoWait = true // Start waits for the other dispatchers, once it has let clients in.
	d.Dir = cmp.Or(d.Dir, c.Store.Dir)
	d.MaxBytes = cmp.Or(d.MaxBytes, c.Store.MaxBytes)
	if len(d.Advertise) == 0 {
		d.Advertise = c.Directory.Advertise
	}
	if err := pubsub.Host(s.Executable, d); err != nil {
		return err
	}
	return agvent.Host(s.Executable, c.Agvents)
}
