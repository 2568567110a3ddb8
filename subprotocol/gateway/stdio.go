package gateway

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/subprotocol/gateway/internal/web"
	"github.com/bondkqml/bond/subprotocol/internal/mcplines"
)

// ServeMCP serves one MCP client on a pair of streams, such as standard input and output. It returns when ctx
// ends, or when in has ended and its requests are answered. The client has the executable's own rights.
func (g *Gateway) ServeMCP(ctx context.Context, in io.ReadCloser, out io.WriteCloser) error {
	exe := g.catalog.Executable()
	open := &openRequests{WriteCloser: out, ids: map[jsonrpc.ID]bool{}, answered: make(chan struct{}, 1)}
	lines := mcplines.NewReader(in, web.MaxBody)
	lines.OnStray = func(string) { exe.Logger().Error("a line of the input is no MCP message, and is passed over") }
	lines.OnMessage = open.note
	lines.OnEnd = func() {
		ctx, cancel := context.WithTimeout(ctx, exe.Limits().Wait)
		defer cancel()
		open.await(ctx)
	}
	err := g.tools.Run(ctx, &mcp.IOTransport{Reader: lines, Writer: open})
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// openRequests watches what is written, to tell which requests have yet to be answered.
type openRequests struct {
	io.WriteCloser
	answered chan struct{}

	mu  sync.Mutex
	ids map[jsonrpc.ID]bool
}

func (o *openRequests) note(m jsonrpc.Message) {
	if r, ok := m.(*jsonrpc.Request); ok && r.IsCall() && r.Method != "subscriptions/listen" { // That has no end.
		o.mu.Lock()
		defer o.mu.Unlock()
		o.ids[r.ID] = true
	}
}

// Write is given one message at a time.
func (o *openRequests) Write(line []byte) (int, error) {
	n, err := o.WriteCloser.Write(line)
	m, _ := jsonrpc.DecodeMessage(line) // The SDK has written it.
	if r, ok := m.(*jsonrpc.Response); ok {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.ids, r.ID)
		blocking.Nudge(o.answered)
	}
	return n, err
}

func (o *openRequests) count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.ids)
}

func (o *openRequests) await(ctx context.Context) {
	for o.count() > 0 {
		select {
		case <-o.answered:
		case <-ctx.Done():
			return
		}
	}
}
