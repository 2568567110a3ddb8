package octets_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/syntax/octets"
)

func TestIsUTF8SeesEveryByteAtEveryLength(t *testing.T) {
	for _, odd := range []string{"", "é", "€", "\xff", "\xc3", "\xed\xa0\x80"} {
		for length := range 300 {
			plain := strings.Repeat("a", length)
			for at := range length + 1 {
				s := plain[:at] + odd + plain[at:]
				if got, want := octets.IsUTF8(s), utf8.ValidString(s); got != want {
					t.Fatalf("%q after %d of %d bytes: got %v, want %v", odd, at, length, got, want)
				}
			}
		}
	}
}
