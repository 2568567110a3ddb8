package main

import (
	"slices"

	_ "github.com/jackc/pgx/v5/stdlib" // Databases need these drivers.
	"github.com/urfave/cli/v2"
	_ "modernc.org/sqlite"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/telemetry/otlp"
)

func serveCommand() *cli.Command {
	c := bond.Command(bond.Config{})
	c.Description = "Examples:\n  bondexec serve --demo --listen tcp://127.0.0.1:6200 --listen ws://127.0.0.1:6201\n  bondexec serve --config alpha.toml\n" +
		"  bondexec serve --name alpha --nats nats://127.0.0.1:4222"
	c.Flags = append(c.Flags, &cli.BoolFlag{Name: "demo", Usage: "host counter, echo, sleeper and the family account"})
	// The kinds depend on a flag, so the configuration is made only once that has been read.
	c.Action = func(flags *cli.Context) error { return bond.Command(serveConfig(flags.Bool("demo"))).Action(flags) }
	return c
}

func serveConfig(withDemo bool) bond.Config {
	config := bond.Config{Store: checkpoint.Config{Kinds: []checkpoint.Kind{demo.StoredCounter}}}
	config.Tracing = otlp.FromEnvironment
	if withDemo {
		config.Store.Kinds = append(config.Store.Kinds, demo.StoredAccount)
		config.Setup = hostDemo
	}
	return config
}

func hostDemo(s *bond.Server) error {
	if s.Config.Store.Dir != "" || s.Config.Cluster.Store || slices.Contains(s.Config.Creatable, "counter") {
		return demo.HostStored(s.Executable, s.Store)
	}
	return demo.Host(s.Executable)
}
