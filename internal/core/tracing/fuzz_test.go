package tracing_test

import (
	"regexp"
	"testing"

	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

var traceparent = regexp.MustCompile(`^(00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2})?$`)

// Whatever a message claims, what is handed on is well formed, and cannot leave its parameters.
func FuzzContext(f *testing.F) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	f.Add(parent, `a=1,b="2"`, "0123456789abcdef-0123456789abcdef")
	f.Add("01"+parent[2:]+`-") (exit`, "\n", `" :receiver x`)
	f.Fuzz(func(t *testing.T, parent, state, cause string) {
		claimed := tracing.Context{Parent: parent, State: state, Cause: cause}
		c := tracing.Of(claimed.Into(kqml.MustParseMessage("(tell)")))
		if !traceparent.MatchString(c.Parent) {
			t.Fatalf("%q is handed on", c.Parent)
		}
		m := is.Must(kqml.ParseMessage(string(c.Append([]byte("(tell"))) + ")"))
		is.Equal(t, tracing.Of(m), c)
		is.Equal(t, tracing.Context{}.Into(m).String(), "(tell)")
	})
}
