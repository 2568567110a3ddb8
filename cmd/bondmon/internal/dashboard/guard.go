package dashboard

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/bondkqml/bond/internal/core/transport"
)

// Trusted types make the browser itself refuse to parse a string as markup.
const contentPolicy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// guard turns away other sites' pages, and callers without the token. With a
// token any Host will do: a name that was rebound to this address has no cookie.
func (d *dashboard) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		switch {
		case !transport.IsSameOrigin(r):
			http.Error(w, "bondmon takes no requests from other sites' pages", http.StatusForbidden)
		case d.Token == "" && !transport.IsOwnHost(r.Host, d.Host):
			http.Error(w, "bondmon does not answer to this host name: use its address, or give it a --token", http.StatusForbidden)
		case d.Token == "" || d.admits(r):
			next.ServeHTTP(w, r)
		case r.URL.Path == "/" && same(r.URL.Query().Get("token"), d.Token):
			http.SetCookie(w, &http.Cookie{Name: cookieName(r), Value: digest(d.Token), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
			http.Redirect(w, r, "/", http.StatusSeeOther)
		default:
			h.Set("WWW-Authenticate", "Bearer")
			http.Error(w, "bondmon needs its token: open /?token=TOKEN, or send Authorization: Bearer TOKEN", http.StatusUnauthorized)
		}
	})
}

func (d *dashboard) admits(r *http.Request) bool {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return same(token, d.Token)
	}
	cookie, err := r.Cookie(cookieName(r))
	return err == nil && !r.URL.Query().Has("token") && same(cookie.Value, digest(d.Token))
}

// cookieName differs by port, as a host's ports share their cookies.
func cookieName(r *http.Request) string { return "bondmon-" + digest(r.Host)[:8] }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func same(a, b string) bool {
	return subtle.ConstantTimeCompare([]byte(digest(a)), []byte(digest(b))) == 1
}
