package bond

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bondkqml/bond/subprotocol/database"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/subprotocol/wrapper"
)

// services is the part of a configuration file that lists databases, wrappers and a scheduler.
type services struct {
	Database []struct {
		Name, URL       string
		Tables, Objects []string
		Versions        map[string]string
		Timeout, Idle   duration
	}
	Wrapper []struct {
		Name, Program, Dir string
		Command, Env       []string
		Args, Parallel     int
		Options            bool
		Timeout            duration
		OutputLimit        int `toml:"output-limit"`
		Cost               float64
	}
	Scheduler *struct {
		Name                              string
		Parallel, Contracts, Keep, Memory int
	}
}

func (f *services) readServices(c *Config, beside func(string) string) error {
	c.Databases, c.Wrappers = slices.Clone(c.Databases), slices.Clone(c.Wrappers)
	for i, d := range f.Database {
		if d.Name == "" {
			return fmt.Errorf("[[database]] number %d needs a name", i+1)
		} else if !strings.Contains(d.URL, "://") {
			d.URL = beside(d.URL)
		}
		c.Databases = append(c.Databases, database.Config{
			Name: d.Name, URL: d.URL, Tables: d.Tables, Versions: d.Versions, Objects: d.Objects, Timeout: d.Timeout.Duration, Idle: d.Idle.Duration,
		})
	}
	for i, w := range f.Wrapper {
		if w.Name == "" || len(w.Command) == 0 {
			return fmt.Errorf("[[wrapper]] number %d needs a name and a command", i+1)
		} else if strings.ContainsAny(w.Command[0], "/"+string(os.PathSeparator)) {
			w.Command[0], _ = filepath.Abs(beside(w.Command[0])) // an empty one is not found
		}
		c.Wrappers = append(c.Wrappers, wrapper.Config{
			Name: w.Name, Program: w.Program, Command: w.Command, Args: w.Args, Options: w.Options, Dir: beside(cmp.Or(w.Dir, ".")), Env: w.Env,
			Timeout: w.Timeout.Duration, OutputLimit: w.OutputLimit, Parallel: w.Parallel, Cost: w.Cost,
		})
	}
	if given := f.Scheduler; given != nil {
		s := *cmp.Or(c.Scheduler, new(scheduling.Config))
		s.Name, s.Parallel, s.Contracts = cmp.Or(given.Name, s.Name), cmp.Or(given.Parallel, s.Parallel), cmp.Or(given.Contracts, s.Contracts)
		s.Keep, s.MaxBytes = cmp.Or(given.Keep, s.Keep), cmp.Or(given.Memory, s.MaxBytes)
		c.Scheduler = &s
	}
	return nil
}
