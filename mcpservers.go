package bond

import (
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/subprotocol/mcphost"
)

type mcpTable struct {
	Name, URL, Dir string
	Command, Env   []string
	Headers        map[string]string
	Parallel       int
	Timeout        duration
}

func readMCPServers(f *configFile, c *Config) error {
	c.MCPServers = slices.Clone(c.MCPServers)
	for i, m := range f.MCP {
		if m.Name == "" || (len(m.Command) == 0) == (m.URL == "") {
			return fmt.Errorf("[[mcp]] number %d needs a name, and either a command or a url", i+1)
		}
		c.MCPServers = append(c.MCPServers, mcphost.Config{
			Name:     m.Name,
			Command:  f.resolveCommand(m.Command),
			Dir:      f.resolve(cmp.Or(m.Dir, ".")),
			Env:      m.Env,
			URL:      m.URL,
			Headers:  m.Headers,
			Parallel: m.Parallel,
			Timeout:  m.Timeout.Duration,
		})
	}
	return nil
}

// hostMCPServers starts them together, as each may take seconds.
func hostMCPServers(s *Server, c *Config) error {
	var starting errgroup.Group
	for _, config := range c.MCPServers {
		starting.Go(func() error { return mcphost.Host(s.Executable, config) })
	}
	return starting.Wait()
}
