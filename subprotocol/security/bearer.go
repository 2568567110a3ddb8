package security

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file has bearer tokens, for clients that cannot prove a key on their link. A token is a signature
// by a key whose private half is then forgotten. So the authority stores no secret, and the token expires and
// is revoked as any key is.

// tokenPrefix has the version of the form, and lets a scanner know a token that has leaked.
const tokenPrefix = "bond1_"

// IssueToken is [Authority.Issue] for an identity that is used by showing a token.
func (a *Authority) IssueToken(name string, lifetime time.Duration) (token string, err error) {
	key, err := a.Issue(name, lifetime)
	if err != nil {
		return "", err
	}
	file := key.file
	signature := slices.Concat(keys.Bearer(file.Name).Sign(file.Private()), file.Public(), []byte(file.Name))
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(signature), nil
}

// Bearer returns the identity that a token stands for. The error is [object.ErrDenied] if it is no token of
// this authority's, or has expired or been revoked. It asks the authority about each once in [Config].Recheck.
func (t *Trust) Bearer(ctx context.Context, token string) (object.Principal, error) {
	encoded, hasPrefix := strings.CutPrefix(token, tokenPrefix)
	signature, err := base64.RawURLEncoding.DecodeString(encoded)
	name, key, proof := keys.SplitSignature(signature)
	if !hasPrefix || err != nil || name == "" {
		return nil, errNoToken
	}
	hash := sha256.Sum256(signature)
	checked := watchKey{name, string(hash[:])}
	isChecked := t.bearers.good(checked)
	if !isChecked && !keys.Bearer(name).SignedBy(key, proof) {
		return nil, errNoToken
	}
	if err := t.checkSigner(ctx, name, key); err != nil {
		return nil, err
	}
	if !isChecked {
		t.bearers.add(checked, time.Hour)
	}
	return t.policy.principal(name, vouched), nil
}

var errNoToken = fault.Errorf(object.ErrDenied, "that is not a token that bondexec keys token has made")
