package eventwire

import (
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file keeps a client from publishing again an agvent that it has seen.

// AgventKey is the attribute that makes an event an agvent. Its value is the envelope.
const AgventKey = ":bond-agvent"

// publisherKeys are the parts of an envelope that a publisher writes. Only a server adds others.
var publisherKeys = []string{":id", ":goals", ":sealed", ":signature", ":beliefs"}

// checkEvent returns what keeps an identity from publishing an event. The identity is empty
// for a local publisher, and without trust.
func checkEvent(event kqml.Value, publisher string) error {
	if err := dispatch.CheckEvent(event); err != nil || publisher == "" {
		return err
	}
	for key, envelope := range event.Params() {
		if !strings.EqualFold(key, AgventKey) {
			continue
		}
		if err := checkEnvelope(envelope, publisher); err != nil {
			return err
		}
	}
	return nil
}

// checkEnvelope looks only at whose signature an envelope claims to have. Subscribers verify it.
func checkEnvelope(envelope kqml.Value, publisher string) error {
	for pair := range slices.Chunk(slices.Collect(envelope.Items()), 2) {
		key := pair[0]
		if !slices.ContainsFunc(publisherKeys, key.Is) {
			return fault.Errorf(object.ErrDenied, "only a server can hand on an agvent: %s cannot publish one that has %.40s", publisher, key)
		}
		if !key.Is(":signature") || len(pair) < 2 {
			continue
		}
		var signature []byte
		if err := kqml.Unmarshal(pair[1], &signature); err != nil {
			return fault.Errorf(object.ErrBadArgument, "the agvent's signature is damaged: %v", err)
		}
		if signer, _, _ := keys.SplitSignature(signature); !strings.EqualFold(signer, publisher) {
			return fault.Errorf(object.ErrDenied, "only a server can hand on an agvent: %s cannot publish what %.80q has signed", publisher, signer)
		}
	}
	return nil
}
