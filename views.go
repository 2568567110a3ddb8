package bond

import (
	"fmt"
	"slices"

	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views"
)

type sourceTable struct {
	Name, URL, Table string
	Columns          []string
	Poll, Timeout    duration
	Memory           int
	Quality          negotiate.Quality
}

type viewTable struct {
	Name, Query     string
	Policy          views.Policy
	Wait, Complete  bool
	Quality         negotiate.Quality
	Priorities      map[string]float64
	Deadline, Dwell duration
	Margin          float64
	MaxRows         int `toml:"max-rows"`
	MaxPending      int `toml:"max-pending"`
}

func readSources(f *configFile, c *Config) error {
	c.Sources = slices.Clone(c.Sources)
	for i, s := range f.Source {
		if s.Name == "" {
			return fmt.Errorf("[[source]] number %d needs a name", i+1)
		}
		c.Sources = append(c.Sources, views.SourceConfig{
			Name:     s.Name,
			URL:      sqldb.Resolve(s.URL, f.resolve),
			Table:    s.Table,
			Columns:  s.Columns,
			Poll:     s.Poll.Duration,
			Timeout:  s.Timeout.Duration,
			MaxBytes: s.Memory,
			Quality:  s.Quality,
		})
	}
	return nil
}

func readViews(f *configFile, c *Config) error {
	c.Views = slices.Clone(c.Views)
	for i, v := range f.View {
		if v.Name == "" || v.Query == "" {
			return fmt.Errorf("[[view]] number %d needs a name and a query", i+1)
		}
		c.Views = append(c.Views, views.Config{
			Name:       v.Name,
			Query:      v.Query,
			Policy:     v.Policy,
			Wait:       v.Wait,
			Complete:   v.Complete,
			Quality:    v.Quality,
			Priorities: v.Priorities,
			Deadline:   v.Deadline.Duration,
			Dwell:      v.Dwell.Duration,
			Margin:     v.Margin,
			MaxRows:    v.MaxRows,
			MaxPending: v.MaxPending,
		})
	}
	return nil
}

func hostSources(s *Server, c *Config) error {
	for _, config := range c.Sources {
		if _, err := views.HostSource(s.Executable, config); err != nil {
			return err
		}
	}
	return nil
}

func hostViews(s *Server, c *Config) error {
	for _, config := range c.Views {
		if _, err := views.Host(s.Executable, config); err != nil {
			return err
		}
	}
	return nil
}
