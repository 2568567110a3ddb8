package bond

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views"
)

// liveViews is the part of a configuration file that lists sources and views.
type liveViews struct {
	Source []struct {
		Name, URL, Table string
		Columns          []string
		Poll, Timeout    duration
		Memory           int
		Quality          negotiate.Quality
	}
	View []struct {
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
}

func (f *liveViews) readViews(c *Config, beside func(string) string) error {
	c.Sources, c.Views = slices.Clone(c.Sources), slices.Clone(c.Views)
	for i, s := range f.Source {
		if s.Name == "" {
			return fmt.Errorf("[[source]] number %d needs a name", i+1)
		} else if !strings.Contains(s.URL, "://") {
			s.URL = beside(s.URL)
		}
		c.Sources = append(c.Sources, views.SourceConfig{
			Name: s.Name, URL: s.URL, Table: s.Table, Columns: s.Columns, Poll: s.Poll.Duration, Timeout: s.Timeout.Duration, MaxBytes: s.Memory, Quality: s.Quality,
		})
	}
	for i, v := range f.View {
		if v.Name == "" || v.Query == "" {
			return fmt.Errorf("[[view]] number %d needs a name and a query", i+1)
		}
		c.Views = append(c.Views, views.Config{
			Name: v.Name, Query: v.Query, Policy: v.Policy, Wait: v.Wait, Complete: v.Complete, Quality: v.Quality, Priorities: v.Priorities,
			Deadline: v.Deadline.Duration, Dwell: v.Dwell.Duration, Margin: v.Margin, MaxRows: v.MaxRows, MaxPending: v.MaxPending,
		})
	}
	return nil
}
