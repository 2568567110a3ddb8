package gateway_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/bondkqml/bond/internal/testing/is"
)

// Whatever a request holds, it is served or is refused as the client's fault.
func FuzzRequest(f *testing.F) {
	f.Add("x/y", "deposit", `{"amount":5}`, `"k1"`)
	f.Add("x", "deposit-later", `{"amount":1,"after":"1h"}`, "k")
	f.Add(`x") (exit`, "transfer", `{"to":"\u0000","amount":0}`, `"\"`)
	f.Fuzz(func(t *testing.T, id, operation, body, key string) {
		if !httpguts.ValidHeaderFieldValue(key) {
			t.Skip()
		}
		s := exposing(t, "account/*")
		path := "/objects/account/" + url.PathEscape(id) + "/" + url.PathEscape(operation)
		answer := s.do("POST "+path+" "+body, "Idempotency-Key", key)
		if answer[0] != '2' && answer[0] != '4' {
			t.Fatal(answer)
		}
	})
}

// No change to a token gives one that is taken, unless it only spells the same bytes differently.
func FuzzToken(f *testing.F) {
	f.Add(uint8(0), uint8(6), "")
	f.Add(uint8(40), uint8(1), "AA")
	f.Add(uint8(0), uint8(255), "bond1_")
	f.Fuzz(func(t *testing.T, at, cut uint8, insert string) {
		s, authority := trustingSite(t)
		good := is.Must(authority.IssueToken("ann", time.Hour))
		from := int(at) % len(good)
		s.token = good[:from] + insert + good[min(from+int(cut), len(good)):]
		// The last character has spare bits.
		isSame := len(strings.TrimSpace(s.token)) == len(good) && strings.Contains(s.token, good[:len(good)-1])
		if isSame || !httpguts.ValidHeaderFieldValue(s.token) {
			t.Skip()
		}
		is.Mentions(t, s.do("POST /objects/bell/who-asks"), "401 ")
	})
}
