// Package keys has the files and the signed statements of Bond's authentication.
package keys

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/fsync"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/syntax/tomlfile"
)

// The identities that no key is issued for.
const (
	Anonymous = "anonymous"
	Attached  = "attached"
	Authority = "authority"
)

// These errors let a command say what to do next.
var (
	ErrIncomplete = errors.New("not a whole key file")
	ErrNoKey      = errors.New("the authority has no key")
)

var identity = regexp.MustCompile(`^[a-z][a-z0-9._-]{0,63}$`)

// CheckName returns a name as identities are written, if a key can be issued for it.
func CheckName(name string) (string, error) {
	name = fold.Case(name)
	switch {
	case !identity.MatchString(name):
		return "", fmt.Errorf("%.80q cannot name an identity: use an ASCII letter, then up to 63 letters, digits or any of - _ and the dot", name)
	case slices.Contains([]string{Anonymous, Attached, Authority}, name), strings.HasPrefix(name, "bond-"), strings.HasPrefix(name, "bondmon-"):
		return "", fmt.Errorf("the name %s is reserved", name)
	}
	return name, nil
}

// Bytes are written in base 64, in files and in messages.
type Bytes []byte

// MarshalText writes base 64.
func (b Bytes) MarshalText() ([]byte, error) { return base64.StdEncoding.AppendEncode(nil, b), nil }

// UnmarshalText reads base 64.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	if *b, err = base64.StdEncoding.AppendDecode(nil, text); err != nil {
		return errors.New("it is not base 64")
	}
	return nil
}

// A File is a key file. With neither a seed nor a token, it only tells how to
// verify others.
type File struct {
	Name         string `toml:"name,omitempty"`
	Authority    string `toml:"authority"`
	AuthorityKey Bytes  `toml:"authority-key"`
	Seed         Bytes  `toml:"private-key,omitempty"`
	Token        string `toml:"token,omitempty"`
}

func (f File) isSecret() bool { return len(f.Seed) > 0 || f.Token != "" }

func (f File) isComplete() bool {
	hasAuthorityKey := len(f.AuthorityKey) == ed25519.PublicKeySize
	isSeedWhole := len(f.Seed) == 0 || len(f.Seed) == ed25519.SeedSize
	isNamed := !f.isSecret() || identity.MatchString(f.Name)
	return hasAuthorityKey && isSeedWhole && isNamed
}

// Private returns the private key, or nil.
func (f File) Private() ed25519.PrivateKey {
	if len(f.Seed) == 0 {
		return nil
	}
	return ed25519.NewKeyFromSeed(f.Seed)
}

// Public returns the public half of the private key.
func (f File) Public() Bytes { return Bytes(f.Private().Public().(ed25519.PublicKey)) }

// CheckAuthority reports what keeps a URL from being an authority's.
func CheckAuthority(url string) error {
	address, err := transport.Parse(url)
	if err == nil && !address.IsSecure() {
		err = fmt.Errorf("the authority must listen on tls:// or wss://, not %s", address)
	}
	return err
}

// Load reads a key file. It refuses a secret that others can read or change.
func Load(path string) (f File, err error) {
	if err := tomlfile.Read(path, &f); err != nil {
		return f, err
	}
	if !f.isComplete() {
		return f, fmt.Errorf("%s is %w: its name, authority-key or private-key is missing or cut short", path, ErrIncomplete)
	}
	if err := CheckAuthority(f.Authority); err != nil {
		return f, fmt.Errorf("%s: %w", path, err)
	}
	info, err := os.Stat(path)
	if err != nil {
		return f, err
	}
	// The mode says nothing about other users on Windows.
	isOpenToOthers := info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows"
	if f.isSecret() && isOpenToOthers {
		err = fmt.Errorf("%s holds a secret, and is open to other users (mode %#o): run chmod 600 on it", path, info.Mode().Perm())
	}
	return f, err
}

// Save writes the file, for its owner alone if it holds a secret. Unless replace
// is set, it refuses to overwrite.
func (f File) Save(path string, replace bool) error {
	if f.isSecret() {
		return Write(path, f, 0o600, replace)
	}
	return Write(path, f, 0o644, replace)
}

// Write stores v as TOML, wholly or not at all.
func Write(path string, v any, mode os.FileMode, replace bool) error {
	text, err := toml.Marshal(v)
	if err != nil {
		return err
	}
	return fsync.WriteFile(path, text, mode, replace)
}
