package cluster

import (
	"errors"
	"net"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

var (
	credentialErrors = []error{nats.ErrAuthorization, nats.ErrAuthExpired, nats.ErrAuthRevoked, nats.ErrAccountAuthExpired}
	tlsErrors        = []error{nats.ErrTLS, nats.ErrSecureConnRequired, nats.ErrSecureConnWanted, nats.ErrMultipleTLSConfigs}
)

// explainConnect turns the failure to connect into an error that says what to change.
func (c *conn) explainConnect(err error) error {
	switch {
	case isAny(err, credentialErrors):
		return fault.Errorf(object.ErrDenied, "NATS at %s refused the credentials (%v): give a user and password or a token in the URL, or a file in NATS_CREDS", c.address.Host, err)
	case isTLSFailure(err):
		return fault.Errorf(object.ErrDenied, "no TLS with NATS at %s (%v): NATS_CA, NATS_CERT and NATS_KEY name the files", c.address.Host, err)
	}
	return fault.Errorf(object.ErrUnreachable, "cannot reach NATS at %s: %v", c.address.Host, transport.Plain(err))
}

func isAny(err error, targets []error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func isTLSFailure(err error) bool {
	if _, badFile := errors.AsType[tlsFileError](err); badFile {
		return true
	}
	// In TLS 1.3 the server refuses a client's certificate only after the handshake, so nats.go
	// may pass on the alert as it is. This operation is how crypto/tls marks an alert.
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "remote error" {
		return true
	}
	return isAny(err, tlsErrors)
}

// A tlsFileError says that a certificate or a key cannot be loaded. nats.go has no type for that.
type tlsFileError struct{ error }

// markTLSFile has an option that loads such a file fail with a [tlsFileError].
func markTLSFile(option nats.Option) nats.Option {
	return func(options *nats.Options) error {
		if err := option(options); err != nil {
			return tlsFileError{err}
		}
		return nil
	}
}
