package observe

import (
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"
)

// This file finds the secrets in free text: addresses, connection strings, errors, and whatever
// a KQML string holds. Where the end of a secret is in doubt, it hides too much.

// hiddenText stands in for a secret within a text.
const hiddenText = "hidden"

// A textForm is one way in which a text can hold a secret.
type textForm struct {
	// clue has characters of which any such text has one. It spares most texts the search.
	clue string

	// lead matches what comes before the secret. Its group, if it has one, is a name, which must be
	// that of a credential.
	lead *regexp.Regexp

	// length measures the secret at the start of rest. It returns 0 if there is none.
	length func(lead, rest string) int
}

var textForms = []textForm{
	// -----BEGIN PRIVATE KEY-----
	{" ", regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----`), func(_, rest string) int { return len(rest) }},
	// postgres://ann:SECRET@host
	{"/", regexp.MustCompile(`://[^/:\s\[]*:`), urlPasswordLength},
	// nats://SECRET@host. With other schemes, what comes before the @ is a name.
	{"@", regexp.MustCompile(`(?i)(?:nats|https?)://`), lengthOf(`^([^/:\s]+)@`)},
	// ann:SECRET@host:5432 and ann:SECRET@tcp(host)
	{"@", regexp.MustCompile(`(?:^|[\s"'=])[\w.-]+:`), lengthOf(`^([^\s/:]\S{0,255})@(?:[\w.-]+:\d|(?:tcp|unix)\()`)},
	// ?token=SECRET&, password='SECRET' and ;Pwd=SECRET;
	{"=", regexp.MustCompile(`[?&;]?\s*([\w.%\[\]-]+)\s*=\s*`), settingLength},
	// ?key=SECRET. Elsewhere, a key is seldom a secret.
	{"?&", regexp.MustCompile(`(?i)[?&]key=`), settingLength},
	// "password": "SECRET"
	{":", regexp.MustCompile(`["']([\w. -]+)\\?["']\s*:\s*`), valueLength},
	// Authorization: SECRET
	{":", regexp.MustCompile(`(?m)^[ \t]*([\w.-]+):[ \t]+`), func(_, rest string) int { return len(firstLine(rest)) }},
	{" ", regexp.MustCompile(`\bBearer +`), valueLength},
	// --password SECRET
	{" ", regexp.MustCompile(`(?:^|\s)--([\w-]+) +`), valueLength},
	// (login :password SECRET), (password SECRET), (set NAME SECRET) and (create :state SECRET)
	{"(", regexp.MustCompile(`:([^\s()":]+)\s+`), valueLength},
	{"(", regexp.MustCompile(`\(([^\s()":]+)\s+`), valueLength},
	{"(", regexp.MustCompile(`(?i)\(set\s+[^\s():]+\s+`), valueLength},
	{"(", regexp.MustCompile(`(?i)\((?:create|start-trusted)\s(?:[^()]*\s)?:state\s+`), valueLength},
}

// RedactText hides the secrets in a text, such as the password in a URL or a connection string.
func RedactText(text string) string {
	for _, form := range textForms {
		if strings.ContainsAny(text, form.clue) {
			text = form.redact(text)
		}
	}
	return text
}

// RedactError returns an error that is err, except that its text shows no secret.
func RedactError(err error) error {
	if err == nil || RedactText(err.Error()) == err.Error() {
		return err
	}
	return redactedError{err}
}

type redactedError struct{ error }

func (e redactedError) Error() string { return RedactText(e.error.Error()) }
func (e redactedError) Unwrap() error { return e.error }

func (f textForm) redact(text string) string {
	var shown strings.Builder
	done := 0 // how much of the text has been written or hidden
	for _, match := range f.lead.FindAllStringSubmatchIndex(text, -1) {
		start, end := match[0], match[1]
		if end <= done {
			continue
		}
		if hasName := len(match) > 2; hasName && !isEscapedCredential(text[match[2]:match[3]]) {
			continue
		}
		if length := f.length(text[start:end], text[end:]); length > 0 {
			shown.WriteString(text[done:end])
			shown.WriteString(hiddenText)
			done = end + length
		}
	}
	if done == 0 {
		return text
	}
	return shown.String() + text[done:]
}

// isEscapedCredential is IsCredential for a name that may be escaped as in a URL.
func isEscapedCredential(name string) bool {
	if unescaped, err := url.PathUnescape(name); err == nil {
		name = unescaped
	}
	return IsCredential(name)
}

// lengthOf measures a secret by a pattern, whose group must be at its start.
func lengthOf(pattern string) func(lead, rest string) int {
	secret := regexp.MustCompile(pattern)
	return func(_, rest string) int {
		if match := secret.FindStringSubmatch(rest); match != nil {
			return len(match[1])
		}
		return 0
	}
}

func firstLine(text string) string { return upToAny(text, "\r\n") }

func upToAny(text, stops string) string {
	if i := strings.IndexAny(text, stops); i >= 0 {
		return text[:i]
	}
	return text
}

// maxURLPassword bounds the search for the @, so that a text of many URLs costs no more than its length.
const maxURLPassword = 4 << 10

// port matches what follows the colon of a URL that has no password.
var port = regexp.MustCompile(`^\d+(?:$|[/?"']|[,:;)]?\s|,\w+://)`)

// urlPasswordLength allows for a password that is not escaped as it should be, since that is
// when an error quotes the URL.
func urlPasswordLength(_, rest string) int {
	if port.MatchString(rest) {
		return 0
	}
	line := firstLine(rest[:min(len(rest), maxURLPassword)])
	word := upToAny(line, " \t")
	if at := strings.LastIndexByte(word, '@'); at >= 0 {
		return at
	}
	if strings.Contains(word, "...") { // The text was cut short, perhaps before the @.
		return strings.LastIndex(word, "...")
	}
	return max(0, strings.IndexByte(line, '@'))
}

// nextSetting matches the start of a further setting in "password=a b user=ann".
var nextSetting = regexp.MustCompile(`[^\\]\s+\w+\s*=|.[\r\n]|.$`)

// settingLength measures the value in name=value. What comes before the name shows what ends it.
func settingLength(lead, rest string) int {
	switch {
	case lead[0] == '?' || lead[0] == '&':
		return len(upToAny(rest, "& \t\r\n"))
	case enclosedLength(rest) > 0:
		return enclosedLength(rest)
	case lead[0] == ';':
		return len(upToAny(rest, ";\r\n"))
	}
	if next := nextSetting.FindStringIndex(rest); next != nil {
		_, last := utf8.DecodeRuneInString(rest[next[0]:])
		return next[0] + last
	}
	return len(rest)
}

// valueLength measures a value of JSON or KQML, or a word of a command.
func valueLength(_, rest string) int {
	if length := enclosedLength(rest); length > 0 {
		return length
	}
	return len(upToAny(rest, " \t\r\n)"))
}

// enclosedLength measures a value in quotes or brackets, and returns 0 for any other. One that is
// not closed takes up the whole text.
func enclosedLength(text string) int {
	switch {
	case text == "":
		return 0
	case strings.HasPrefix(text, `\"`): // The text has itself been quoted, so its end is in doubt.
		return len(text)
	case text[0] == '"' || text[0] == '\'':
		return quotedLength(text)
	case !strings.ContainsAny(text[:1], "([{"):
		return 0
	}
	depth := 0
	for i := 0; i < len(text); i++ {
		if depth == 1 && strings.HasPrefix(text[i:], "}}") { // ODBC writes a brace in a value twice.
			i++
			continue
		}
		switch text[i] {
		case '"':
			i += quotedLength(text[i:]) - 1
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
		}
		if depth == 0 {
			return i + 1
		}
	}
	return len(text)
}

// quotedLength takes a backslash, or writing the quote twice, to escape a quote.
func quotedLength(text string) int {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		isDoubled := text[i] == quote && i+1 < len(text) && text[i+1] == quote
		if text[i] == '\\' || isDoubled {
			i++
		} else if text[i] == quote {
			return i + 1
		}
	}
	return len(text)
}
