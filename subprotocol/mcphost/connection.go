package mcphost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/base/blocking"
)

// This file has one connection to the server, from its start to its end.

const (
	// startTimeout allows for a command that first downloads its server.
	startTimeout = 2 * time.Minute

	// checkPeriod is how often the tools are listed again. That also shows a server that is dead though its
	// connection is open.
	checkPeriod  = 30 * time.Second
	checkTimeout = time.Minute

	maxTools = 1000

	// maxMessage is far above what an answer may be, so that a large result fails only its own call.
	maxMessage = 128 << 20

	// replacePause is how often new tools wait for a moment at which no call is open.
	replacePause = 50 * time.Millisecond
)

// serve returns why the connection has ended. It calls ready once the tools can be used.
func (s *server) serve(ctx context.Context, ready func()) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	transport, stop, err := s.open(cancel)
	if err != nil {
		return err
	}
	defer func() { _ = stop() }() // Each way out has asked how it exited.

	changed := make(chan struct{}, 1)
	client := mcp.NewClient(&mcp.Implementation{Name: "bond", Version: "1"}, &mcp.ClientOptions{
		Capabilities:           new(mcp.ClientCapabilities),
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { blocking.Nudge(changed) },
	})
	tooSlow := time.AfterFunc(startTimeout, func() { cancel(fmt.Errorf("it has not answered within %v", startTimeout)) })
	session, err := client.Connect(ctx, transport, nil)
	tooSlow.Stop()
	if err != nil {
		return cmp.Or(stop(), context.Cause(ctx), err)
	}
	c := &connection{session: session, ctx: ctx, suspect: func() { blocking.Nudge(changed) }}
	s.exe.Go(func(context.Context) { cancel(cmp.Or(session.Wait(), errors.New("it has closed the connection"))) })

	err = s.followTools(c, changed, ready)
	s.setDown(err)
	cancel(err) // This fails the open calls, which Close would wait for.
	exit := stop()
	_ = session.Close() // It has ended already.
	return cmp.Or(exit, err)
}

// A connection is to one run of the server.
type connection struct {
	session *mcp.ClientSession
	ctx     context.Context // This ends with the connection.
	suspect func()          // This has the connection checked at once.
}

func (s *server) followTools(c *connection, changed <-chan struct{}, ready func()) error {
	for {
		tools, err := c.listTools()
		// A server that takes one request at a time may only be busy. Its call has a deadline of its own.
		isBusy := errors.Is(err, context.DeadlineExceeded) && len(s.places) > 0
		if err == nil {
			err = s.offer(c.ctx, tools)
		}
		if err != nil && !isBusy {
			return cmp.Or(context.Cause(c.ctx), err)
		}
		s.setUp(c)
		ready()
		select {
		case <-changed:
		case <-time.After(checkPeriod):
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
}

func (c *connection) listTools() (all []*mcp.Tool, err error) {
	ctx, cancel := context.WithTimeout(c.ctx, checkTimeout)
	defer cancel()
	all = []*mcp.Tool{}
	for tool, err := range c.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		if len(all) == maxTools {
			return nil, fmt.Errorf("it has too many tools: the limit is %d", maxTools)
		}
		all = append(all, tool)
	}
	return all, nil
}

// open returns the way to the server. The function stop, which may be called again, says how the server has
// exited if it has done so by itself. The function fail is called then.
func (s *server) open(fail func(error)) (_ mcp.Transport, stop func() error, err error) {
	if s.config.URL == "" {
		return s.start(fail)
	}
	sender := http.DefaultTransport.(*http.Transport).Clone()
	sender.MaxIdleConnsPerHost = cap(s.places)
	client := &http.Client{
		Transport: withHeaders{sender, s.config.Headers},
		// A redirection would take the headers, and so any token, to another server.
		CheckRedirect: func(next *http.Request, before []*http.Request) error {
			if next.URL.Host != before[0].URL.Host || next.URL.Scheme != before[0].URL.Scheme || len(before) > 5 {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	stop = func() error {
		sender.CloseIdleConnections()
		return nil
	}
	// A connection that fails is made anew, with back-off, so the SDK need not try for long.
	return &mcp.StreamableClientTransport{Endpoint: s.config.URL, HTTPClient: client, MaxRetries: 1, MaxEventSize: maxMessage}, stop, nil
}

type withHeaders struct {
	next    http.RoundTripper
	headers map[string]string
}

func (w withHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, value := range w.headers {
		r.Header.Set(name, value)
	}
	return w.next.RoundTrip(r)
}
