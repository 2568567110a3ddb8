package agvent

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file signs agvents, and checks their signatures.

// A signingGuard is the guard of an executable that has trust on, as package security makes it.
type signingGuard interface {
	Sign(text []byte) ([]byte, error)
	Verify(ctx context.Context, text, signature []byte) (signer string, err error)
}

func signingGuardOf(exe *object.Executable) signingGuard {
	n, _ := exe.Guard().(signingGuard)
	return n
}

// signed returns all of an agvent that stays the same.
func (b body) signed(content kqml.Value) []byte {
	text, _ := kqml.Append(b.binding(content), b.Sealed) // Bytes can always be written.
	return text
}

// signer returns "" if trust is off.
func (b body) signer(ctx context.Context, n signingGuard, content kqml.Value) (string, error) {
	if n == nil {
		return "", nil
	}
	name, err := n.Verify(ctx, b.signed(content), b.Signature)
	if err != nil {
		return "", fmt.Errorf("cannot tell who published the agvent: %w", err)
	}
	return name, nil
}
