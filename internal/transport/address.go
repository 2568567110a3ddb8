package transport

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// An Address is a parsed URL that Bond can listen on or dial.
type Address struct {
	Scheme string // tcp or ws
	Host   string
	Port   string
	Path   string // ws only
}

// Parse reads tcp://host:port, ws://host:port/path or a bare host:port. An
// empty host means loopback.
func Parse(text string) (Address, error) {
	full := text
	if !strings.Contains(full, "://") {
		full = "tcp://" + full
	}
	u, err := url.Parse(full)
	if err != nil {
		return Address{}, fmt.Errorf("%q is not an address such as tcp://127.0.0.1:6200", text)
	}
	a := Address{Scheme: u.Scheme, Host: u.Hostname(), Port: u.Port(), Path: strings.TrimSuffix(u.Path, "/")}
	if a.Host == "" {
		a.Host = "127.0.0.1"
	}
	if a.Scheme != "tcp" && a.Scheme != "ws" {
		return a, fmt.Errorf("%q: the scheme must be tcp or ws", text)
	}
	if _, err := strconv.ParseUint(a.Port, 10, 16); err != nil {
		return a, fmt.Errorf("%q needs a port from 0 to 65535, as in tcp://127.0.0.1:6200", text)
	}
	if a.Scheme == "tcp" && a.Path != "" {
		return a, fmt.Errorf("%q: a tcp address has no path", text)
	}
	return a, nil
}

func (a Address) String() string { return a.Scheme + "://" + a.HostPort() + a.Path }

// HostPort returns the part that package net takes.
func (a Address) HostPort() string { return net.JoinHostPort(a.Host, a.Port) }

// IsLoopback reports whether only this machine can reach the host.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
