// Package mcplines reads MCP from a pipe. The SDK ends a connection at the first line that is no message,
// though programs do print such lines.
package mcplines

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// A Reader gives only the lines that are messages. Set its functions before it is used.
type Reader struct {
	OnStray   func(line string)
	OnMessage func(jsonrpc.Message) // This may be nil.
	OnEnd     func()                // This may be nil. It is called before the end is reported.

	source io.Closer
	lines  *bufio.Scanner
	rest   []byte
}

// NewReader fails at a line that is longer than limit.
func NewReader(source io.ReadCloser, limit int) *Reader {
	r := &Reader{source: source, lines: bufio.NewScanner(source)}
	r.lines.Buffer(nil, limit)
	return r
}

func (r *Reader) Read(into []byte) (int, error) {
	for len(r.rest) == 0 {
		if !r.lines.Scan() {
			if r.OnEnd != nil {
				r.OnEnd()
			}
			return 0, cmp.Or(r.lines.Err(), io.EOF)
		}
		r.take(bytes.TrimSpace(r.lines.Bytes()))
	}
	n := copy(into, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func (r *Reader) take(line []byte) {
	if len(line) == 0 {
		return
	}
	m, err := jsonrpc.DecodeMessage(line)
	if err != nil || !json.Valid(line) {
		r.OnStray(string(line))
		return
	}
	if r.OnMessage != nil {
		r.OnMessage(m)
	}
	r.rest = slices.Concat(line, []byte("\n"))
}

// Close closes the source.
func (r *Reader) Close() error { return r.source.Close() }
