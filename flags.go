package bond

import (
	"cmp"
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/syntax/fields"
)

func serveFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "config", Usage: "read settings, trust and objects from the TOML `FILE`"},
		&cli.StringFlag{Name: "name", Usage: "`NAME` of the executable", DefaultText: "its identity, or a made-up one"},
		&cli.StringSliceFlag{
			Name: "listen", Usage: "tcp://, tls://, ws:// or wss:// `URL` to listen on; port 0 picks one",
			DefaultText: cmdline.DefaultURL + ", or tls:// there with trust; none with --nats",
		},
		&cli.StringFlag{Name: "data", Usage: "keep objects and events in `DIR`"},
		&cli.BoolFlag{Name: "central", Usage: "be the central directory"},
		&cli.StringFlag{Name: "directory", Usage: "join the central directory at `URL`"},
		&cli.StringFlag{Name: "nats", Usage: "join the cluster at the NATS `URL`, for links, directory and events"},
		&cli.StringFlag{Name: "namespace", Usage: "keep apart from other systems on that cluster, under `NAME`", DefaultText: "default"},
		&cli.BoolFlag{Name: "nats-store", Usage: "keep stored objects in JetStream, where others can take them over"},
		&cli.BoolFlag{Name: "own-events", Usage: "leave events to --dispatcher, and not to JetStream, as agvents need"},
		&cli.StringSliceFlag{Name: "advertise", Usage: "have the directory, and dispatchers, send others to this `URL`", DefaultText: "those listened on"},
		&cli.BoolFlag{Name: "dispatcher", Usage: "serve publishers and subscribers, of events and agvents"},
		&cli.StringSliceFlag{Name: "neighbor", Usage: "link the dispatcher to the one at `URL`"},
		&cli.BoolFlag{Name: "locations", Usage: "resolve the zones of role sessions"},
		&cli.BoolFlag{Name: "scheduler", Usage: "take contracts, and give their tasks to providers"},
		&cli.StringFlag{Name: "http", Usage: "serve the exposed objects over HTTP and MCP at `ADDRESS`, such as :8080"},
		&cli.StringSliceFlag{Name: "expose", Usage: "offer there the objects that match `PATTERN`, such as counter or account/*"},
		&cli.StringSliceFlag{Name: "join", Usage: "offer the objects at the facilitator at `URL` too"},
		&cli.StringSliceFlag{Name: "creatable", Usage: "let clients create, destroy, copy and move objects of this `KIND`"},
		&cli.StringFlag{Name: "identity", Usage: "turn trust on, with the key in `FILE`"},
		&cli.StringFlag{Name: "authority", Usage: "turn trust on, and be the authority that is kept in `DIR`"},
		&cli.BoolFlag{Name: "allow-control", Usage: "let any client have the facilitator start programs, or exit"},
		&cli.BoolFlag{Name: "insecure", Usage: "allow addresses other than loopback without TLS and trust"},
		&cli.StringSliceFlag{Name: "origin", Usage: "let web pages from `ORIGIN` use the WebSocket listeners and --http"},
		&cli.BoolFlag{Name: "verbose", Usage: "log closed links and dead letters too"},
	}
}

func checkFlags(c *cli.Context) error {
	switch name := c.String("name"); {
	case c.Args().Present():
		return cmdline.Usagef("unexpected argument %q", c.Args().First())
	case c.IsSet("name") && !fields.IsName(name):
		return cmdline.Usagef("--name %q: %s", name, fields.NameRule)
	case c.IsSet("central") && c.IsSet("directory"):
		return cmdline.Usagef("give --central or --directory, not both")
	}
	for _, flag := range []string{"config", "data", "identity", "authority"} {
		if c.IsSet(flag) && c.String(flag) == "" {
			// An unset shell variable gives this, and must not pass for leaving the flag out.
			return cmdline.Usagef("--%s needs a path", flag)
		}
	}
	if c.IsSet("nats") {
		// An empty URL would mean no cluster, so one that Check refuses takes its place.
		given := cluster.Config{URL: cmp.Or(c.String("nats"), "://"), Namespace: c.String("namespace")}
		if err := given.Check(); err != nil {
			return cmdline.Usagef("--nats: %v", err)
		}
	}
	urls := map[string][]string{}
	for _, flag := range []string{"listen", "advertise", "join", "neighbor"} {
		urls[flag] = c.StringSlice(flag)
	}
	if c.IsSet("directory") {
		urls["directory"] = []string{c.String("directory")}
	}
	for flag, given := range urls {
		for _, url := range given {
			if _, err := transport.Parse(url); err != nil {
				return cmdline.Usagef("--%s: %v", flag, err)
			}
		}
	}
	return nil
}

