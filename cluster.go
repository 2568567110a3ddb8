package bond

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// ClusterConfig says how a server takes part in a cluster.
type ClusterConfig struct {
	cluster.Config

	// Store keeps the store's objects in JetStream and not in its Dir, so that another server can
	// take them over.
	Store bool

	// OwnEvents leaves events to the dispatchers of package pubsub, which agvents need. Without it
	// every server is a dispatcher, and only the Limits of Config.Dispatcher count.
	OwnEvents bool
}

// hostDirectory gives the server its own, or joins a cluster. It then changes config for the
// services that the cluster provides.
func (s *Server) hostDirectory(config *Config) (err error) {
	wanted := config.Cluster
	switch {
	case wanted.URL == "" && wanted.Store:
		return errors.New("objects can be kept in JetStream only in a cluster: give --nats")
	case wanted.URL == "":
		s.Directory, err = directory.Host(s.Executable, config.Directory)
		return err
	case config.Directory.Central || config.Directory.URL != "":
		s.Logger().Warn("a cluster has its own directory, so --central and --directory do nothing")
	}
	if wanted.Policies == nil {
		wanted.Policies = config.Directory.Policies
	}
	c, err := cluster.Join(context.Background(), s.Executable, wanted.Config)
	if err != nil {
		return err
	}
	if s.Directory = c.Directory(); wanted.Store {
		config.Store.Shared = c.Checkpoints()
		s.warnOfUnused("bond.db")
	}
	if !wanted.OwnEvents {
		d := cmp.Or(config.Dispatcher, new(pubsub.Config))
		if config.Dispatcher = nil; len(d.Neighbors) > 0 {
			s.Logger().Warn("events go through JetStream, so --neighbor does nothing without --own-events")
		}
		s.warnOfUnused("dispatcher")
		err = c.HostDispatcher(d.Limits)
	}
	return cmp.Or(err, c.Federate(s.Facilitator))
}

func (s *Server) warnOfUnused(name string) {
	path := filepath.Join(s.Config.Store.Dir, name)
	if _, err := os.Stat(path); s.Config.Store.Dir != "" && err == nil {
		s.Logger().Warn("JetStream takes the place of this data, which is neither served nor changed", "path", path)
	}
}
