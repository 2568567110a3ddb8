package bond

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/subprotocol/database"
)

type databaseTable struct {
	Name, URL       string
	Tables, Objects []string
	Versions        map[string]string
	Timeout, Idle   duration
}

func readDatabases(f *configFile, c *Config) error {
	c.Databases = slices.Clone(c.Databases)
	for i, d := range f.Database {
		if d.Name == "" {
			return fmt.Errorf("[[database]] number %d needs a name", i+1)
		}
		c.Databases = append(c.Databases, database.Config{
			Name:     d.Name,
			URL:      sqldb.Resolve(d.URL, f.resolve),
			Tables:   d.Tables,
			Versions: d.Versions,
			Objects:  d.Objects,
			Timeout:  d.Timeout.Duration,
			Idle:     d.Idle.Duration,
		})
	}
	return nil
}

func hostDatabases(s *Server, c *Config) error {
	for _, d := range c.Databases {
		if d.URL == "" && c.Store.Dir != "" {
			fileName := strings.ReplaceAll(fold.Case(d.Name), "/", "@") + ".sqlite"
			d.URL = filepath.Join(c.Store.Dir, fileName)
		}
		if _, err := database.Host(s.Executable, d); err != nil {
			return err
		}
	}
	return nil
}
