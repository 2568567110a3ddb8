package sqldb

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/bondkqml/bond/internal/core/observe"
)

// This file tells what an address names: a PostgreSQL server, by a URL or in libpq's
// form "host=… password=…", or a SQLite file.

var (
	startsWithKeyword = regexp.MustCompile(`^\s*\w[\w. ]*=`)
	knownKeyword      = regexp.MustCompile(`(?i)(^|[\s;,&])(host|hostaddr|port|dbname|database|user|password|pwd|passfile|` +
		`service|options|application_name|client_encoding|connect_timeout|search_path|target_session_attrs|ssl[a-z]+)\s*=`)

	// A value is in single quotes or runs to the next space, and a backslash escapes.
	keywordAndValue = regexp.MustCompile(`(?s)^([A-Za-z_][\w.]*)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s'\\]|\\.)(?:[^\s\\]|\\.)*)|$)\s*`)
	escaped         = regexp.MustCompile(`(?s)\\(.)`)
)

func isPostgresURL(address string) bool {
	return strings.HasPrefix(address, "postgres://") || strings.HasPrefix(address, "postgresql://")
}

// IsPostgres tells the address of a PostgreSQL server from the path of a SQLite file.
func IsPostgres(address string) bool {
	return isPostgresURL(address) || startsWithKeyword.MatchString(address) && knownKeyword.MatchString(address)
}

// Resolve passes the path of a SQLite file through join, and leaves any other address alone.
func Resolve(address string, join func(path string) string) string {
	if IsPostgres(address) || strings.Contains(address, "://") {
		return address
	}
	path := join(address)
	if IsPostgres(path) { // Joining has dropped the "./" that marked it as a file.
		return "./" + path
	}
	return path
}

// postgresURL turns libpq's form into a URL. The driver quotes a faulty address in its
// errors, and only in a URL is there no doubt where the password ends.
func postgresURL(address string) (string, error) {
	if isPostgresURL(address) {
		return address, nil
	}
	malformed := errors.New("the PostgreSQL connection string must be keyword=value pairs with spaces between them, " +
		"lower-case keywords, and single quotes around a value that is empty or has a space")
	settings := url.Values{}
	for rest := strings.TrimSpace(address); rest != ""; {
		pair := keywordAndValue.FindStringSubmatch(rest)
		if pair == nil {
			return "", malformed
		}
		rest = rest[len(pair[0]):]
		keyword := pair[1]
		value := escaped.ReplaceAllString(pair[2]+pair[3], "$1")

		// After such slips, the password would be sent to the server as a name or a setting.
		miswritten := keyword == "pwd" || keyword != strings.ToLower(keyword) && knownKeyword.MatchString(keyword+"=")
		mayHoldSecret := keyword == "options" || observe.IsCredential(keyword)
		holdsSecret := observe.RedactText(value) != value || strings.Contains(value, "://")
		if miswritten || holdsSecret && !mayHoldSecret {
			return "", malformed
		}
		settings.Set(keyword, value)
	}
	return "postgres:///?" + strings.ReplaceAll(settings.Encode(), "+", "%20"), nil
}
