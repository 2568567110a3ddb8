package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:        "demo",
		Usage:       "start two executables and show their conversation",
		Description: "On a terminal it then keeps serving, and says what to try next.\n\nExample:\n  bondexec demo",
		Action:      cmdline.Endless(runDemo),
	}
}

func runDemo(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	interactive := cmdline.IsTerminal(os.Stdout)
	alpha, err := startAlpha(interactive)
	if err != nil {
		return err
	}
	defer alpha.Close()
	if err := demo.Host(alpha); err != nil {
		return err
	}
	tap := &echoingNetwork{out: cmdline.Output(c.Context, os.Stdout)}
	beta, err := object.Start(object.Config{Name: "beta", Network: tap, Logger: cmdline.Logger(slog.LevelWarn)})
	if err != nil {
		return err
	}
	defer beta.Close()
	err = converse(c.Context, beta, alpha.URLs()[0])
	tap.stop()
	if err != nil || !interactive {
		return err
	}
	to := " "
	if url := alpha.URLs()[0]; url != cmdline.DefaultURL {
		to = " --to " + url + " "
	}
	fmt.Fprintf(os.Stderr, `
alpha is still listening on %s. In another terminal, try:

  %[3]sbondexec get%[2]scounter value
  %[3]sbondexec ask%[2]scounter add :n 2
  %[3]sbondexec shell%[2]scounter

To watch it in a browser:

  %[3]sbondmon --connect %[1]s

Ctrl-C stops it.
`, alpha.URLs()[0], to, launcherOf(os.Args[0]))
	<-c.Done()
	return nil
}

// launcherOf returns what to type before a program's name, to start it as this one was.
func launcherOf(path string) string {
	dir, _ := filepath.Split(path)
	// That is where go run keeps its programs.
	if strings.Contains(dir, "go-build") {
		return "go run ./cmd/"
	}
	return dir
}

// startAlpha takes the usual port if it will stay up and that port is free.
func startAlpha(staysUp bool) (*object.Executable, error) {
	config := object.Config{Name: "alpha", Listen: []string{cmdline.DefaultURL}, Logger: cmdline.Logger(slog.LevelWarn)}
	if staysUp {
		if alpha, err := object.Start(config); err == nil {
			return alpha, nil
		}
	}
	config.Listen = []string{"tcp://127.0.0.1:0"}
	return object.Start(config)
}

func converse(ctx context.Context, beta *object.Executable, url string) error {
	say := func(text string) { fmt.Fprintln(os.Stderr, "\n; "+text) }

	say("beta connects to alpha over TCP, and looks for an object.")
	alpha, err := beta.Connect(ctx, url)
	if err != nil {
		return err
	}
	counter, err := beta.Find(ctx, "counter")
	if err != nil {
		return err
	}

	say("It subscribes to a property, and then changes it with a typed call.")
	changes, err := object.Watch[int](ctx, counter, "value")
	if err != nil {
		return err
	}
	_, err = demo.Add.Call(ctx, counter, demo.AddArgs{N: 2})
	_, first := changes.Next(ctx)
	_, second := changes.Next(ctx)
	if err := cmp.Or(err, first, second); err != nil {
		return err
	}

	say("One object blocks in time.Sleep, and the others answer meanwhile.")
	nap, err := demo.Sleep.Start(ctx, alpha.Shadow("sleeper"), demo.SleepArgs{MS: 300})
	if err != nil {
		return err
	}
	_, err = demo.Echo.Call(ctx, alpha.Shadow("echo"), demo.EchoArgs{Value: kqml.String("still here")})
	if _, woke := nap.Next(ctx); err != nil || woke != nil {
		return cmp.Or(err, woke)
	}

	say("A mistake gets an error that names it.")
	if err := object.Set(ctx, counter, "value", "many"); !errors.Is(err, object.ErrBadArgument) {
		return fmt.Errorf("expected a refusal, but got %w", err)
	}
	return nil
}
