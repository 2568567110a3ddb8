package transport

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// authProtocol is agreed on in the TLS handshake by two ends that will both
// speak Bond's authentication before anything else.
const authProtocol = "bond-auth/1"

// TLS says how to make tls and wss connections.
type TLS struct {
	// Config may be nil. A listener without a certificate makes one up.
	Config *tls.Config
	// Authenticates offers Bond's authentication. A dialler then leaves it to that
	// to tell who is at the other end, and checks no certificate.
	Authenticates bool
}

func (t TLS) base() *tls.Config {
	c := t.Config.Clone()
	if c == nil {
		c = new(tls.Config)
	}
	c.MinVersion, c.DynamicRecordSizingDisabled = tls.VersionTLS13, true
	if t.Authenticates {
		c.NextProtos = []string{authProtocol, "http/1.1"}
	}
	return c
}

func (t TLS) client(host string) *tls.Config {
	c := t.base()
	c.InsecureSkipVerify = c.InsecureSkipVerify || t.Authenticates
	if c.ServerName == "" {
		c.ServerName = host
	}
	return c
}

func (t TLS) server() (*tls.Config, error) {
	c := t.base()
	c.SessionTicketsDisabled = true
	if len(c.Certificates) > 0 || c.GetCertificate != nil {
		return c, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	self := &x509.Certificate{DNSNames: []string{"localhost"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(100, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, self, self, key.Public(), key)
	c.Certificates = []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}
	return c, err
}

// A secureConn closes at once. A tls.Conn first says goodbye, which may block.
type secureConn struct{ *tls.Conn }

func (c secureConn) Close() error { return c.NetConn().Close() }

var errNoTLS = errors.New("the other end does not speak TLS")

// NeedsTLS is the :code of the error that a plain client gets from a TLS listener.
const NeedsTLS = "needs-tls"

func explainTLS(raw net.Conn) {
	_ = raw.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(raw, "(error :code "+NeedsTLS+` :comment "this port takes TLS: use tls:// or wss://, and an identity if trust is on")`+"\n")
	_ = Stream(raw).CloseWrite()
	_, _ = io.Copy(io.Discard, raw) // closing with input unread could destroy the explanation
}

// secure runs the TLS handshake. It returns a channel binding if both ends
// offered Bond's authentication.
func secure(ctx context.Context, conn *tls.Conn) (_ net.Conn, binding []byte, err error) {
	if err := conn.HandshakeContext(ctx); err != nil {
		if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
			return nil, nil, errNoTLS
		}
		if _, unknown := errors.AsType[*tls.CertificateVerificationError](err); unknown {
			return nil, nil, fmt.Errorf("%w; to have the server prove who it is with a key, %w", err, ErrNeedsIdentity)
		}
		return nil, nil, fmt.Errorf("no TLS handshake: %v", Plain(err)) //nolint:errorlint // or Plain would strip the words
	}
	if state := conn.ConnectionState(); state.NegotiatedProtocol == authProtocol {
		binding, err = state.ExportKeyingMaterial("EXPORTER-Channel-Binding", nil, 32)
	}
	return secureConn{conn}, binding, err
}

// certifies reports whether the listener's certificate is for a Host header.
func (l *Listener) certifies(header string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host = header
	}
	if l.tls == nil {
		return false
	}
	for _, c := range l.tls.Certificates {
		if c.Leaf != nil && c.Leaf.VerifyHostname(host) == nil {
			return true
		}
	}
	return l.tls.GetCertificate != nil
}

// ErrNeedsIdentity is part of the error of a dial that cannot succeed without trust.
var ErrNeedsIdentity = errors.New("use an identity")
