package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/facilitator"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/demo"
	"github.com/bondkqml/bond/internal/fields"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/object"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:        "serve",
		Usage:       "run an executable until it is interrupted",
		Description: "Example:\n  bondexec serve --demo --listen tcp://127.0.0.1:6200 --listen ws://127.0.0.1:6201",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "name", Usage: "`NAME` of the executable", DefaultText: "a random one"},
			&cli.StringSliceFlag{
				Name: "listen", Value: cli.NewStringSlice(cmdline.DefaultURL),
				Usage: "tcp:// or ws:// `URL` to listen on; port 0 picks one",
			},
			&cli.BoolFlag{Name: "demo", Usage: "host counter, echo and sleeper"},
			&cli.BoolFlag{Name: "central", Usage: "be the central directory"},
			&cli.StringFlag{Name: "directory", Usage: "join the central directory at `URL`"},
			&cli.StringSliceFlag{Name: "advertise", Usage: "tell the directory to send others to this `URL`", DefaultText: "those listened on"},
			&cli.StringSliceFlag{Name: "join", Usage: "offer the objects at the facilitator at `URL` too"},
			&cli.BoolFlag{Name: "allow-control", Usage: "let any client have the facilitator start programs, or exit"},
			&cli.BoolFlag{Name: "insecure", Usage: "allow addresses other than loopback, with no authentication"},
			&cli.StringSliceFlag{Name: "origin", Usage: "let web pages from `ORIGIN` use the ws:// listeners"},
			&cli.BoolFlag{Name: "verbose", Usage: "log closed links and dead letters too"},
		},
		Action: serve,
	}
}

func serve(c *cli.Context) error {
	config, err := serveConfig(c)
	if err != nil {
		return err
	}
	exitCode := make(chan int, 1)
	config.Facilitator.Exit = exitWith(exitCode)
	if c.Bool("demo") {
		config.Setup = func(s *bond.Server) error { return demo.Host(s.Executable) }
	}
	server, err := bond.Start(config)
	if err != nil {
		return err
	}
	for _, url := range server.URLs() {
		fmt.Fprintln(os.Stderr, "listening on", url)
	}
	return runUntilStopped(c, server.Executable, exitCode)
}

func exitWith(exitCode chan<- int) func(int) {
	return func(code int) {
		select {
		case exitCode <- code:
		default: // the first counts
		}
	}
}

func runUntilStopped(c *cli.Context, exe *object.Executable, exitCode <-chan int) (err error) {
	select {
	case <-c.Done():
	case code := <-exitCode:
		err = cmdline.ExitCode(code)
	}
	if err := exe.Close(); err != nil {
		exe.Logger().Warn("stopped without waiting any longer", "cause", err)
	}
	return err
}

func serveConfig(c *cli.Context) (bond.Config, error) {
	config := bond.Config{
		Config: object.Config{
			Name:     c.String("name"),
			Listen:   c.StringSlice("listen"),
			Insecure: c.Bool("insecure"),
			Origins:  c.StringSlice("origin"),
			Logger:   logger(slog.LevelInfo),
		},
		Directory:   directory.Config{Central: c.Bool("central"), URL: c.String("directory"), Advertise: c.StringSlice("advertise")},
		Facilitator: facilitator.Config{AllowControl: c.Bool("allow-control"), Output: os.Stderr},
		Join:        c.StringSlice("join"),
	}
	if c.Bool("verbose") {
		config.Logger = logger(slog.LevelDebug)
	}
	if c.IsSet("name") && !fields.IsName(config.Name) {
		return config, cmdline.Usagef("--name %q: %s", config.Name, fields.NameRule)
	}
	if c.IsSet("central") && c.IsSet("directory") {
		return config, cmdline.Usagef("give --central or --directory, not both")
	}
	urls := map[string][]string{"listen": config.Listen, "advertise": config.Directory.Advertise, "join": config.Join}
	if c.IsSet("directory") {
		urls["directory"] = []string{config.Directory.URL}
	}
	for flag, given := range urls {
		for _, url := range given {
			if _, err := transport.Parse(url); err != nil {
				return config, cmdline.Usagef("--%s: %v", flag, err)
			}
		}
	}
	return config, wantArgs(c, 0, 0)
}

func logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}
