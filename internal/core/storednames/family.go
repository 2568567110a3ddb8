package storednames

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/base/fold"
)

// This file has the names of the objects of a family, which come to exist at their first message, and
// what a store and a directory tell each other about them.

// MaxID bounds an id, in bytes.
const MaxID = 200

// CheckID explains why an id cannot be used, or returns nil.
func CheckID(id string) error {
	switch {
	case id == "":
		return errors.New("an id cannot be empty")
	case len(id) > MaxID:
		return fmt.Errorf("the id %q has %d bytes, and the limit is %d", clip.Text(id, 40), len(id), MaxID)
	}
	return nil
}

// MemberName returns KIND/ID. Names ignore case and ids do not, so each byte of the id but a-z, 0-9,
// and - _ . is written as % and two hexadecimal digits.
func MemberName(kind, id string) string {
	const digits = "0123456789ABCDEF"
	name := make([]byte, 0, len(kind)+1+len(id))
	name = append(name, kind...)
	name = append(name, '/')
	for _, c := range []byte(id) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.' {
			name = append(name, c)
		} else {
			name = append(name, '%', digits[c>>4], digits[c&15])
		}
	}
	return string(name)
}

// FamilyOf returns the folded part of a name before its first slash, or "" if it has none.
func FamilyOf(name string) string {
	kind, _, isMember := strings.Cut(name, "/")
	if !isMember {
		return ""
	}
	return fold.Case(kind)
}

// IDOf returns the id in a name of the form KIND/ID. Several names can have one id, and
// [MemberName] gives the one that its object has.
func IDOf(name string) (string, error) {
	_, written, _ := strings.Cut(name, "/")
	id, err := url.PathUnescape(strings.ToLower(written))
	if err != nil {
		return "", fmt.Errorf("in the id %q, a %% needs two hexadecimal digits after it", clip.Text(written, 40))
	}
	return id, CheckID(id)
}

// A Family is a kind whose objects come to exist at their first message.
type Family struct {
	Name    string
	Durable bool
}

// Families is what a directory sees of the families in its executable's [Store]. The methods are safe
// for concurrent use.
type Families interface {
	// Families returns those that the store hosts. They do not change.
	Families() []Family

	// Place makes an object of one of those families active here, unless it is so already. The name is
	// as [MemberName] gives it. If the store has no record of the object, the object is blank, and the
	// store first asks [Directory.Reserve] for the name, whose error it returns. The name is then Held,
	// until the object is destroyed, or is passivated without ever having changed.
	Place(ctx context.Context, name string) error

	// Members returns the names of the first limit objects of a kind that are stored here, active or
	// not, and whose folded names are greater than after. They are in that order. A short page is the
	// last. A store in JetStream lists nothing.
	Members(kind, after string, limit int) ([]string, error)
}

// A Placer is what a store sees of the directory that chooses its families' owners.
type Placer interface {
	// Places reports whether other executables share the directory. If so, a blank object is made only
	// by [Families.Place]. If not, the executable is alone, and makes one for any name that is asked for.
	Places() bool
}
