package cluster

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
)

const maxToken = 3 * 255 // the longest name, all escaped

// token writes a name as one part of a subject or a key. It is in lower case, and each byte but
// a-z, 0-9, - and _ is = and two hexadecimal digits. What is too long for a name is hashed.
func token(name string) string {
	var b strings.Builder
	for _, c := range []byte(fold(name)) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "=%02x", c)
		}
	}
	if b.Len() > maxToken || b.Len() == 0 {
		return fmt.Sprintf("==%x", sha256.Sum256([]byte(b.String())))
	}
	return b.String()
}

// nameOf undoes token. It also takes bytes that need not have been escaped.
func nameOf(token string) (string, error) {
	return url.PathUnescape(strings.NewReplacer("%", "%25", "=", "%").Replace(token))
}

func randomToken() string { return fold(rand.Text()[:12]) }

func lastToken(subject string) string { return subject[strings.LastIndexByte(subject, '.')+1:] }

func fold[S ~string](name S) string { return strings.ToLower(string(name)) }
