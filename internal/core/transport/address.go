package transport

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/internal/core/observe"
)

// An Address is a parsed URL that Bond can listen on or dial.
type Address struct {
	Scheme string // tcp, tls, ws, wss or nats
	Name   string // who is at the other end, if the URL says so before an @
	Host   string
	Port   string
	Path   string // ws and wss only

	// For nats, Host lists the servers with their ports, and nothing above but Scheme is set.
	Executable string // empty for any
	Namespace  string
	secret     string // what came before an @
}

// Parse reads tcp://host:port, ws://host:port/path, the same with tls and wss,
// a nats:// URL, or a bare host:port. An empty host means loopback.
func Parse(text string) (Address, error) {
	if strings.HasPrefix(text, natsPrefix) {
		return parseNATS(text)
	}
	full := text
	if !strings.Contains(full, "://") {
		full = "tcp://" + full
	}
	u, err := url.Parse(full)
	if err != nil || !isHost(u.Hostname()) {
		return Address{}, fmt.Errorf("%q is not an address such as tcp://127.0.0.1:6200", observe.RedactText(text))
	}
	a := Address{Scheme: u.Scheme, Name: u.User.Username(), Host: u.Hostname(), Port: u.Port(), Path: strings.TrimRight(u.Path, "/")}
	if a.Host == "" {
		a.Host = "127.0.0.1"
	}
	if _, has := u.User.Password(); has {
		return a, fmt.Errorf("%q: an address has no password", observe.RedactText(text))
	}
	if !a.IsSecure() && a.Scheme != "tcp" && a.Scheme != "ws" {
		return a, fmt.Errorf("%q: the scheme must be tcp, tls, ws, wss or nats", observe.RedactText(text))
	}
	if _, err := strconv.ParseUint(a.Port, 10, 16); err != nil {
		return a, fmt.Errorf("%q needs a port from 0 to 65535, as in tcp://127.0.0.1:6200", observe.RedactText(text))
	}
	if !a.isWebSocket() && a.Path != "" {
		return a, fmt.Errorf("%q: a %s address has no path", observe.RedactText(text), a.Scheme)
	}
	return a, nil
}

// isHost refuses what package url lets through, but that could not be written as a URL again.
func isHost(host string) bool {
	_, err := netip.ParseAddr(host)
	isOdd := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("[],", r) }
	return err == nil && !strings.ContainsFunc(host, isOdd) || !strings.ContainsAny(host, ":%[],")
}

// String leaves out any password or token.
func (a Address) String() string {
	if a.IsNATS() {
		return a.natsURL("")
	}
	u := url.URL{Scheme: a.Scheme, Host: a.HostPort(), Path: a.Path}
	if a.Name != "" {
		u.User = url.User(a.Name)
	}
	return u.String()
}

// Nameless returns the address as one may give it to others, or take it from them.
func (a Address) Nameless() Address {
	a.Name = ""
	return a
}

// IsSecure reports whether connections to the address use TLS.
func (a Address) IsSecure() bool { return a.Scheme == "tls" || a.Scheme == "wss" }

func (a Address) isWebSocket() bool { return a.Scheme == "ws" || a.Scheme == "wss" }

// HostPort returns the part that package net takes.
func (a Address) HostPort() string { return net.JoinHostPort(a.Host, a.Port) }

// IsLoopback reports whether only this machine can reach the host.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
