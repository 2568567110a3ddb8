package bond

import (
	"cmp"
	"errors"
	"slices"

	"github.com/bondkqml/bond/directory"
)

type directoryTable struct {
	Central   bool
	URL       url
	Advertise []url
}

func readDirectory(f *configFile, c *Config) error {
	override(&c.Directory.Central, f.Directory.Central)
	override(&c.Directory.URL, f.Directory.URL.text)
	c.Directory.Advertise = slices.Concat(c.Directory.Advertise, texts(f.Directory.Advertise))
	return readCluster(f, c)
}

// hostDirectory gives the server a directory of its own, or else that of the cluster that it joins.
func hostDirectory(s *Server, c *Config) (err error) {
	if c.Cluster.URL != "" {
		return joinCluster(s, c)
	}
	if c.Cluster.Store {
		return errors.New("objects can be kept in JetStream only in a cluster: give --nats")
	}
	c.Directory.Dir = cmp.Or(c.Directory.Dir, c.Store.Dir)
	s.Directory, err = directory.Host(s.Executable, c.Directory)
	return err
}
