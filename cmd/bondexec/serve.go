package main

import (
	"slices"

	_ "github.com/jackc/pgx/v5/stdlib" // for databases
	"github.com/urfave/cli/v2"
	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/demo"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

func serveCommand() *cli.Command {
	var withDemo bool
	c := bond.Command(bond.Config{
		Store: checkpoint.Config{Kinds: []checkpoint.Kind{demo.StoredCounter}},
		Setup: func(s *bond.Server) error {
			switch {
			case !withDemo:
				return nil
			case s.Config.Store.Dir != "" || s.Config.Cluster.Store || slices.Contains(s.Config.Creatable, "counter"):
				return demo.HostStored(s.Executable, s.Store)
			}
			return demo.Host(s.Executable)
		},
	})
	c.Description = "Examples:\n  bondexec serve --demo --listen tcp://127.0.0.1:6200 --listen ws://127.0.0.1:6201\n  bondexec serve --config alpha.toml\n" +
		"  bondexec serve --name alpha --nats nats://127.0.0.1:4222"
	c.Flags = append(c.Flags, &cli.BoolFlag{Name: "demo", Usage: "host counter, echo and sleeper", Destination: &withDemo})
	return c
}
