package cluster

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
)

const (
	// maxToken is the longest name of an object, with every byte escaped. A subject that has both such
	// a name and an executable's still fits in the 4,096 bytes that a server allows for a line.
	maxToken = 3 * 1000

	// maxTypeToken is part of the log's format.
	maxTypeToken = 3 * 255
)

// token writes a name as one part of a subject or a key. It is in lower case, and each byte but
// a-z, 0-9, - and _ is = and two hexadecimal digits. What is too long for a name is hashed.
func token(name string) string { return boundedToken(name, maxToken) }

// typeToken is like token, for the type of an event.
func typeToken(eventType string) string { return boundedToken(eventType, maxTypeToken) }

func boundedToken(name string, limit int) string {
	var b strings.Builder
	for _, c := range []byte(fold.Case(name)) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "=%02x", c)
		}
	}
	if b.Len() > limit || b.Len() == 0 {
		return fmt.Sprintf("==%x", sha256.Sum256([]byte(b.String())))
	}
	return b.String()
}

// nameOf undoes token. It also takes bytes that need not have been escaped.
func nameOf(token string) (string, error) {
	return url.PathUnescape(strings.NewReplacer("%", "%25", "=", "%").Replace(token))
}

func randomToken() string { return fold.Case(rand.Text()[:12]) }

func lastToken(subject string) string { return subject[strings.LastIndexByte(subject, '.')+1:] }
