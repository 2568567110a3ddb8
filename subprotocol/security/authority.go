package security

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/fsync"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/tomlfile"
	"github.com/bondkqml/bond/object"
)

// The files of an authority. A revocation is a file that nothing rewrites, and a
// token is spent by removing its file, so that commands can work on the directory
// while it is served.
const (
	privateFile = "authority.key"
	publicFile  = "authority.pub"
	keysDir     = "keys"    // by name
	revokedDir  = "revoked" // by the hash of the key
	tokensDir   = "tokens"  // by the hash of the token
)

const (
	// invitationLife gives a person time to carry an invitation to a machine.
	invitationLife = time.Hour
	maxTokens      = 1000
)

// An Authority is the authentication agent's register of public keys, kept in a
// directory. Its methods are safe for concurrent use.
type Authority struct {
	dir string
	key atomic.Pointer[Key]
	mu  sync.Mutex // held while a name's key changes
}

// A Registration is what an authority knows of an identity.
type Registration struct {
	Name    string    `json:"name"              toml:"name"`
	Issued  time.Time `json:"issued"            toml:"issued"`
	Expires time.Time `json:"expires"           toml:"expires"`
	Starter string    `json:"starter,omitempty" toml:"starter,omitempty"` // empty if the operator issued it
	Revoked bool      `json:"revoked"           toml:"-"`
}

type registration struct {
	Registration
	Key keys.Bytes `toml:"public-key"`
}

type invitation struct {
	Name     string        `toml:"name"`
	Starter  string        `toml:"starter"`
	Expires  time.Time     `toml:"expires"`
	Lifetime time.Duration `toml:"key-lifetime-ns"`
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
	a, file := &Authority{dir: dir}, keys.File{Name: keys.Authority, Authority: url, Seed: keys.Random()}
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

// Invite is [Authority.Issue] for a key that is made elsewhere. It returns a
// token that [Trust.Join] can spend, once, within an hour.
func (a *Authority) Invite(name string, lifetime time.Duration) (token string, err error) {
	return a.invite(invitation{Name: name, Expires: time.Now().Add(invitationLife), Lifetime: lifetime})
}

func (a *Authority) invite(i invitation) (token string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i.Name, err = a.checkVacant(i.Name, i.Starter); err != nil {
		return "", err
	}
	open, err := os.ReadDir(a.path(tokensDir))
	count := len(open)
	for _, file := range open {
		var other invitation
		if path := a.path(tokensDir, file.Name()); tomlfile.Read(path, &other) == nil && time.Now().After(other.Expires) && os.Remove(path) == nil {
			count--
		}
	}
	if err != nil {
		return "", err
	} else if count >= maxTokens {
		return "", object.ErrLimit.Errorf("too many unspent tokens: the limit is %d", maxTokens)
	}
	token = rand.Text()
	return token, keys.Write(a.path(tokensDir, hashed([]byte(token))), i, 0o600, false)
}

// spend returns what a token was given for, once.
func (a *Authority) spend(token string) (i invitation, err error) {
	path := a.path(tokensDir, hashed([]byte(token)))
	if tomlfile.Read(path, &i) != nil || os.Remove(path) != nil || time.Now().After(i.Expires) {
		return i, object.ErrDenied.Errorf("the token is unknown, spent or expired")
	}
	fsync.Directories(a.path(tokensDir))
	return i, nil
}

// checkVacant returns a name in its usual form, if a starter may give it a key.
// The operator, whose name is empty, may once the old one is no good; any other
// may replace only what it started itself.
func (a *Authority) checkVacant(name, starter string) (string, error) {
	name, err := keys.CheckName(name)
	if err != nil {
		return "", object.ErrBadArgument.Errorf("%v", err)
	}
	switch r, err := a.lookUp(name); {
	case errors.Is(err, os.ErrNotExist):
	case err != nil:
		return "", err
	case starter == "" && r.problem() == nil:
		return "", object.ErrNameTaken.Errorf("%s has a key already; revoke that first", name)
	case starter != "" && starter != r.Starter:
		return "", object.ErrDenied.Errorf("the name %s has a key that %s did not start", name, starter)
	}
	return name, nil
}

func (a *Authority) register(name, starter string, key keys.Bytes, lifetime time.Duration) error {
	now := time.Now().UTC().Truncate(time.Second)
	r := registration{Registration{Name: name, Issued: now, Expires: now.Add(lifetime), Starter: starter}, key}
	return keys.Write(a.path(keysDir, name), r, 0o600, true)
}

func (a *Authority) lookUp(name string) (r registration, err error) {
	if name, err = keys.CheckName(name); err != nil {
		return r, os.ErrNotExist
	} else if err := tomlfile.Read(a.path(keysDir, name), &r); err != nil {
		return r, err
	}
	_, err = os.Stat(a.path(revokedDir, hashed(r.Key)))
	r.Revoked = !errors.Is(err, os.ErrNotExist)
	return r, nil
}

func (r Registration) problem() error {
	if r.Revoked {
		return object.ErrDenied.Errorf("the key of %s has been revoked", r.Name)
	} else if !time.Now().Before(r.Expires) {
		return object.ErrDenied.Errorf("the key of %s expired at %s", r.Name, r.Expires.Format(time.RFC3339))
	}
	return nil
}

// current returns the registration of a name whose key is good.
func (a *Authority) current(name string) (registration, error) {
	r, err := a.lookUp(name)
	if errors.Is(err, os.ErrNotExist) {
		return r, object.ErrDenied.Errorf("the authority has no key for %.80s", name)
	} else if err != nil {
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
		return fmt.Errorf("the authority has no key for %s", name)
	} else if err != nil {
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
