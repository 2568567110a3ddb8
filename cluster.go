package bond

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/patterns/pubsub"
)

type natsTable struct {
	URL, Namespace, Identity                string
	Credentials, NKey, CA, Certificate, Key string
	Replicas                                int
	Room                                    int64
	Lease                                   duration
	Store                                   bool
	OwnEvents                               bool `toml:"own-events"`
}

func readCluster(f *configFile, c *Config) error {
	given := f.NATS
	override(&c.Cluster.URL, given.URL)
	override(&c.Cluster.Namespace, given.Namespace)
	override(&c.Cluster.Identity, given.Identity)
	override(&c.Cluster.Replicas, given.Replicas)
	override(&c.Cluster.Room, given.Room)
	override(&c.Cluster.Store, given.Store)
	override(&c.Cluster.OwnEvents, given.OwnEvents)
	override(&c.Cluster.Lease, given.Lease.Duration)
	override(&c.Cluster.Credentials, f.resolve(given.Credentials))
	override(&c.Cluster.NKey, f.resolve(given.NKey))
	override(&c.Cluster.CA, f.resolve(given.CA))
	override(&c.Cluster.Certificate, f.resolve(given.Certificate))
	override(&c.Cluster.Key, f.resolve(given.Key))
	if given.URL == "" {
		return nil
	}
	if err := c.Cluster.Check(); err != nil {
		return fmt.Errorf("[nats]: %w", err)
	}
	return nil
}

// joinCluster makes the server a member. It then changes c for the services that the cluster provides.
func joinCluster(s *Server, c *Config) error {
	if c.Directory.Central || c.Directory.URL != "" {
		s.Logger().Warn("a cluster has its own directory, so --central and --directory do nothing")
	}
	wanted := c.Cluster
	if wanted.Policies == nil {
		wanted.Policies = c.Directory.Policies
	}
	member, err := cluster.Join(context.Background(), s.Executable, wanted.Config)
	if err != nil {
		return err
	}
	s.Directory = member.Directory()
	if wanted.Store {
		c.Store.InCluster = true
		s.warnOfUnused("bond.db")
	}
	if !wanted.OwnEvents {
		dispatcher := cmp.Or(c.Dispatcher, new(pubsub.Config))
		c.Dispatcher = nil
		if len(dispatcher.Neighbors) > 0 {
			s.Logger().Warn("events go through JetStream, so --neighbor does nothing without --own-events")
		}
		s.warnOfUnused("dispatcher")
		if err := member.HostDispatcher(dispatcher.Limits); err != nil {
			return err
		}
	}
	return member.Federate(s.Facilitator)
}

func (s *Server) warnOfUnused(name string) {
	path := filepath.Join(s.Config.Store.Dir, name)
	if _, err := os.Stat(path); s.Config.Store.Dir != "" && err == nil {
		s.Logger().Warn("JetStream takes the place of this data, which is neither served nor changed", "path", path)
	}
}
