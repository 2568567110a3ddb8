// Package mcphost makes an object of an MCP server. Each of its tools is an operation, so that Go code, KQML
// agents, the shell and the scheduler can all use them.
//
//	err := mcphost.Host(exe, mcphost.Config{Name: "files", Command: []string{"mcp-server-filesystem", "/srv"}})
//
// Then (request :receiver files :content (read_text_file :path "/srv/a.txt")) reads a file.
package mcphost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// Config says how to reach a server. It has either a Command or a URL.
type Config struct {
	// Name is that of the object, of its kind and of its subprotocol.
	Name string

	// Command starts the server, which speaks on its standard input and output. What it writes to standard
	// error is logged.
	Command []string

	// Dir is where the command runs. By default that is where this program does.
	Dir string

	// Env adds to the command's environment, as NAME=VALUE, or as NAME for one of this program's variables.
	// Otherwise it gets only those that any program needs, such as PATH and HOME.
	Env []string

	// URL is that of a server that speaks streamable HTTP.
	URL string

	// Headers go with each request to the URL.
	Headers map[string]string

	// Parallel bounds the calls that are open at once. Any more get busy. The default is 64.
	Parallel int

	// Timeout ends a call that the server has not answered. The default is five minutes.
	Timeout time.Duration
}

func (c Config) check() error {
	if err := names.Check("an MCP server", c.Name); err != nil {
		return err
	}
	address, err := url.Parse(c.URL)
	switch {
	case (len(c.Command) == 0) == (c.URL == ""):
		return errors.New("it needs either a command or a URL")
	case c.URL != "" && (err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https"):
		return errors.New("its URL must be such as http://127.0.0.1:8080/mcp")
	case c.Parallel < 0 || c.Timeout < 0:
		return errors.New("a limit cannot be negative")
	case c.URL == "":
		return c.command().Err
	}
	return nil
}

// A server is one that is hosted.
type server struct {
	exe        *object.Executable
	config     Config
	places     chan struct{} // Each open call has one.
	unanswered atomic.Int32

	// Only the goroutine that keeps the connection uses these.
	object *object.Object
	tools  string // This is the JSON of those that the object has.

	mu      sync.Mutex
	current *connection // This is nil while the server is down.
	down    error       // This says why it is.
}

// Host adds the object, and waits for the server's first answer, for up to [object.Limits].Wait. A server that
// fails, then or later, is started again with back-off, and its calls are unreachable meanwhile. It ends with the
// executable, and so does all that it has started.
func Host(exe *object.Executable, config Config) error {
	if err := config.check(); err != nil {
		return fmt.Errorf("the MCP server %s: %w", config.Name, err)
	}
	config.Timeout = cmp.Or(config.Timeout, 5*time.Minute)
	s := &server{exe: exe, config: config, places: make(chan struct{}, cmp.Or(config.Parallel, 64))}
	s.setDown(errors.New("it has yet to answer"))
	if err := s.offer(context.Background(), nil); err != nil {
		return err
	}
	exe.AddHealthCheck(func() error {
		_, err := s.connected()
		return err
	})
	tried := make(chan struct{})
	exe.Go(func(ctx context.Context) { s.keepConnected(ctx, sync.OnceFunc(func() { close(tried) })) })
	select {
	case <-tried:
	case <-time.After(exe.Limits().Wait):
	}
	return nil
}

func (s *server) keepConnected(ctx context.Context, tried func()) {
	defer tried()
	const soundAfter = 10 * time.Second // A server that has run for this long has not just failed again.
	pauses := retry.Backoff{First: 100 * time.Millisecond, Longest: 30 * time.Second, Jitter: true}
	for {
		began := time.Now()
		err := s.serve(ctx, tried)
		s.setDown(err)
		if ctx.Err() != nil {
			return
		}
		s.exe.Logger().Warn("an MCP server is down, and will be tried again", "object", s.config.Name, "cause", s.shown(err))
		tried()
		if time.Since(began) > soundAfter {
			pauses.Reset()
		}
		if !pauses.Pause(ctx, nil) {
			return
		}
	}
}

func (s *server) setUp(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = c
	s.down = nil
}

func (s *server) setDown(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = nil
	s.down = fault.Errorf(object.ErrUnreachable, "the MCP server %s is down: %s", s.config.Name, s.shown(cause))
}

// shown hides the path of the server's URL too, where some services put the key.
func (s *server) shown(cause error) string {
	text := cause.Error()
	if address, err := url.Parse(s.config.URL); err == nil && address.RequestURI() != "/" {
		text = strings.ReplaceAll(text, address.RequestURI(), "/...")
	}
	return observe.RedactText(text)
}

func (s *server) connected() (*connection, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.down
}
