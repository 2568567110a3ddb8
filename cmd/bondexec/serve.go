package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"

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
	exe, err := object.Start(config)
	if err != nil {
		return err
	}
	defer exe.Close()
	if c.Bool("demo") {
		if err := demo.Host(exe); err != nil {
			return err
		}
	}
	for _, url := range exe.URLs() {
		fmt.Fprintln(os.Stderr, "listening on", url)
	}
	<-c.Done()
	if err := exe.Close(); err != nil {
		config.Logger.Warn("stopped without waiting any longer", "cause", err)
	}
	return nil
}

func serveConfig(c *cli.Context) (object.Config, error) {
	config := object.Config{
		Name:     c.String("name"),
		Listen:   c.StringSlice("listen"),
		Insecure: c.Bool("insecure"),
		Origins:  c.StringSlice("origin"),
		Logger:   logger(slog.LevelInfo),
	}
	if c.Bool("verbose") {
		config.Logger = logger(slog.LevelDebug)
	}
	if c.IsSet("name") && !fields.IsName(config.Name) {
		return config, cmdline.Usagef("--name %q: %s", config.Name, fields.NameRule)
	}
	for _, url := range config.Listen {
		if _, err := transport.Parse(url); err != nil {
			return config, cmdline.Usagef("--listen: %v", err)
		}
	}
	return config, wantArgs(c, 0, 0)
}

func logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}
