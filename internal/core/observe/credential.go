package observe

import (
	"slices"
	"strings"
	"unicode"
)

// These say which names are those of credentials. They are in lower case, without separators.
var (
	// A name may have one of these as any of its words, as in password-again or secretValue.
	credentialWords = []string{"password", "passwd", "passphrase", "secret", "credential", "credentials"}

	// These count as the last word only, since longer words end in them: bypass, spin.
	credentialLastWords = []string{"pwd", "pass", "pin", "auth", "jwt", "otp", "psk", "sig"}

	// These count at the end of a name however it is divided, as in PGPASSWORD or x_api_key.
	credentialEndings = []string{
		"password", "passwords", "passwd", "passphrase", "passcode", "pincode", "secret", "secrets",
		"credential", "credentials", "authorization", "signature", "cookie",
		"token", "accesstokens", "apitokens", "authtokens", "refreshtokens",
		"apikey", "apikeys", "privatekey", "privkey", "secretkey", "accesskey", "accountkey", "authkey",
		"encryptionkey", "masterkey", "sessionkey", "signingkey",
	}
)

// IsCredential reports whether a keyword, field or setting is named for a credential, in any
// usual spelling: :db-password, accessToken, API_KEY.
func IsCredential(name string) bool {
	words := wordsOf(name)
	if len(words) == 0 {
		return false
	}
	if slices.Contains(credentialLastWords, words[len(words)-1]) {
		return true
	}
	if slices.ContainsFunc(words, func(word string) bool { return slices.Contains(credentialWords, word) }) {
		return true
	}
	joined := strings.Join(words, "")
	return slices.ContainsFunc(credentialEndings, func(ending string) bool { return strings.HasSuffix(joined, ending) })
}

// wordsOf divides a name at whatever is not a letter, and where a capital follows a small letter.
// The words are in lower case.
func wordsOf(name string) []string {
	var spaced strings.Builder
	spaced.Grow(len(name))
	var previous rune
	for _, r := range name {
		if !unicode.IsLetter(r) || unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		if unicode.IsLetter(r) {
			spaced.WriteRune(unicode.ToLower(r))
		}
		previous = r
	}
	return strings.Fields(spaced.String())
}
