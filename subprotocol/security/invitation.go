package security

import (
	"crypto/rand"
	"os"
	"time"

	"github.com/bondkqml/bond/internal/base/fsync"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/tomlfile"
	"github.com/bondkqml/bond/object"
)

// This file keeps the authority's tokens, each of which can be exchanged for one key.

type invitation struct {
	Name     string        `toml:"name"`
	Starter  string        `toml:"starter"`
	Expires  time.Time     `toml:"expires"`
	Lifetime time.Duration `toml:"key-lifetime-ns"`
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
		path := a.path(tokensDir, file.Name())
		hasExpired := tomlfile.Read(path, &other) == nil && time.Now().After(other.Expires)
		if !hasExpired {
			continue
		}
		if err := os.Remove(path); err == nil {
			count--
		}
	}
	if err != nil {
		return "", err
	}
	if count >= maxTokens {
		return "", fault.Errorf(object.ErrLimit, "too many unspent tokens: the limit is %d", maxTokens)
	}
	token = rand.Text()
	return token, keys.Write(a.path(tokensDir, hashed([]byte(token))), i, 0o600, false)
}

// redeemToken returns what a token was given for, once.
func (a *Authority) redeemToken(token string) (i invitation, err error) {
	path := a.path(tokensDir, hashed([]byte(token)))
	if tomlfile.Read(path, &i) != nil || os.Remove(path) != nil || time.Now().After(i.Expires) {
		return i, fault.Errorf(object.ErrDenied, "the token is unknown, spent or expired")
	}
	return i, fsync.Directory(a.path(tokensDir))
}
