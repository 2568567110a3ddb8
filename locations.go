package bond

import (
	"cmp"
	"slices"

	"github.com/bondkqml/bond/roles"
)

type locationsTable struct{ Fleet []string }

func readLocations(f *configFile, c *Config) error {
	if f.Locations == nil {
		return nil
	}
	locations := *cmp.Or(c.Locations, new(roles.ServerConfig))
	locations.Fleet = slices.Concat(locations.Fleet, f.Locations.Fleet)
	c.Locations = &locations
	return nil
}

func hostLocations(s *Server, c *Config) error {
	if c.Locations == nil {
		return nil
	}
	locations := *c.Locations
	locations.Dir = cmp.Or(locations.Dir, c.Store.Dir)
	return roles.HostLocations(s.Executable, locations)
}
