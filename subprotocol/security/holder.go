package security

import (
	"context"
	"slices"

	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/object"
)

// This file ties work that outlasts its link, such as a contract, to the key that began it.
// A name would not do, as it is given a new key after one has been stolen.

// A keyHolder is a principal that has proved its key on a link.
type keyHolder struct {
	*principal
	key []byte // key is nil for the authority, whose key is pinned.
}

func (t *Trust) keyHolder(name string, key []byte) object.Principal {
	return &keyHolder{t.policy.principal(name, proven).(*principal), key}
}

// KeyOf returns the public key behind a principal, for [Trust.CheckKey]. It is nil for an
// identity that has none to revoke. For one that a relay speaks for, it asks the authority,
// and the error is [object.ErrDenied] if that key is no longer good.
func (t *Trust) KeyOf(ctx context.Context, p object.Principal) ([]byte, error) {
	if holder, ok := p.(*keyHolder); ok {
		return slices.Clone(holder.key), nil
	}
	if known, ok := p.(*principal); ok && known.assurance == unproven {
		return nil, nil
	}
	v, err := t.inquire(ctx, p.Name(), nil)
	if err != nil || len(v.Key) == 0 {
		return nil, err
	}
	return v.Key, nil
}

// CheckKey asks the authority whether a key, or the one that it was renewed to, is still good.
// The error is [object.ErrDenied] if that has expired, been revoked or been issued anew; any
// other means that there is no answer. A nil key stands for whichever the name has, if any.
func (t *Trust) CheckKey(ctx context.Context, name string, key []byte) error {
	inquiry := keys.Inquiry{Name: name, Key: key, Nonce: keys.Random(), OrRenewed: true}
	_, err := askVerdict(ctx, t, inquire, inquiry, (*Authority).inquire)
	return err
}

func (t *Trust) inquire(ctx context.Context, name string, key []byte) (keys.Verdict, error) {
	return askVerdict(ctx, t, inquire, keys.Inquiry{Name: name, Key: key, Nonce: keys.Random()}, (*Authority).inquire)
}
