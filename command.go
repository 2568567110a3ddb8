package bond

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// Main makes the program a server with the flags and the configuration file of
// bondexec serve, and with more kinds. It does not return.
func Main(kinds ...checkpoint.Kind) {
	c := Command(Config{Store: checkpoint.Config{Kinds: kinds}})
	name := filepath.Base(os.Args[0])
	example := "Example:\n  " + name + " --listen tcp://127.0.0.1:6200 --data state"
	os.Exit(cmdline.Run(&cli.App{Name: name, Usage: c.Usage, Description: example, Flags: c.Flags, Action: c.Action}, os.Args))
}

// Command returns the serve command, for a program that has others too. The file
// that --config names adds to base, and the other flags override both. The
// server runs until the command's context ends.
func Command(base Config) *cli.Command {
	return &cli.Command{
		Name:  "serve",
		Usage: "run an executable until it is interrupted",
		Flags: []cli.Flag{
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
			&cli.StringSliceFlag{Name: "join", Usage: "offer the objects at the facilitator at `URL` too"},
			&cli.StringSliceFlag{Name: "creatable", Usage: "let clients create, destroy, copy and move objects of this `KIND`"},
			&cli.StringFlag{Name: "identity", Usage: "turn trust on, with the key in `FILE`"},
			&cli.StringFlag{Name: "authority", Usage: "turn trust on, and be the authority that is kept in `DIR`"},
			&cli.BoolFlag{Name: "allow-control", Usage: "let any client have the facilitator start programs, or exit"},
			&cli.BoolFlag{Name: "insecure", Usage: "allow addresses other than loopback without TLS and trust"},
			&cli.StringSliceFlag{Name: "origin", Usage: "let web pages from `ORIGIN` use the WebSocket listeners"},
			&cli.BoolFlag{Name: "verbose", Usage: "log closed links and dead letters too"},
		},
		Action: func(c *cli.Context) error { return serve(c, base) },
	}
}

func serve(c *cli.Context, config Config) error {
	if err := checkFlags(c); err != nil {
		return err
	}
	if c.IsSet("config") {
		if err := config.ReadFile(c.String("config")); err != nil {
			return cmdline.Advise(err, "correct the file, whose keys docs/configuration.md lists")
		}
	}
	if err := config.readFlags(c); err != nil {
		return err
	}
	exit := cmdline.NewExit()
	if config.Facilitator.Exit == nil {
		config.Facilitator.Exit = exit.With
	}
	server, err := Start(config)
	if err != nil {
		return err
	}
	if t := config.Trust; t != nil && len(t.Allow) == 0 && t.Authority == nil {
		server.Logger().Warn("trust is on and the access list is empty, so everything is denied; add [[trust.allow]] to the configuration")
	}
	for _, url := range server.URLs() {
		fmt.Fprintln(os.Stderr, "listening on", url)
	}
	return exit.Await(c.Context, server.Executable)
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
		if c.IsSet(flag) && c.String(flag) == "" { // as from an unset variable
			return cmdline.Usagef("--%s needs a path", flag)
		}
	}
	if c.IsSet("nats") {
		if err := (cluster.Config{URL: cmp.Or(c.String("nats"), "://"), Namespace: c.String("namespace")}).Check(); err != nil {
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
	for flag, setting := range map[string]*string{
		"name": &c.Name, "data": &c.Store.Dir, "directory": &c.Directory.URL, "nats": &c.Cluster.URL, "namespace": &c.Cluster.Namespace,
	} {
		*setting = cmp.Or(flags.String(flag), *setting)
	}
	for flag, setting := range map[string]*[]string{
		"listen": &c.Listen, "advertise": &c.Directory.Advertise, "join": &c.Join, "creatable": &c.Creatable, "origin": &c.Origins,
	} {
		if flags.IsSet(flag) {
			*setting = flags.StringSlice(flag)
		}
	}
	for flag, setting := range map[string]*bool{
		"central": &c.Directory.Central, "allow-control": &c.Facilitator.AllowControl, "insecure": &c.Insecure,
		"nats-store": &c.Cluster.Store, "own-events": &c.Cluster.OwnEvents,
	} {
		if flags.IsSet(flag) {
			*setting = flags.Bool(flag)
		}
	}
	if err := c.readDispatcherFlags(flags); err != nil {
		return err
	}
	toggle(flags, "locations", &c.Locations)
	toggle(flags, "scheduler", &c.Scheduler)
	if flags.Bool("verbose") {
		c.Logger = cmdline.Logger(slog.LevelDebug)
	}
	if c.Logger = cmp.Or(c.Logger, cmdline.Logger(slog.LevelInfo)); c.Facilitator.Output == nil {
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
	} else if flags.IsSet("neighbor") {
		c.ownDispatcher().Neighbors = flags.StringSlice("neighbor")
	}
	return nil
}
