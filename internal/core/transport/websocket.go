package transport

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/bondkqml/bond/internal/syntax/frame"
)

// ErrFrameEnd is what a read returns between WebSocket frames. It wraps io.EOF
// so that a message left open ends with its frame; the stream goes on.
var ErrFrameEnd = fmt.Errorf("end of frame: %w", io.EOF)

const maxHandshakeSize = 16 << 10

func dialWebSocket(ctx context.Context, raw net.Conn, a Address) (Conn, error) {
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	dialer := websocket.Dialer{NetDial: func(string, string) (net.Conn, error) { return raw, nil }}
	ws, response, err := dialer.DialContext(ctx, Address{Scheme: "ws", Host: a.Host, Port: a.Port, Path: a.Path}.String(), nil) //nolint:bodyclose // the dialer closes it; raw has any TLS
	if err != nil {
		_ = raw.Close()
		if response != nil {
			return nil, fmt.Errorf("the server answered %s", response.Status)
		}
		return nil, fmt.Errorf("no WebSocket handshake; is it a tcp:// address? (%w)", Plain(err))
	}
	return newSocket(ws), nil
}

// acceptWebSocket lets a client that is no browser use any name for the host.
func (l *Listener) acceptWebSocket(raw net.Conn, noBrowser bool) (Conn, error) {
	_ = raw.SetDeadline(time.Now().Add(HandshakeTimeout)) // the upgrade clears it
	w := &handshake{conn: raw, header: http.Header{}}
	r, err := http.ReadRequest(bufio.NewReader(io.LimitReader(raw, maxHandshakeSize)))
	if err != nil {
		http.Error(w, "this port takes KQML over WebSocket: use a ws:// address", http.StatusBadRequest)
		return nil, err
	}
	if !noBrowser && !IsOwnHost(r.Host, l.Address.Host) && !l.certifies(r.Host) {
		http.Error(w, "the Host header names another machine", http.StatusForbidden)
		return nil, fmt.Errorf("refused Host %q", r.Host)
	}
	upgrader := websocket.Upgrader{CheckOrigin: func(r *http.Request) bool {
		return IsSameOrigin(r) || slices.Contains(l.origins, r.Header.Get("Origin"))
	}}
	ws, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return nil, err
	}
	return newSocket(ws), nil
}

// IsOwnHost reports whether a Host header is an IP address, localhost or the
// name listened on. Any other name could have been pointed here by a web page's
// own DNS.
func IsOwnHost(header, listening string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host = strings.Trim(header, "[]")
	}
	_, err = netip.ParseAddr(host)
	return err == nil || IsLoopback(host) || strings.EqualFold(host, listening)
}

// IsSameOrigin reports whether r comes from no web page, or from one of the
// server's own.
func IsSameOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin == "" || strings.EqualFold(host, r.Host)
}

// A handshake is the least of an HTTP server that an upgrade needs. With it a
// connection belongs to one goroutine from its first byte.
type handshake struct {
	conn   net.Conn
	header http.Header
}

func (h *handshake) Header() http.Header         { return h.header }
func (h *handshake) Write(p []byte) (int, error) { return h.conn.Write(p) }

func (h *handshake) WriteHeader(status int) {
	_, _ = fmt.Fprintf(h.conn, "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n",
		status, http.StatusText(status))
}

func (h *handshake) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.conn, bufio.NewReadWriter(bufio.NewReader(h.conn), bufio.NewWriter(h.conn)), nil
}

// A socket presents a WebSocket as a stream, with one message in each frame
// that it writes.
type socket struct {
	ws      *websocket.Conn
	reading io.Reader
	writing io.WriteCloser
	scanner frame.Scanner
}

func newSocket(ws *websocket.Conn) *socket {
	// A close frame is answered by CloseWrite, after the replies still owed.
	ws.SetCloseHandler(func(int, string) error { return nil })
	return &socket{ws: ws}
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.reading == nil {
		if _, s.reading, err = s.ws.NextReader(); err != nil {
			if _, closed := errors.AsType[*websocket.CloseError](err); closed {
				err = io.EOF
			}
			return 0, err
		}
	}
	if n, err = s.reading.Read(p); errors.Is(err, io.EOF) {
		s.reading, err = nil, ErrFrameEnd
	}
	return n, err
}

func (s *socket) Write(p []byte) (_ int, err error) {
	for rest := p; len(rest) > 0; {
		if s.writing == nil {
			rest = bytes.TrimLeft(rest, "\n")
			if len(rest) == 0 {
				break
			}
			if s.writing, err = s.ws.NextWriter(websocket.TextMessage); err != nil {
				return 0, err
			}
		}
		n, ended := s.scanner.Scan(rest)
		if _, err = s.writing.Write(rest[:n]); err == nil && ended {
			err = s.writing.Close()
			s.writing = nil
		}
		if err != nil {
			return 0, err
		}
		rest = rest[n:]
	}
	return len(p), nil
}

func (s *socket) CloseWrite() error {
	goodbye := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	return s.ws.WriteControl(websocket.CloseMessage, goodbye, time.Now().Add(HandshakeTimeout))
}

func (s *socket) Close() error { return s.ws.Close() }
