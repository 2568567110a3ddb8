package security

import (
	"github.com/bondkqml/bond/internal/keys"
)

// A Key is an identity's private key, with the address and public key of its
// authority. One without the private part, as in authority.pub, can verify
// others but is itself anonymous. Printing a Key shows only its name.
type Key struct{ file *keys.File }

// LoadKey reads a key file, which must be closed to other users if it holds a
// private key.
func LoadKey(path string) (*Key, error) {
	file, err := keys.Load(path)
	if err != nil {
		return nil, err
	}
	return &Key{&file}, nil
}

// Save writes a key file for its owner alone. It overwrites nothing.
func (k *Key) Save(path string) error { return k.file.Save(path, false) }

// Replace writes a key file in the place of another, wholly or not at all.
func (k *Key) Replace(path string) error { return k.file.Save(path, true) }

// Name returns the identity.
func (k *Key) Name() string {
	if k.file.Private() == nil {
		return Anonymous
	}
	return k.file.Name
}

func (k *Key) String() string { return k.Name() }

// public returns the key without its private part.
func (k *Key) public() *Key {
	return &Key{&keys.File{Authority: k.file.Authority, AuthorityKey: k.file.AuthorityKey}}
}

// generate makes a key pair that has the same authority, and is not yet published.
func (k *Key) generate(name string) *Key {
	fresh := k.public()
	fresh.file.Name = name
	fresh.file.Seed = keys.Random()
	return fresh
}
