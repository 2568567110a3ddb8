package security

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/tomlfile"
	"github.com/bondkqml/bond/object"
)

// The files of an authority. A revocation is a file that nothing rewrites, and a
// token is spent by removing its file, so that commands can work on the directory
// while it is served.
const (
	privateFile = "authority.key"
	publicFile  = "authority.pub"
	keysDir     = "keys"    // Each file is named for its identity.
	revokedDir  = "revoked" // Each file is named for the hash of its key.
	tokensDir   = "tokens"  // Each file is named for the hash of its token.
)

const (
	// invitationLife gives a person time to carry an invitation to a machine.
	invitationLife = time.Hour
	maxTokens      = 1000
	// maxRenewals is how many of its earlier keys a registration remembers.
	maxRenewals = 16
)

// An Authority is the authentication agent's register of public keys, kept in a
// directory. Its methods are safe for concurrent use.
type Authority struct {
	dir string
	key atomic.Pointer[Key]
	mu  sync.Mutex // mu is held while a name's key changes.
}

// A Registration is what an authority knows of an identity.
type Registration struct {
	Name    string    `json:"name"              toml:"name"`
	Issued  time.Time `json:"issued"            toml:"issued"`
	Expires time.Time `json:"expires"           toml:"expires"`

	// Starter is empty if the operator issued the key.
	Starter string `json:"starter,omitempty" toml:"starter,omitempty"`

	Revoked bool `json:"revoked"           toml:"-"`
}

type registration struct {
	Registration
	Key keys.Bytes `toml:"public-key"`

	// RenewedFrom lists the keys that led to this one by renewal, oldest first. Format 1 lacks it.
	RenewedFrom []keys.Bytes `toml:"renewed-from,omitempty"`
}

func (r registration) renews(key keys.Bytes) bool {
	return slices.ContainsFunc(r.RenewedFrom, func(earlier keys.Bytes) bool { return bytes.Equal(earlier, key) })
}

// CreateAuthority makes an authority in dir, to be served at url.
func CreateAuthority(dir, url string) (*Authority, error) {
	if err := keys.CheckAuthority(url); err != nil {
		return nil, err
	}
	for _, sub := range []string{keysDir, revokedDir, tokensDir} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return nil, err
		}
	}
	a := &Authority{dir: dir}
	file := keys.File{Name: keys.Authority, Authority: url, Seed: keys.Random()}
	file.AuthorityKey = file.Public()
	return a, a.keep(&Key{&file}, false)
}

func (a *Authority) keep(key *Key, replace bool) error {
	if err := key.file.Save(a.path(privateFile), replace); err != nil {
		return err
	}
	a.key.Store(key)
	return key.public().Replace(a.path(publicFile))
}

// OpenAuthority opens the authority in dir.
func OpenAuthority(dir string) (*Authority, error) {
	a := &Authority{dir: dir}
	key, err := LoadKey(a.path(privateFile))
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil, fmt.Errorf("there is no authority in %s: make one with bondexec keys init", dir)
	case err != nil:
		return nil, err
	case key.Name() != keys.Authority:
		return nil, fmt.Errorf("%s is not an authority's own key", a.path(privateFile))
	}
	a.key.Store(key)
	return a, nil
}

func (a *Authority) path(parts ...string) string {
	return filepath.Join(a.dir, filepath.Join(parts...))
}

func hashed(secret []byte) string { return fmt.Sprintf("%x", sha256.Sum256(secret)) }

// SetURL changes the address that keys issued from now on will have.
func (a *Authority) SetURL(url string) error {
	if err := keys.CheckAuthority(url); err != nil {
		return err
	}
	file := *a.key.Load().file
	file.Authority = url
	return a.keep(&Key{&file}, true)
}

// Public returns the key with which anyone can verify this authority's identities.
func (a *Authority) Public() *Key { return a.key.Load().public() }

