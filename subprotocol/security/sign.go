package security

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// Sign vouches for a text that will pass through other hands, as an agvent does. The
// signature names the identity and its key, and is good for nothing else that keys sign.
func (t *Trust) Sign(text []byte) (signature []byte, err error) {
	file := t.config.Key.file
	if file.Private() == nil {
		return nil, fault.Errorf(object.ErrDenied, "an anonymous identity cannot sign")
	}
	return slices.Concat(keys.Document(file.Name, text).Sign(file.Private()), file.Public(), []byte(file.Name)), nil
}

// Verify returns who has signed a text. The error is [object.ErrDenied] if nobody has, or
// if the key has since expired, been revoked or been replaced. It asks the authority
// about each key once in [Config].Recheck.
func (t *Trust) Verify(ctx context.Context, text, signature []byte) (signer string, err error) {
	signer, key, proof := keys.SplitSignature(signature)
	if signer == "" {
		return "", fault.Errorf(object.ErrDenied, "the signature is missing or cut short")
	}
	if !keys.Document(signer, text).SignedBy(key, proof) {
		return "", fault.Errorf(object.ErrDenied, "the signature does not fit what is signed")
	}
	if err := t.checkSigner(ctx, signer, key); err != nil {
		return "", err
	}
	return signer, nil
}

// checkSigner returns nil if the key is still that identity's.
func (t *Trust) checkSigner(ctx context.Context, signer string, key []byte) error {
	known := watchKey{signer, string(key)}
	if signer == keys.Authority && slices.Equal(key, t.config.Key.file.AuthorityKey) || t.signers.good(known) {
		return nil
	}
	if name, err := keys.CheckName(signer); err != nil || name != signer {
		return fault.Errorf(object.ErrDenied, "the signature names no identity")
	}
	v, err := t.inquire(ctx, signer, key)
	if err != nil {
		return err
	}
	t.signers.add(known, min(t.config.Recheck, time.Duration(v.GoodMS)*time.Millisecond))
	return nil
}

const maxSigners = 10_000

// signers remembers the keys that the authority has lately vouched for.
type signers struct {
	mu    sync.Mutex
	until map[watchKey]time.Time
}

func (s *signers) good(key watchKey) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.until[key])
}

func (s *signers) add(key watchKey, good time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.until == nil || len(s.until) >= maxSigners {
		s.until = map[watchKey]time.Time{}
	}
	s.until[key] = time.Now().Add(good)
}
