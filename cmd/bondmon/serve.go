package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/core/transport"
)

const (
	minToken = 12
	drain    = 5 * time.Second // drain is how long the requests that are under way at a signal may go on.
)

func serveFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "http", Value: "127.0.0.1:6280", Usage: "the `ADDRESS` to serve on; port 0 picks one"},
		&cli.StringFlag{Name: "token", EnvVars: []string{"BONDMON_TOKEN"}, Usage: "the `SECRET` that visitors need; required off loopback"},
		&cli.BoolFlag{Name: "read-only", Usage: "let the page send no messages and set no properties"},
	}
}

func runServe(c *cli.Context) error {
	if c.Args().Present() {
		return cmdline.Usagef("there is no command %q", c.Args().First())
	}
	host, port, err := net.SplitHostPort(strings.TrimPrefix(c.String("http"), "http://"))
	if err != nil {
		return cmdline.Usagef("--http needs HOST:PORT: %v", err)
	}
	config := dashboard.Config{Host: cmp.Or(host, "127.0.0.1"), Token: c.String("token"), ReadOnly: c.Bool("read-only")}
	address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(config.Host, port))
	switch {
	case err != nil:
		return cmdline.Usagef("--http: %v", err)
	case config.Token == "" && !address.IP.IsLoopback():
		return cmdline.Usagef("%s is not a loopback address, so it needs --token or $BONDMON_TOKEN", config.Host)
	case config.Token != "" && len(config.Token) < minToken:
		return cmdline.Usagef("a token needs at least %d characters", minToken)
	}
	f, err := watch(c, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return cmdline.Advise(fmt.Errorf("cannot listen on %s: %w", address, transport.Plain(err)), "choose another address with --http, where port 0 picks a free one")
	}
	server := &http.Server{
		Handler:           dashboard.New(f, config),
		BaseContext:       func(net.Listener) context.Context { return c.Context },
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, WriteTimeout: 3 * time.Minute,
	}
	fmt.Fprintf(os.Stderr, "listening on http://%s\n", listener.Addr())
	defer server.Close()
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-c.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(c.Context), drain)
	defer cancel()
	_ = server.Shutdown(draining) // Close cuts off whatever is left.
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
