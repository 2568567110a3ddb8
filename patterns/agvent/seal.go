package agvent

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/rand"
	"errors"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file seals a part of an agvent for its readers, and what they report.

// A sealed value is encrypted under a key of its own, which is wrapped for each reader.
// Nothing says whose a wrapping is, so a subscriber tries them all.
type sealed struct {
	Keys [][]byte
	Box  []byte
}

const maxReaders = 1000

func (s *sealed) size() int {
	if s == nil {
		return 0
	}
	size := len(s.Box)
	for _, key := range s.Keys {
		size += len(key) + 4
	}
	return size * 4 / 3
}

// A secret is the key of one sealed agvent. It also seals what comes back.
type secret struct{ cipher.AEAD }

func newSecret(key []byte) (*secret, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &secret{aead}, err
}

var wrapInfo, returnInfo = []byte("bond/1 agvent key"), []byte("bond/1 agvent return")

// binding ties a sealed value to its agvent. Otherwise a server could put it in one whose
// behaviour reports it.
func (b body) binding(content kqml.Value) []byte {
	return []byte(kqml.List(kqml.Word("agvent"), content, kqml.String(b.ID), kqml.String(b.Behavior), kqml.List(b.Goals)).String())
}

func (b *body) seal(content, value kqml.Value, readers []*ecdh.PublicKey) (*secret, error) {
	key := make([]byte, 32)
	rand.Read(key)
	s, err := newSecret(key)
	if err != nil {
		return nil, err
	}
	b.Sealed = &sealed{Box: s.Seal(nil, nil, []byte(value.String()), b.binding(content))}
	for _, reader := range readers {
		if reader == nil {
			return nil, errors.New("a key is nil")
		}
		public, err := hpke.NewDHKEMPublicKey(reader)
		if err != nil {
			return nil, err
		}
		wrapped, err := hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), wrapInfo, key)
		if err != nil {
			return nil, err
		}
		b.Sealed.Keys = append(b.Sealed.Keys, wrapped)
	}
	return s, nil
}

// unseal returns nothing if the agvent has nothing for that key.
func (b body) unseal(content kqml.Value, own *ecdh.PrivateKey) (value kqml.Value, _ *secret, _ error) {
	if b.Sealed == nil || own == nil {
		return value, nil, nil
	}
	private, err := hpke.NewDHKEMPrivateKey(own)
	if err != nil {
		return value, nil, err
	}
	for _, wrapped := range b.Sealed.Keys[:min(len(b.Sealed.Keys), maxReaders)] {
		key, err := hpke.Open(private, hpke.HKDFSHA256(), hpke.AES256GCM(), wrapInfo, wrapped)
		if err != nil {
			continue
		}
		s, err := newSecret(key)
		if err == nil {
			err = s.open(b.Sealed.Box, b.binding(content), &value)
		}
		if err != nil {
			return value, nil, err
		}
		return value, s, nil
	}
	return value, nil, nil
}

func (s *secret) open(box, binding []byte, target any) error {
	if s == nil {
		return fault.Errorf(object.ErrDenied, "something sealed came back from an agvent that had no seal")
	}
	text, err := s.Open(nil, nil, box, binding)
	if err != nil {
		return fault.Errorf(object.ErrDenied, "the seal is broken: something was changed on the way")
	}
	v, err := kqml.Parse(string(text))
	if err != nil {
		return err
	}
	return kqml.Unmarshal(v, target)
}

// hide seals all that a run has to say, as any of it may quote what was sealed.
func (s *secret) hide(p *resumeArgs) {
	box := func(v any) []byte {
		text, _ := kqml.Append(nil, v) // This cannot fail, as the value came as KQML.
		return s.Seal(nil, nil, text, returnInfo)
	}
	for i, r := range p.Reports {
		p.Reports[i] = report{Sealed: box(r.Content)}
	}
	if f := p.Failure; f != nil {
		p.Failure = &failure{Sealed: box(f.Fault)}
		p.Failure.Code = object.ErrFailed
		p.Failure.Comment = "the cause is sealed"
	}
}
