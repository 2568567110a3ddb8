package bond

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bondkqml/bond/subprotocol/wrapper"
)

type wrapperTable struct {
	Name, Program, Dir string
	Command, Env       []string
	Args, Parallel     int
	Options            bool
	Timeout            duration
	OutputLimit        int `toml:"output-limit"`
	Cost               float64
}

func readWrappers(f *configFile, c *Config) error {
	c.Wrappers = slices.Clone(c.Wrappers)
	for i, w := range f.Wrapper {
		if w.Name == "" || len(w.Command) == 0 {
			return fmt.Errorf("[[wrapper]] number %d needs a name and a command", i+1)
		}
		c.Wrappers = append(c.Wrappers, wrapper.Config{
			Name:        w.Name,
			Program:     w.Program,
			Command:     f.resolveCommand(w.Command),
			Args:        w.Args,
			Options:     w.Options,
			Dir:         f.resolve(cmp.Or(w.Dir, ".")),
			Env:         w.Env,
			Timeout:     w.Timeout.Duration,
			OutputLimit: w.OutputLimit,
			Parallel:    w.Parallel,
			Cost:        w.Cost,
		})
	}
	return nil
}

func hostWrappers(s *Server, c *Config) error {
	for _, config := range c.Wrappers {
		if _, err := wrapper.Host(s.Executable, config); err != nil {
			return err
		}
	}
	return nil
}
