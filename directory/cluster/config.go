package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/transport"
)

// Config says which cluster to use, and how. Only URL is needed.
type Config struct {
	// URL names one or more servers: nats://user:password@one:4222,two:4222?namespace=shop.
	// A token may stand for the user and password. tls:// refuses a server without TLS.
	URL string

	// Namespace keeps this system apart from others on the same servers. By default it is the
	// URL's, or "default".
	Namespace string

	// Identity is what all traffic from NATS counts as, if trust is on: "nats" by default.
	Identity string

	// Credentials, NKey, CA, Certificate and Key name files, as for NATS's own tools.
	Credentials, NKey, CA, Certificate, Key string

	// Options are applied after Bond's own, for any other way to connect.
	Options []nats.Option

	// Replicas and Lease are fixed when the first executable creates the buckets. Later
	// executables' values are ignored. The defaults are 3 replicas, or 1 on a single server, and a
	// lease of 15 s.
	Replicas int
	Lease    time.Duration

	// Room is how many bytes of JetStream the cluster's streams share. It too is fixed by the first
	// executable. By default it is a quarter of what JetStream can reserve, or all of that up to 1
	// GiB.
	Room int64

	// Policies is as for [directory.Config].
	Policies map[string]directory.Policy
}

const (
	defaultNamespace = "default"
	defaultLease     = 15 * time.Second
	shortestLease    = time.Second
)

// WithEnvironment fills in what c leaves empty from the variables that NATS's own tools read:
// NATS_CREDS, NATS_NKEY, NATS_CA, NATS_CERT, NATS_KEY, NATS_USER, NATS_PASSWORD and NATS_TOKEN.
func (c Config) WithEnvironment() Config {
	settings := map[string]*string{
		"NATS_CREDS": &c.Credentials,
		"NATS_NKEY":  &c.NKey,
		"NATS_CA":    &c.CA,
		"NATS_CERT":  &c.Certificate,
		"NATS_KEY":   &c.Key,
	}
	for variable, setting := range settings {
		*setting = cmp.Or(*setting, os.Getenv(variable))
	}
	if !strings.Contains(c.URL, "@") {
		user := cmp.Or(os.Getenv("NATS_USER"), os.Getenv("NATS_TOKEN"))
		credentials := login(user, os.Getenv("NATS_PASSWORD"))
		c.Options = append([]nats.Option{credentials}, c.Options...)
	}
	return c
}

func login(user, password string) nats.Option {
	if password == "" {
		return nats.Token(user)
	}
	return nats.UserInfo(user, password)
}

var namespaceForm = regexp.MustCompile(`^[a-z0-9-]{1,32}$`)

// Check returns what is wrong with c, as far as that shows without a connection.
func (c Config) Check() error {
	_, err := c.address()
	return err
}

// address checks the configuration, and returns where to connect. The default namespace is left out
// of the address.
func (c Config) address() (transport.Address, error) {
	url := strings.ReplaceAll(c.URL, "tls://", "nats://")
	if !strings.Contains(url, "://") {
		url = "nats://" + url
	} else if !strings.HasPrefix(url, "nats://") {
		return transport.Address{}, errors.New("a NATS URL begins with nats:// or tls://")
	}
	a, err := transport.Parse(url)
	if err != nil {
		return a, err
	}
	namespace := fold.Case(cmp.Or(c.Namespace, a.Namespace, defaultNamespace))
	switch {
	case !namespaceForm.MatchString(namespace):
		return a, fmt.Errorf("%.80q cannot be a namespace: use up to 32 letters, digits and hyphens", namespace)
	case a.Namespace != "" && !strings.EqualFold(a.Namespace, namespace):
		return a, fmt.Errorf("the namespace is given as both %s and %s", namespace, a.Namespace)
	case c.Replicas < 0 || c.Replicas > 5:
		return a, fmt.Errorf("NATS keeps from 1 to 5 replicas, not %d", c.Replicas)
	case c.Lease != 0 && c.Lease < shortestLease:
		return a, fmt.Errorf("a lease lasts at least %v, not %v", shortestLease, c.Lease)
	case c.Room != 0 && c.Room < smallestRoom:
		return a, fmt.Errorf("a cluster needs room for at least %d bytes, not %d", smallestRoom, c.Room)
	case (c.Certificate == "") != (c.Key == ""):
		return a, errors.New("a client certificate for NATS needs its key, and the key its certificate")
	}
	a.Namespace = namespace
	if namespace == defaultNamespace {
		a.Namespace = ""
	}
	return a, nil
}

// security returns the options that say who connects, and whom it trusts.
func (c Config) security(a transport.Address) (options []nats.Option, err error) {
	user, password, err := a.User()
	if err != nil {
		return nil, err
	}
	if user != "" {
		options = append(options, login(user, password))
	}
	if strings.HasPrefix(c.URL, "tls://") {
		options = append(options, nats.Secure())
	}
	if c.CA != "" {
		options = append(options, markTLSFile(nats.RootCAs(c.CA)))
	}
	if c.Certificate != "" {
		options = append(options, markTLSFile(nats.ClientCert(c.Certificate, c.Key)))
	}
	if c.Credentials != "" {
		options = append(options, nats.UserCredentials(c.Credentials))
	}
	if c.NKey != "" {
		seed, err := nats.NkeyOptionFromSeed(c.NKey)
		if err != nil {
			return nil, fmt.Errorf("cannot use %s as an NKey: %w", c.NKey, err)
		}
		options = append(options, seed)
	}
	return append(options, c.Options...), nil
}