func (c *Config) readFlags(flags *cli.Context) error {
	override(&c.Name, flags.String("name"))
	override(&c.Store.Dir, flags.String("data"))
	override(&c.Directory.URL, flags.String("directory"))
	override(&c.Cluster.URL, flags.String("nats"))
	override(&c.Cluster.Namespace, flags.String("namespace"))
	readFlag(flags, "listen", flags.StringSlice, &c.Listen)
	readFlag(flags, "advertise", flags.StringSlice, &c.Directory.Advertise)
	readFlag(flags, "http", flags.String, &c.HTTP)
	readFlag(flags, "expose", flags.StringSlice, &c.Gateway.Expose)
	if flags.IsSet("expose") && c.HTTP == "" {
		return cmdline.Usagef("--expose needs --http")
	}
	if flags.IsSet("http") && c.HTTP != "" && len(c.Gateway.Expose) == 0 {
		return cmdline.Usagef("--http needs --expose, as nothing is exposed unless it is named")
	}
	readFlag(flags, "join", flags.StringSlice, &c.Join)
	readFlag(flags, "creatable", flags.StringSlice, &c.Creatable)
	readFlag(flags, "origin", flags.StringSlice, &c.Origins)
	readFlag(flags, "central", flags.Bool, &c.Directory.Central)
	readFlag(flags, "allow-control", flags.Bool, &c.Facilitator.AllowControl)
	readFlag(flags, "insecure", flags.Bool, &c.Insecure)
	readFlag(flags, "nats-store", flags.Bool, &c.Cluster.Store)
	readFlag(flags, "own-events", flags.Bool, &c.Cluster.OwnEvents)
	if err := c.readDispatcherFlags(flags); err != nil {
		return err
	}
	toggle(flags, "locations", &c.Locations)
	toggle(flags, "scheduler", &c.Scheduler)
	if flags.Bool("verbose") {
		c.Logger = cmdline.Logger(slog.LevelDebug)
	}
	c.Logger = cmp.Or(c.Logger, cmdline.Logger(slog.LevelInfo))
	if c.Facilitator.Output == nil {
		c.Facilitator.Output = os.Stderr
	}
	err := c.loadKeys(flags.String("identity"), flags.String("authority"))
	switch {
	case c.Cluster.URL != "":
		c.Cluster.Config = c.Cluster.WithEnvironment()
	case flags.IsSet("namespace"):
		return cmdline.Usagef("--namespace needs --nats")
	case len(c.Listen) == 0 && c.Trust != nil:
		c.Listen = []string{cmdline.DefaultSecureURL}
	case len(c.Listen) == 0:
		c.Listen = []string{cmdline.DefaultURL}
	}
	return err
}

// readFlag replaces a setting if its flag was given, even with false.
func readFlag[T any](flags *cli.Context, flag string, get func(string) T, setting *T) {
	if flags.IsSet(flag) {
		*setting = get(flag)
	}
}

// toggle lets a flag turn a service on, with any settings that it has, or off.
func toggle[C any](flags *cli.Context, flag string, service **C) {
	if flags.Bool(flag) {
		*service = cmp.Or(*service, new(C))
	} else if flags.IsSet(flag) {
		*service = nil
	}
}

func (c *Config) readDispatcherFlags(flags *cli.Context) error {
	if flags.Bool("dispatcher") {
		c.ownDispatcher()
	} else if flags.IsSet("dispatcher") {
		c.Dispatcher = nil
	}
	if flags.IsSet("neighbor") && c.Dispatcher == nil {
		return cmdline.Usagef("--neighbor needs --dispatcher")
	}
	if flags.IsSet("neighbor") {
		c.ownDispatcher().Neighbors = flags.StringSlice("neighbor")
	}
	return nil
}
