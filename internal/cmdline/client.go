package cmdline

import (
	"crypto/tls"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

// DefaultSecureURL takes the place of DefaultURL where there is an identity.
const DefaultSecureURL = "tls://127.0.0.1:6200"

// URLFlag is the flag that says which executable to talk to.
func URLFlag(name string) cli.Flag {
	return &cli.StringFlag{Name: name, EnvVars: []string{"BOND_URL"}, Usage: "`URL` of the executable or of its NATS cluster, or its host:port", DefaultText: DefaultURL}
}

// IdentityFlags are those of every command that dials.
func IdentityFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "identity", EnvVars: []string{"BOND_IDENTITY"}, Usage: "prove the key in `FILE`, over tls:// unless the URL says wss://"},
		&cli.BoolFlag{Name: "insecure", Usage: "talk to a TLS server that does not prove who it is"},
	}
}

// Address reads a URL that was given for a flag, or is empty for the default.
func Address(c *cli.Context, flag, url string) (transport.Address, error) {
	identified := c.String("identity") != ""
	switch {
	case url == "" && identified:
		url = DefaultSecureURL
	case url == "":
		url = DefaultURL
	case identified && !strings.Contains(url, "://"):
		url = "tls://" + url
	}
	address, err := transport.Parse(url)
	switch {
	case err != nil:
		return address, Usagef("--%s: %v", flag, err)
	case identified && address.IsNATS():
		return address, Usagef("an identity cannot be proved over NATS, where credentials take its place: leave out --identity")
	case identified && !address.IsSecure():
		return address, Usagef("an identity can be proved only over tls:// or wss://, not %s", address)
	case !identified && address.Name != "":
		return address, Usagef("cannot tell whether %s is at %s without --identity", address.Name, address.Nameless())
	}
	return address, nil
}

// NATS returns how to reach the cluster at an address, with what the environment says.
func NATS(address transport.Address) cluster.Config {
	return cluster.Config{URL: address.WithSecret()}.WithEnvironment()
}

// Reach lets exe dial the addresses. Those on NATS must be of one cluster.
func Reach(exe *object.Executable, addresses ...transport.Address) error {
	addresses = slices.DeleteFunc(slices.Clone(addresses), func(a transport.Address) bool { return !a.IsNATS() })
	if len(addresses) == 0 {
		return nil
	}
	first := addresses[0]
	isElsewhere := func(a transport.Address) bool { return a.Host != first.Host || a.Namespace != first.Namespace }
	if slices.ContainsFunc(addresses, isElsewhere) {
		return Usagef("give one NATS cluster and namespace, with commas between its servers")
	}
	return cluster.Connect(exe, NATS(addresses[0]))
}

// ClientConfig returns the Guard and TLS that the IdentityFlags ask for.
func ClientConfig(c *cli.Context) (config object.Config, err error) {
	config.TLS = &tls.Config{InsecureSkipVerify: c.Bool("insecure")}
	if c.String("identity") == "" {
		return config, nil
	}
	key, err := security.LoadKey(c.String("identity"))
	if err == nil {
		config.Guard, err = security.New(security.Config{Key: key, DialAnonymous: c.Bool("insecure")})
	}
	return config, err
}
