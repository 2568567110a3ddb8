package is

import (
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"
)

// CopyOf returns a temporary copy of a folder: of a fixture, which must stay as it is, or of a
// store in use, as a killed process would leave it.
func CopyOf(t testing.TB, dir string) string {
	t.Helper()
	copied := t.TempDir()
	OK(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// Postgres returns the URL in $BOND_POSTGRES, set to use a schema that the test must make and drop.
// Its connections have the schema's name as their application's.
func Postgres(t testing.TB) (address, schema string) {
	t.Helper()
	if os.Getenv("BOND_POSTGRES") == "" {
		Missing(t, "the URL of a PostgreSQL in $BOND_POSTGRES")
	}
	server, schema := Must(url.Parse(os.Getenv("BOND_POSTGRES"))), "bond_"+strings.ToLower(rand.Text())
	query := server.Query()
	query.Set("search_path", schema)
	query.Set("application_name", schema)
	server.RawQuery = query.Encode()
	return server.String(), schema
}
