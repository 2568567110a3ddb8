package transport

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/bondkqml/bond/internal/core/observe"
)

const natsPrefix = "nats://"

// parseNATS reads nats://secret@server,server/executable?namespace=word, in which all but
// one server may be left out. As in NATS's own tools, each server may repeat the scheme and
// the secret.
func parseNATS(text string) (Address, error) {
	a := Address{Scheme: "nats"}
	var servers []string
	var tail string
	for server := range strings.SplitSeq(text, ",") {
		server = strings.TrimPrefix(strings.TrimSpace(server), natsPrefix)
		if i := strings.LastIndexByte(server, '@'); i >= 0 {
			a.secret, server = server[:i], server[i+1:]
		}
		if i := strings.IndexAny(server, "/?"); i >= 0 {
			server, tail = server[:i], server[i:]
		}
		u, err := url.Parse(natsPrefix + server)
		if err == nil && u.Port() != "" {
			_, err = strconv.ParseUint(u.Port(), 10, 16)
		}
		if err != nil || server == "" || !isHost(u.Hostname()) { // the text may be part of a password, so it is not repeated
			return a, fmt.Errorf("server %d of the NATS URL is not one such as nats://127.0.0.1:4222; a comma in a password is written %%2C", len(servers)+1)
		}
		hostPort := net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "4222"))
		servers = append(servers, strings.TrimPrefix((&url.URL{Host: hostPort}).String(), "//"))
	}
	a.Host = strings.Join(servers, ",")
	u, err := url.Parse(natsPrefix + "server" + tail)
	if err != nil {
		return a, fmt.Errorf("cannot read %q in a NATS URL", observe.RedactText(tail))
	}
	a.Executable = strings.TrimPrefix(u.Path, "/")
	for key, values := range u.Query() {
		a.Namespace = values[0]
		if key != "namespace" {
			return a, fmt.Errorf("a NATS URL takes ?namespace=, not ?%s=", key)
		}
	}
	return a, nil
}

// IsNATS reports whether only a [Carrier] can dial the address.
func (a Address) IsNATS() bool { return a.Scheme == "nats" }

func (a Address) natsURL(secret string) string {
	u := url.URL{}
	if a.Executable != "" {
		u.Path = "/" + a.Executable
	}
	if a.Namespace != "" {
		u.RawQuery = url.Values{"namespace": {a.Namespace}}.Encode()
	}
	return natsPrefix + secret + a.Host + strings.ReplaceAll(u.String(), ",", "%2C")
}

// WithSecret is String with any password or token.
func (a Address) WithSecret() string {
	if a.secret == "" {
		return a.String()
	}
	return a.natsURL(a.secret + "@")
}

// User returns the credentials in a NATS address. A token is a user without a password.
func (a Address) User() (user, password string, err error) {
	user, password, _ = strings.Cut(a.secret, ":")
	if user, err = url.PathUnescape(user); err == nil {
		password, err = url.PathUnescape(password)
	}
	if err != nil {
		return "", "", fmt.Errorf("the credentials for %s cannot be read: a %% in them is written %%25", a)
	}
	return user, password, nil
}
