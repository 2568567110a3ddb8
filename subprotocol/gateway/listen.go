package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/inside"
)

// A Listener says where a gateway serves HTTP.
type Listener struct {
	// Address is HOST:PORT, or a URL with the scheme http or https. An empty host means loopback, and port 0
	// picks a free one.
	Address string

	// TLS has the certificate for https.
	TLS *tls.Config

	// Insecure allows an address beyond loopback without both TLS and trust.
	Insecure bool
}

const (
	maxConnections = 10_000
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute

	// lastWritesTimeout lets the answers that an executable has drained reach their clients. It is within
	// the time that Close gives a goroutine.
	lastWritesTimeout = 500 * time.Millisecond
)

// Listen serves HTTP until the executable closes, and returns the URL. It begins once that accepts links.
func (g *Gateway) Listen(l Listener) (url string, err error) {
	exe := g.catalog.Executable()
	address, scheme, err := l.check(exe.Guard() != nil)
	if err := errors.Join(err, g.catalog.CheckGuard()); err != nil {
		return "", err
	}
	socket, err := net.Listen("tcp", address.HostPort())
	if err != nil {
		return "", err
	}
	_, address.Port, _ = net.SplitHostPort(socket.Addr().String()) // A TCP address has one.
	socket = netutil.LimitListener(socket, maxConnections)
	if scheme == "https" {
		socket = tls.NewListener(socket, l.TLS)
	}
	server := &http.Server{
		Handler:           g,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(exe.Logger().Handler(), slog.LevelDebug),
	}
	exe.Go(func(ctx context.Context) {
		select {
		case <-inside.Executable(exe).Connector().Accepted():
		case <-ctx.Done():
		}
		if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			exe.Logger().Error("the gateway has stopped listening", "error", err)
		}
	})
	exe.Go(func(ctx context.Context) {
		<-ctx.Done()
		lastWrites, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWritesTimeout)
		defer cancel()
		if server.Shutdown(lastWrites) != nil {
			_ = server.Close() // This cuts off the clients that are too slow.
		}
	})
	return scheme + "://" + address.HostPort(), nil
}

func (l Listener) check(hasTrust bool) (address transport.Address, scheme string, err error) {
	scheme, hostPort, hasScheme := strings.Cut(l.Address, "://")
	if !hasScheme {
		scheme = "http"
		hostPort = l.Address
	}
	address, err = transport.Parse(strings.TrimSuffix(hostPort, "/"))
	if err != nil || address.Name != "" || strings.Contains(hostPort, "://") || scheme != "http" && scheme != "https" {
		return address, "", fmt.Errorf("%.100q is not an address for HTTP, such as 127.0.0.1:8080 or https://0.0.0.0:8443", observe.RedactText(l.Address))
	}
	hasCertificate := l.TLS != nil && (len(l.TLS.Certificates) > 0 || l.TLS.GetCertificate != nil)
	switch {
	case scheme == "https" && !hasCertificate:
		err = fmt.Errorf("%s needs a certificate and its key, which the table [tls] of the configuration gives", l.Address)
	case l.Insecure || transport.IsLoopback(address.Host):
	case !hasTrust:
		err = fmt.Errorf("%s is not a loopback address, and %w; turn trust on, or set Insecure", l.Address, core.ErrUnguarded)
	case scheme != "https":
		err = fmt.Errorf("%s is not a loopback address, and %w; use https://, or set Insecure", l.Address, core.ErrUnencrypted)
	}
	return address, scheme, err
}
