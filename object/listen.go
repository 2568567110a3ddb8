package object

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/bondkqml/bond/internal/transport"
)

// maxRefusals bounds the connections that are being told of the link limit at
// one time. Any more are just closed.
const maxRefusals = 64

func (e *Executable) listen(url string, config Config) error {
	address, err := transport.Parse(url)
	if err != nil {
		return err
	}
	switch {
	case address.IsNATS():
		return fmt.Errorf("cannot listen on %s: join it with --nats, or with package cluster", address)
	case address.Name != "" && e.guard == nil:
		return fmt.Errorf("%s gives its clients an identity, which limits nothing unless trust is on", address)
	case transport.IsLoopback(address.Host) || config.Insecure || config.Network != nil:
	case e.guard == nil:
		return fmt.Errorf("%s is not a loopback address, and anyone who reached it could use every object; turn trust on (--identity), or set Insecure (--insecure)", address)
	case !address.IsSecure():
		return fmt.Errorf("%s is not a loopback address, and its links would be neither encrypted nor authenticated; use tls://, or set Insecure (--insecure)", address)
	}
	l, err := transport.Listen(e.network, address, e.tls, config.Origins)
	if err != nil {
		return err
	}
	e.listeners = append(e.listeners, l)
	return nil
}

// Accept lets in the connections that Config.Hold has kept waiting.
func (e *Executable) Accept() {
	e.acceptOnce.Do(func() {
		for _, l := range e.listeners {
			e.spawn(func() { e.accept(l) })
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.accepted = true; e.carrier != nil {
			e.carrier.Accept()
		}
	})
}

func (e *Executable) accept(l *transport.Listener) {
	refusing := make(chan struct{}, maxRefusals)
	var retry backoff
	for {
		raw, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of file descriptors, say
			if e.warn("cannot accept a connection", "listener", l.Address.String(), "error", err); !sleep(e.ctx, retry.next()) {
				return
			}
			continue
		}
		retry = backoff{}
		refusal := e.admit()
		if refusal != nil && len(refusing) == cap(refusing) {
			_ = raw.Close()
			continue
		} else if refusal != nil {
			refusing <- struct{}{}
		}
		started := e.spawn(func() {
			if e.welcome(l, raw, refusal); refusal != nil {
				<-refusing
			}
		})
		if !started {
			_ = raw.Close()
		}
	}
}

// welcome makes a link of raw, or tells it why not.
func (e *Executable) welcome(l *transport.Listener, raw net.Conn, refusal *Error) {
	defer context.AfterFunc(e.ctx, func() { _ = raw.Close() })()
	conn, err := l.Handshake(raw)
	switch {
	case err == nil && refusal == nil:
		if p, err := e.challenge(e.ctx, conn, l.Address, false); err != nil {
			e.dismiss(nil)
			e.warn("a link was refused", "link", raw.RemoteAddr().String(), "cause", err)
		} else {
			_, _ = e.startLink(conn.Conn, p, raw.RemoteAddr().String(), hostOf(raw.RemoteAddr()), false) // fails only when closing
		}
		return
	case err == nil:
		_ = raw.SetDeadline(time.Now().Add(time.Second))
		_, _ = io.WriteString(conn, refusal.Message().String()+"\n")
		_ = conn.CloseWrite()
		_, _ = io.Copy(io.Discard, raw) // closing with input unread could destroy the refusal
	case refusal == nil:
		e.dismiss(nil)
		e.log.Debug("handshake failed", "link", raw.RemoteAddr().String(), "error", err)
	}
	_ = raw.Close()
}
