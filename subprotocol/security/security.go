// Package security lets executables prove who they are, and says what each may do.
//
// An [Authority] keeps the public keys. A [Trust] is the guard of one executable:
//
//	key, err := security.LoadKey("alpha.key")
//	trust, err := security.New(security.Config{
//		Key:   key,
//		Allow: []security.Rule{{Identity: "ann", Object: "counter"}},
//	})
//	exe, err := object.Start(object.Config{
//		Name: "alpha", Listen: []string{"tls://0.0.0.0:6200"}, Guard: trust,
//	})
//
// Whatever no rule allows is denied. The executable logs each distinct denial once, with
// the rule that would allow it. [Rights] names what Bond's own parts need.
package security

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// Two identities that need no key. A rule covers them only if it names them.
const (
	Anonymous = keys.Anonymous // Anonymous is a link that has proved nothing.
	Attached  = keys.Attached  // Attached is a program that the executable started.
)

// Config says who an executable is and whom it trusts.
type Config struct {
	// Key is the executable's own. It may be nil if Authority is set, and the
	// identity is then "authority".
	Key *Key

	// Authority, if not nil, is hosted by this executable: see [Authority.Host].
	Authority *Authority

	// Allow is the access list.
	Allow []Rule

	// Names gives, for an identity, the patterns of the names that it may register
	// for an agent, claim in the directory or invite. Each may take its own.
	Names map[string][]string

	// Relays are the identities that may speak for any other.
	Relays []string

	// Mutual refuses a client that proves no key, unless its listener's URL gives
	// it an identity. Servers must prove theirs in any case, unless DialAnonymous.
	Mutual bool

	// DialAnonymous allows TLS links to servers that prove nothing.
	DialAnonymous bool

	// Recheck is how often the authority is asked about keys in use: 30 s.
	Recheck time.Duration

	// Grace is how long links stay open while it does not answer: 5 minutes.
	Grace time.Duration

	// Network, if not nil, is what the authority is dialled with.
	Network object.Network
}

// A Trust is an [object.Guard]. It is safe for concurrent use, and its goroutines
// end with the last link that it has let in.
type Trust struct {
	config  Config
	policy  policy
	asking  chan struct{} // asking holds one value for each connection to the authority.
	watches watches
	signers signers
	bearers signers // These are the tokens whose signatures have lately been checked.
}

const maxAsking = 64

// New makes a Trust. It does not need the authority to be up.
func New(config Config) (*Trust, error) {
	switch a := config.Authority; {
	case config.Key == nil && a == nil:
		return nil, errors.New("trust needs a key, or an authority to host")
	case config.Key == nil:
		config.Key = a.key.Load()
	case a != nil && !bytes.Equal(a.Public().file.AuthorityKey, config.Key.file.AuthorityKey):
		return nil, fmt.Errorf("the key of %s is from another authority than the one in %s", config.Key, a.dir)
	}
	config.Recheck = cmp.Or(config.Recheck, 30*time.Second)
	config.Grace = cmp.Or(config.Grace, 5*time.Minute)
	if config.Recheck < 0 || config.Grace <= config.Recheck {
		return nil, fmt.Errorf("recheck (%v) must be above zero, and grace (%v) longer", config.Recheck, config.Grace)
	}
	config.Network = cmp.Or[object.Network](config.Network, transport.System{})
	t := &Trust{config: config, asking: make(chan struct{}, maxAsking)}
	return t, t.policy.init(config)
}

// Name returns the executable's identity.
func (t *Trust) Name() string { return t.config.Key.Name() }

// Principal returns the rights of an identity that is no longer there to ask, for
// work that it left behind. Give it what [object.Principal] said at the time.
func (t *Trust) Principal(name string, proven bool) object.Principal {
	if proven {
		return t.policy.principal(name, vouched)
	}
	return t.policy.principal(name, unproven)
}

// As returns a Trust for another key of the same authority. It allows nothing.
func (t *Trust) As(key *Key) (*Trust, error) {
	c := t.config
	return New(Config{Key: key, Recheck: c.Recheck, Grace: c.Grace, Network: c.Network})
}

// Admit learns who is at the other end of a channel.
func (t *Trust) Admit(ctx context.Context, c object.Channel) (object.Principal, error) {
	c.Name = fold.Case(c.Name)
	switch {
	case c.Conn == nil:
		return t.policy.principal(Attached, unproven), nil
	case c.Binding == nil:
		name, err := t.withoutProof(c)
		return t.policy.principal(name, unproven), err
	}
	h := handshake{trust: t, channel: c, own: t.config.Key}
	if err := h.run(ctx); err != nil {
		return nil, err
	}
	if h.proven && h.other != keys.Authority {
		t.watch(ctx, c, h.other, h.verdict)
	}
	if h.proven {
		return t.keyHolder(h.other, h.verdict.Key), nil
	}
	return t.policy.principal(h.other, unproven), nil
}

// withoutProof returns the identity of an end that has proved none.
func (t *Trust) withoutProof(c object.Channel) (string, error) {
	serverMustProve := c.Name != "" || !t.config.DialAnonymous
	// Those who come to the authority to verify others need no key.
	mayBeVerifier := t.config.Authority != nil && c.Binding != nil
	switch {
	case c.Dialed && c.TLS && serverMustProve:
		return "", fault.Errorf(object.ErrDenied, "the server did not prove who it is")
	case c.Name != "":
		return c.Name, nil
	case !c.Dialed && t.config.Mutual && !mayBeVerifier:
		return "", fault.Errorf(object.ErrDenied, "%s takes only clients that prove who they are", t.Name())
	}
	return Anonymous, nil
}

// Invite has the authority reserve a name for an agent that this identity is
// about to start. It returns a token that [Trust.Join] can spend, once, within a
// minute. Send it only over an authenticated link.
func (t *Trust) Invite(ctx context.Context, name string) (token string, err error) {
	answer, err := ask(ctx, t, t.config.Key, invite, invitee{name}, func(a *Authority, _ context.Context, who invitee) (invited, error) {
		return a.inviteFor(t.Name(), who)
	})
	return answer.Token, err
}

// Join makes a key pair for a name, and spends a token to publish its public half.
func (t *Trust) Join(ctx context.Context, name, token string) (*Key, error) {
	if token == "" {
		return nil, fault.Errorf(object.ErrBadArgument, "joining needs a token")
	}
	return t.publish(ctx, fold.Case(name), func(p *keys.Publication) { p.Token = token })
}

// Renew makes and publishes a new key for this identity, good for as long as the
// old one was. The old one, and with it this Trust, can then prove nothing.
func (t *Trust) Renew(ctx context.Context) (*Key, error) {
	old := t.config.Key.file.Private()
	if old == nil {
		return nil, errors.New("there is no private key to renew")
	}
	return t.publish(ctx, t.Name(), func(p *keys.Publication) { p.OldSignature = p.Succession().Sign(old) })
}

func (t *Trust) publish(ctx context.Context, name string, entitle func(*keys.Publication)) (*Key, error) {
	key := t.issuer().generate(name)
	p := keys.Publication{Name: name, Key: key.file.Public()}
	entitle(&p)
	p.Signature = p.Statement().Sign(key.file.Private())
	if _, err := ask(ctx, t, key.public(), publish, p, (*Authority).publish); err != nil {
		return nil, err
	}
	return key, nil
}

// issuer returns a key that says where the authority is now.
func (t *Trust) issuer() *Key {
	if a := t.config.Authority; a != nil {
		return a.Public()
	}
	return t.config.Key
}
