package keys

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"strconv"
)

// A Statement is what a key signs: a purpose and some fields, each after its
// length. No key signs anything else, so nobody can get chosen bytes signed, or
// use a signature for another purpose.
type Statement []byte

func statement(purpose string, fields ...[]byte) Statement {
	var s []byte
	for _, field := range append([][]byte{[]byte("bond/1 " + purpose)}, fields...) {
		s = append(binary.BigEndian.AppendUint32(s, uint32(len(field))), field...)
	}
	return s
}

// Sign returns the signature of s.
func (s Statement) Sign(key ed25519.PrivateKey) Bytes { return ed25519.Sign(key, s) }

// SignedBy reports whether signature is that of s.
func (s Statement) SignedBy(key, signature Bytes) bool {
	return len(key) == ed25519.PublicKeySize && ed25519.Verify(ed25519.PublicKey(key), s, signature)
}

// RandomSize is the length of a challenge, a nonce and a seed.
const RandomSize = 32

// Random returns a challenge, a nonce or a seed.
func Random() Bytes {
	b := make(Bytes, RandomSize)
	rand.Read(b)
	return b
}

// A Proof says that Prover is at one end of one TLS connection.
type Proof struct {
	Prover, Verifier string
	Dialled          bool // Dialled says that the prover dialled. Without it, a proof could be reflected.
	Challenge        Bytes
	Binding          Bytes
	Signature        Bytes
}

// Statement is what the prover signs.
func (p Proof) Statement() Statement {
	return statement("proof", []byte(p.Prover), []byte(p.Verifier), strconv.AppendBool(nil, p.Dialled), p.Challenge, p.Binding)
}

// An Inquiry asks whether a key is still that of a name. With no key, it asks which is.
type Inquiry struct {
	Name       string
	Key, Nonce Bytes

	// OrRenewed also accepts a key that its holder has renewed, while the new one is good.
	OrRenewed bool `kqml:",omitempty"`
}

// Statement is what a verdict on the inquiry refers to.
func (i Inquiry) Statement() Statement {
	if i.OrRenewed {
		return statement("inquiry-or-renewed", []byte(i.Name), i.Key, i.Nonce)
	}
	return statement("inquiry", []byte(i.Name), i.Key, i.Nonce)
}

// A Verdict is the authority's yes to a proof or an inquiry.
type Verdict struct {
	Key Bytes

	// GoodMS is the time until the key expires. It is not a date, so no clocks need agree.
	GoodMS int64 `kqml:"good-ms"`

	Signature Bytes
}

// On is what the authority signs.
func (v Verdict) On(question Statement) Statement {
	hash := sha256.Sum256(question)
	return statement("verdict", hash[:], v.Key, strconv.AppendInt(nil, v.GoodMS, 10))
}

// A Publication registers a new key, which signs it. It has a Token, or else
// the signature of the name's old key.
type Publication struct {
	Name         string
	Key          Bytes
	Token        string `kqml:",omitempty"`
	Signature    Bytes
	OldSignature Bytes `kqml:"old-signature,omitempty"`
}

// Statement is what the new key signs.
func (p Publication) Statement() Statement {
	return statement("publication", []byte(p.Token), []byte(p.Name), p.Key)
}

// Succession is what the old key signs.
func (p Publication) Succession() Statement { return statement("succession", []byte(p.Name), p.Key) }

// Document is what a key signs to vouch for any text.
func Document(signer string, text []byte) Statement {
	return statement("document", []byte(signer), text)
}

// Bearer is what a key signs to make a token that stands for its identity.
func Bearer(name string) Statement { return statement("bearer", []byte(name)) }

// SplitSignature returns the parts of a document's signature: who claims to have signed,
// with which key, and the proof of that. The signer is empty if it is cut short.
func SplitSignature(signature []byte) (signer string, key, proof []byte) {
	const nameAt = ed25519.SignatureSize + ed25519.PublicKeySize
	if len(signature) <= nameAt {
		return "", nil, nil
	}
	return string(signature[nameAt:]), signature[ed25519.SignatureSize:nameAt], signature[:ed25519.SignatureSize]
}
