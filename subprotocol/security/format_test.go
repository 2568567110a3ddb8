package security_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/security"
)

// testdata/format-1 has an authority, the keys of ann and of bob, which is revoked, and an
// invitation for carl, all made at the simulated clock's start and for no other use. They must
// work in every release. Never rewrite them.
func TestKeysOfFormat1Work(t *testing.T) {
	dir := is.CopyOf(t, "testdata/format-1")
	for _, secret := range []string{"authority/authority.key", "ann.key", "bob.key", "carl.invite"} {
		is.OK(t, os.Chmod(filepath.Join(dir, secret), 0o600)) // git does not keep that
	}
	load := func(name string) *security.Key { return is.Must(security.LoadKey(filepath.Join(dir, name))) }
	synctest.Test(t, func(t *testing.T) {
		r := &realm{T: t, Authority: is.Must(security.OpenAuthority(filepath.Join(dir, "authority"))), network: objecttest.NewNetwork(t, 1).Host}
		url := r.serve("authority", security.Config{Authority: r.Authority}, bond.Config{}).URLs()[0]
		is.Equal(t, is.Must(r.client(load("ann.key")).Dial(t.Context(), url)).Principal().Name(), "authority")
		is.Failure(t, is.Err(r.client(load("bob.key")).Dial(t.Context(), url)), object.ErrDenied)

		invitation := is.Must(keys.Load(filepath.Join(dir, "carl.invite")))
		is.Must(r.trust(load("carl.invite")).Join(t.Context(), invitation.Name, invitation.Token))
		var listed []string
		for _, k := range is.Must(r.List()) {
			listed = append(listed, fmt.Sprint(k.Name, " ", k.Expires.Sub(k.Issued), " ", k.Revoked))
		}
		is.Equal(t, listed, []string{"ann 24h0m0s false", "bob 24h0m0s true", "carl 48h0m0s false"})

		signature := is.Must(os.ReadFile(filepath.Join(dir, "ann.signature")))
		is.Equal(t, is.Must(r.trust(load("authority/authority.pub")).Verify(t.Context(), []byte("a text"), signature)), "ann")
	})
}

// testdata/format-2 has ann's registration after two renewals, the first from her key of format 1.
func TestARegistrationOfFormat2RemembersRenewals(t *testing.T) {
	dir := is.CopyOf(t, "testdata/format-1")
	for _, secret := range []string{"authority/authority.key", "ann.key"} {
		is.OK(t, os.Chmod(filepath.Join(dir, secret), 0o600))
	}
	is.OK(t, os.WriteFile(filepath.Join(dir, "authority/keys/ann"), is.Must(os.ReadFile("testdata/format-2/ann")), 0o600))
	synctest.Test(t, func(t *testing.T) {
		authority := is.Must(security.OpenAuthority(filepath.Join(dir, "authority")))
		trust := is.Must(security.New(security.Config{Authority: authority}))
		first := is.Must(keys.Load(filepath.Join(dir, "ann.key"))).Public()
		is.OK(t, trust.CheckKey(t.Context(), "ann", first))
		is.Failure(t, trust.CheckKey(t.Context(), "ann", keys.Random()), object.ErrDenied, "replaced")
	})
}

// No transcript shows these bytes, and two releases that differ in them cannot trust each other.
func TestWhatKeysSignIsOfFormat1(t *testing.T) {
	is.Equal(t, statements(), strings.ReplaceAll(string(is.Must(os.ReadFile("testdata/format-1/statements.txt"))), "\r\n", "\n"))
}

func statements() (text string) {
	key := keys.Bytes("KEY")
	inquiry, publication := keys.Inquiry{Name: "ann", Key: key, Nonce: keys.Bytes("NONCE")}, keys.Publication{Name: "ann", Key: key, Token: "TOKEN"}
	for _, s := range []keys.Statement{
		keys.Proof{Prover: "ann", Verifier: "bob", Dialled: true, Challenge: keys.Bytes("CHALLENGE"), Binding: keys.Bytes("BINDING")}.Statement(),
		inquiry.Statement(), keys.Verdict{Key: key, GoodMS: 1000}.On(inquiry.Statement()),
		publication.Statement(), publication.Succession(), keys.Document("ann", []byte("TEXT")),
	} {
		text += fmt.Sprintf("%+q\n", s)
	}
	return text
}