// Issue makes a key pair and registers its public half. If the name has a key,
// that must have expired or been revoked.
func (a *Authority) Issue(name string, lifetime time.Duration) (*Key, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	name, err := a.checkVacant(name, "")
	if err != nil {
		return nil, err
	}
	key := a.Public().generate(name)
	return key, a.register(name, "", key.file.Public(), lifetime)
}

// checkVacant returns a name in its usual form, if a starter may give it a key.
// The operator, whose name is empty, may once the old one is no good; any other
// may replace only what it started itself.
func (a *Authority) checkVacant(name, starter string) (string, error) {
	name, err := keys.CheckName(name)
	if err != nil {
		return "", fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	switch r, err := a.lookUp(name); {
	case errors.Is(err, os.ErrNotExist):
	case err != nil:
		return "", err
	case starter == "" && r.problem() == nil:
		return "", fault.Errorf(object.ErrNameTaken, "%s has a key already; revoke that first", name)
	case starter != "" && starter != r.Starter:
		return "", fault.Errorf(object.ErrDenied, "the name %s has a key that %s did not start", name, starter)
	}
	return name, nil
}

func (a *Authority) register(name, starter string, key keys.Bytes, lifetime time.Duration, renewedFrom ...keys.Bytes) error {
	now := time.Now().UTC().Truncate(time.Second)
	r := registration{
		Registration: Registration{Name: name, Issued: now, Expires: now.Add(lifetime), Starter: starter},
		Key:          key,
		RenewedFrom:  renewedFrom,
	}
	return keys.Write(a.path(keysDir, name), r, 0o600, true)
}

// renew replaces a key that is still good, for the same lifetime.
func (a *Authority) renew(old registration, key keys.Bytes) error {
	earlier := append(slices.Clone(old.RenewedFrom), old.Key)
	earlier = earlier[max(0, len(earlier)-maxRenewals):]
	return a.register(old.Name, old.Starter, key, old.Expires.Sub(old.Issued), earlier...)
}

func (a *Authority) lookUp(name string) (r registration, err error) {
	if name, err = keys.CheckName(name); err != nil {
		return r, os.ErrNotExist
	}
	if err := tomlfile.Read(a.path(keysDir, name), &r); err != nil {
		return r, err
	}
	_, err = os.Stat(a.path(revokedDir, hashed(r.Key)))
	r.Revoked = !errors.Is(err, os.ErrNotExist)
	return r, nil
}

func (r Registration) problem() error {
	if r.Revoked {
		return fault.Errorf(object.ErrDenied, "the key of %s has been revoked", r.Name)
	}
	if !time.Now().Before(r.Expires) {
		return fault.Errorf(object.ErrDenied, "the key of %s expired at %s", r.Name, r.Expires.Format(time.RFC3339))
	}
	return nil
}

// current returns the registration of a name whose key is good.
func (a *Authority) current(name string) (registration, error) {
	r, err := a.lookUp(name)
	if errors.Is(err, os.ErrNotExist) {
		return r, fault.Errorf(object.ErrDenied, "the authority has no key for %.80s", name)
	}
	if err != nil {
		return r, err
	}
	return r, r.problem()
}

// Revoke ends a name's key. New links are refused at once, and open ones are
// closed within [Config].Recheck.
func (a *Authority) Revoke(name string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	r, err := a.lookUp(name)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w for %s", keys.ErrNoKey, name)
	}
	if err != nil {
		return err
	}
	return keys.Write(a.path(revokedDir, hashed(r.Key)), r, 0o600, true)
}

// List returns the identities in order of name, and says which cannot be read.
func (a *Authority) List() (all []Registration, err error) {
	files, err := os.ReadDir(a.path(keysDir))
	for _, file := range files {
		if strings.HasPrefix(file.Name(), ".") {
			continue
		}
		if r, unreadable := a.lookUp(file.Name()); unreadable == nil {
			all = append(all, r.Registration)
		} else if !errors.Is(unreadable, os.ErrNotExist) {
			err = errors.Join(err, unreadable)
		}
	}
	return all, err
}
